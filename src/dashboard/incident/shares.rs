//! An incident's chart: the share of each shape over time, with probes and alerts marked on it.

use maud::{Markup, html};

use super::Dossier;
use crate::alert::percent;
use crate::dashboard::chart::{Axis, Bar, Chart, Column};
use crate::dashboard::parts::{card, incident_state, probe_state};
use crate::drift::Slice;
use crate::shape::time::{MINUTE, Timestamp};

/// A share of fewer calls than this is mostly noise.
const FEW_CALLS: u64 = 10;

impl Dossier {
    pub(super) fn chart(&self) -> Markup {
        // A tool's timeline counts the changes of its latest incident only.
        let Some(tool) = self.tool.as_ref().filter(|_| !self.is_overtaken) else {
            return html! {};
        };
        let (began, end) = (self.latest.first_seen, self.end());
        let end = self.now.min(end + end.since(began) / 4);
        let slices = evened(&tool.timeline, began);
        let widest = Axis::around(began, end, Timestamp::default());
        let Some(oldest) = slices.iter().find(|slice| widest.shows(slice)) else {
            return html! {};
        };
        let axis = Axis::around(began, end, oldest.from);
        let probes = self
            .probe_failures()
            .map(|probe| (probe.at, probe_state(probe.outcome).0, probe.name.clone()));
        let alerts = self.events.iter().map(|event| {
            (
                event.at,
                incident_state(event).0,
                format!("{}, {}", event.event, event.title),
            )
        });
        let first_seen = format!("first seen {}", began.to_datetime().format("%H:%M:%S"));
        let chart = Chart::new(axis)
            .bars(
                "100%",
                axis.columns(&slices).iter().map(bar),
                Some((began, &first_seen)),
            )
            .moments("Probes", probes.collect())
            .moments("Alerts", alerts.collect());
        let summary = format!("The shares of the old and the new shape over time, {first_seen}");
        let legend = [
            ("old", "old shape"),
            ("new", "new shape"),
            ("failed", "failed call"),
        ];
        html! { div #chart { (card("Share of calls", chart.draw(&summary, &legend))) } }
    }
}

/// Joins neighbours that have few calls, but not across the time that the change `began`.
fn evened(timeline: &[Slice], began: Timestamp) -> Vec<Slice> {
    let mut slices = timeline.to_vec();
    slices.dedup_by(|later, earlier| {
        let joins = later.calls.min(earlier.calls) < FEW_CALLS
            && later.to.since(earlier.from) < MINUTE
            && (later.from < began) == (earlier.from < began);
        if joins {
            earlier.to = earlier.to.max(later.to);
            earlier.calls += later.calls;
            earlier.errors += later.errors;
            earlier.changed += later.changed;
        }
        joins
    });
    slices
}

fn bar(column: &Column) -> Option<Bar> {
    let [new, failed, old] =
        [column.changed, column.errors, column.unchanged()].map(|calls| calls / column.calls);
    (column.calls > 0.0).then(|| Bar {
        parts: vec![("new", new), ("failed", failed), ("old", old)],
        tip: format!("{} new shape, {} failed", percent(new), percent(failed)),
    })
}
