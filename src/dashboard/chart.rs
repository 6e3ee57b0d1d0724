//! Charts over time, as SVG. Positions are percentages, so text keeps its size at any width.

use std::time::Duration;

use maud::{Markup, html};

use super::parts::Tone;
use crate::alert::clock_time;
use crate::drift::Slice;
use crate::shape::time::{DAY, HOUR, MINUTE, SECOND, Timestamp};

const COLUMNS: u32 = 56;
const FEWEST_COLUMNS: u32 = 12;
/// Column widths in seconds, each a round number.
const STEPS: [u32; 18] = [
    1, 2, 5, 10, 15, 30, 60, 120, 180, 300, 600, 900, 1800, 3600, 7200, 10_800, 14_400, 21_600,
];

/// A stretch of time, in columns of equal width.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    from: Timestamp,
    pub step: Duration,
    columns: u32,
}

/// The calls of one column. A slice that spans several is spread evenly over them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Column {
    pub calls: f64,
    pub errors: f64,
    pub changed: f64,
    median_ms: Option<f64>,
}

impl Column {
    pub(crate) fn unchanged(&self) -> f64 {
        (self.calls - self.errors - self.changed).max(0.0)
    }

    pub(crate) fn latency_ms(&self) -> Option<f64> {
        self.median_ms
    }
}

fn round_step(least: Duration) -> Duration {
    let mut steps = STEPS.into_iter().map(|seconds| seconds * SECOND);
    steps.find(|&step| step >= least).unwrap_or(least)
}

fn pct(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

impl Axis {
    /// Reaches from `start`, or a little earlier, to `end`.
    pub(crate) fn covering(start: Timestamp, end: Timestamp) -> Self {
        let step = round_step(end.since(start) / COLUMNS);
        Self::ending(end, step, start)
    }

    /// Has a column's edge at `edge` and room before it, though little that is before `oldest`.
    pub(crate) fn around(edge: Timestamp, end: Timestamp, oldest: Timestamp) -> Self {
        let step = round_step(end.since(edge) / (COLUMNS * 3 / 4 - 1));
        let after = end.since(edge).div_duration_f64(step) as u32 + 1;
        Self::ending(edge + step * after, step, oldest.min(edge))
    }

    fn ending(end: Timestamp, step: Duration, oldest: Timestamp) -> Self {
        let columns = end.since(oldest).div_duration_f64(step).ceil() as u32;
        let columns = columns.clamp(FEWEST_COLUMNS, COLUMNS);
        Self {
            from: end - step * columns,
            step,
            columns,
        }
    }

    fn place(&self, time: Timestamp) -> f64 {
        (time.millis() - self.from.millis()) as f64 / (self.step * self.columns).as_millis() as f64
    }

    pub(crate) fn shows(&self, slice: &Slice) -> bool {
        self.place(slice.to) >= 0.0 && self.place(slice.from) < 1.0
    }

    pub(crate) fn columns(&self, slices: &[Slice]) -> Vec<Column> {
        let column = |index: u32| {
            let (from, to) = (
                self.from + self.step * index,
                self.from + self.step * (index + 1),
            );
            let mut column = Column::default();
            for slice in slices {
                let end = slice.to + Duration::from_millis(1);
                let overlap = end.min(to).since(slice.from.max(from));
                let part = overlap.as_secs_f64() / end.since(slice.from).as_secs_f64().max(0.001);
                column.calls += part * slice.calls as f64;
                column.errors += part * slice.errors as f64;
                column.changed += part * slice.changed as f64;
            }
            let within = slices.iter().filter(|it| it.from < to && from <= it.to);
            column.median_ms = Slice::median_latency(within);
            column
        };
        (0..self.columns).map(column).collect()
    }

    /// A few round times, in UTC.
    fn ticks(&self) -> Markup {
        let width = self.step * self.columns;
        let every = match width / 4 {
            least if least > 12 * HOUR => DAY * (least.as_secs().div_ceil(DAY.as_secs()) as u32),
            least if least > 6 * HOUR => 12 * HOUR,
            least => round_step(least),
        };
        let format = match every {
            every if every < MINUTE => "%H:%M:%S",
            every if every < 12 * HOUR => "%H:%M",
            every if every < DAY => "%a %H:%M",
            _ => "%b %-d",
        };
        let times = (1..6).map(|index| self.from.floor(every) + every * index);
        html! {
            svg.ticks aria-hidden="true" {
                @for time in times.filter(|&time| (0.05..0.95).contains(&self.place(time))) {
                    @let x = pct(self.place(time));
                    line x1=(x) x2=(x) y2="4" {}
                    text x=(x) y="16" { (time.to_datetime().format(format)) }
                }
            }
        }
    }
}

/// One column: its parts from the bottom up, each a class and a share of the height.
pub(crate) struct Bar {
    pub parts: Vec<(&'static str, f64)>,
    pub tip: String,
}

/// Rows that share one time axis, each with a label on its left.
pub(crate) struct Chart {
    axis: Axis,
    rows: Vec<Markup>,
}

impl Chart {
    pub(crate) fn new(axis: Axis) -> Self {
        Self {
            axis,
            rows: Vec::new(),
        }
    }

    /// `top` labels the full height, and `line` marks one time with a word.
    pub(crate) fn bars(
        mut self,
        top: &str,
        bars: impl Iterator<Item = Option<Bar>>,
        line: Option<(Timestamp, &str)>,
    ) -> Self {
        let width = 1.0 / f64::from(self.axis.columns);
        let bars = (0..)
            .zip(bars)
            .filter_map(|(index, bar)| Some((index, bar?)));
        self.rows.push(html! {
            div.scale { span { (top) } span { "0" } }
            svg.plot {
                defs { pattern #hatch width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)" {
                    rect width="6" height="6" {} line y2="6" x1="3" x2="3" {}
                } }
                @for (index, bar) in bars {
                    g {
                        title { (clock_time(self.axis.from + self.axis.step * index)) ": " (bar.tip) }
                        @for (level, &(class, height)) in bar.parts.iter().enumerate().filter(|(_, part)| part.1 > 0.0) {
                            @let top: f64 = bar.parts[..=level].iter().map(|part| part.1).sum();
                            rect class=(class) x=(pct(f64::from(index) * width)) width=(pct(width * 0.88))
                                y=(pct(1.0 - top)) height=(pct(height)) {}
                        }
                    }
                }
                @if let Some((time, label)) = line {
                    @let (place, x) = (self.axis.place(time), pct(self.axis.place(time)));
                    line.moment x1=(x) x2=(x) y1="-18" y2="100%" {}
                    text.moment x=(x) y="-7" dx=(if place > 0.5 { -6 } else { 6 })
                        text-anchor=(if place > 0.5 { "end" } else { "start" }) { (label) }
                }
            }
        });
        self
    }

    /// A row of signs. It is left out if none is in view.
    pub(crate) fn moments(
        mut self,
        label: &str,
        mut moments: Vec<(Timestamp, Tone, String)>,
    ) -> Self {
        moments.retain(|(time, ..)| (0.0..=1.0).contains(&self.axis.place(*time)));
        if !moments.is_empty() {
            self.rows.push(html! {
                div.label { (label) }
                svg.lane {
                    @for (time, tone, tip) in moments {
                        text.(tone.class()) x=(pct(self.axis.place(time))) y="15" {
                            title { (clock_time(time)) ": " (tip) }
                            (tone.sign())
                        }
                    }
                }
            });
        }
        self
    }

    /// `summary` says in words what the picture shows.
    pub(crate) fn draw(self, summary: &str, legend: &[(&str, &str)]) -> Markup {
        html! {
            div.chart role="img" aria-label=(summary) {
                @for row in self.rows { (row) }
                div.label { "UTC" }
                (self.axis.ticks())
            }
            @if !legend.is_empty() {
                ul.legend { @for (class, name) in legend { li { span.swatch.(class) {} (name) } } }
            }
        }
    }
}

/// Values as a strip that fits in a table's row, the latest on the right. `top` is its full height.
pub(crate) fn sparkline(values: &[u64], top: u64, label: &str) -> Markup {
    let width = 4 * values.len().max(8);
    let bar = |(age, &value): (usize, &u64)| {
        format!(
            "M{} 20v-{}",
            width - 2 - age * 4,
            1 + (value * 19).div_ceil(top.max(1))
        )
    };
    html! {
        svg.spark viewBox={ "0 0 " (width) " 20" } preserveAspectRatio="none" role="img" aria-label=(label) {
            path d=(values.iter().rev().enumerate().map(bar).collect::<String>()) {}
        }
    }
}
