//! One tool's drift: what is known of it, the changes that are open, and what people decided.

mod explain;
mod export;
mod failures;
mod figures;
mod follow;
mod memory;
mod migrate;
mod names;
mod open;
mod overrides;
mod read;
mod rules;
mod silence;
mod views;

use serde::{Deserialize, Serialize};

pub use explain::Explanation;
pub(crate) use figures::Reach;
pub(crate) use open::Closed;
pub(crate) use read::{Reader, Turn};
pub use rules::RuleError;
pub use views::{PathView, ShapeView, Tally};

use super::count::KeyedHash;
use super::delta::{DamagedError, Stored, decode, encode};
use super::history::{Attention, History, Labels, Requests, Rhythm, Timeline};
use super::judge::{Expected, Habits, Judge, Spells, Subject};
use super::released::{ReleasedMemory, ReleasedTallies};
use super::symptom::Symptom;
use super::thresholds::LEAST_BASELINE;
use super::{Contract, Settings, ToolKey, ToolSettings};
use crate::shape::time::Timestamp;
use crate::shape::{NodeId, Path};

#[derive(Default)]
pub(crate) struct Monitor {
    known: Known,
    pub findings: Findings,
    settings: ToolSettings,
    contract: Option<Contract>,
    probed: Vec<Path>,
    secret: [u8; 32],
    is_strict: bool,
    is_probe_failing: bool,

    // Worked out from the above, and not stored.
    expected: Expected,
    overrides: overrides::Overrides,
    open: open::Index,
    review: Review,
    notes_while_away: Option<Vec<String>>,
}

/// What traffic has taught. It is stored in binary.
#[derive(Default, Serialize, Deserialize)]
struct Known {
    history: History,
    timeline: Timeline,
    rhythm: Rhythm,
    requests: Requests,
    spells: Spells,
    habits: Habits,
    labels: Labels,
    /// The latest time that a call had.
    clock: Timestamp,
    calls: u64,
    responses: u64,
    /// How long after its own time the last call arrived, in seconds.
    lag: u32,
    previous: read::Previous,
    first_calls: failures::FirstCalls,
}

/// What people have been told, and what they decided. It is stored as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Findings {
    /// The gravest first.
    open: Vec<open::Open>,
    summary: figures::Summary,
    rules: Vec<rules::Rule>,
    /// A silence was accepted, and no call has come since.
    is_silence_accepted: bool,
}

/// A symptom at a path, which stays valid when nodes are numbered afresh.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Named {
    path: Path,
    symptom: Symptom,
}

/// What was worked out from the baseline a short while ago. It spares most calls any judging.
#[derive(Default)]
struct Review {
    /// Counts the reviews from 1.
    number: u32,
    next_at_call: u64,
    /// By fact.
    attention: Vec<Attention>,
    irregular_paths: usize,
    echo_rate: f64,
}

impl Monitor {
    /// Also says whether it was stored in an older format.
    pub(crate) fn restore(
        history: Option<&[u8]>,
        findings: Findings,
        released: Option<ReleasedMemory>,
    ) -> Result<(Self, bool), DamagedError> {
        let mut monitor = Self {
            findings,
            ..Self::default()
        };
        let tallies = match history.map(decode::<Known, ReleasedTallies>).transpose()? {
            Some(Stored::Current(known)) => {
                monitor.known = known;
                return Ok((monitor, false));
            }
            Some(Stored::Released(tallies)) => Some(tallies),
            None if released.is_none() => return Ok((monitor, false)),
            None => None,
        };
        monitor.migrate(tallies.as_ref(), released.unwrap_or_default());
        if monitor.known.history.learn_maps() {
            monitor.rebuild();
        }
        Ok((monitor, true))
    }

    pub(crate) fn encode_history(&self) -> Vec<u8> {
        encode(&self.known)
    }

    /// Says whether that erased something from the history.
    pub(crate) fn configure(&mut self, key: &ToolKey, settings: &Settings) -> bool {
        self.settings = settings.for_tool(&key.tool);
        self.probed = settings.probed.get(key).cloned().unwrap_or_default();
        (self.is_strict, self.secret) = (settings.strict, settings.secret);
        self.contract = settings.contract(key).cloned();
        let mut rules = self.settings.rules();
        rules
            .maps
            .extend(self.contract.iter().flat_map(Contract::maps));
        let must_erase = self.known.history.set_rules(rules);
        if must_erase {
            self.rebuild();
        } else {
            self.index();
        }
        self.summarize();
        must_erase
    }

    /// Numbers the paths afresh. What was known of those that are folded or ignored goes.
    fn rebuild(&mut self) {
        let Known {
            history,
            spells,
            habits,
            labels,
            ..
        } = &mut self.known;
        let wanted = spells.keys().map(|subject| subject.node);
        let wanted = wanted
            .chain(habits.all().map(|(node, _)| node))
            .chain(self.open.nodes());
        let nodes = history.rebuild(wanted);
        habits.renumber(&nodes);
        labels.tidy(history);
        let moved = |(subject, spell): (Subject, _)| {
            Some((
                Subject {
                    node: nodes[subject.node as usize]?,
                    ..subject
                },
                spell,
            ))
        };
        *spells = std::mem::take(spells)
            .into_iter()
            .filter_map(moved)
            .collect();
        self.index();
    }

    /// Finds the nodes of all that is kept by path.
    fn index(&mut self) {
        let Known {
            history,
            labels,
            clock,
            ..
        } = &mut self.known;
        let hash = KeyedHash::new(&self.secret);
        let expected = self
            .contract
            .as_ref()
            .map(|it| Expected::new(it, &hash, history, *clock));
        for label in self
            .contract
            .iter()
            .flat_map(|it| it.labels.values().flatten())
        {
            labels.learn_name(hash.of_label(label), label.clone());
        }
        self.expected = expected.unwrap_or_default();
        self.index_overrides();
        self.index_open();
    }

    /// Makes the next call look at every trait afresh.
    fn review_soon(&mut self) {
        self.review.next_at_call = 0;
    }

    fn judge(&self) -> Judge<'_> {
        Judge {
            history: &self.known.history,
            spells: &self.known.spells,
            habits: &self.known.habits,
            requests: &self.known.requests,
            labels: &self.known.labels,
            expected: &self.expected,
            settings: &self.settings,
            probed: &self.probed,
            is_strict: self.is_strict,
            irregular_paths: self.review.irregular_paths,
            now: self.known.clock,
        }
    }

    fn named(&self, node: NodeId, symptom: Symptom) -> Named {
        Named {
            path: self.known.history.tree.path(node),
            symptom,
        }
    }

    pub(crate) fn settings(&self) -> &ToolSettings {
        &self.settings
    }

    pub(crate) fn last_call(&self) -> Option<Timestamp> {
        (self.known.calls > 0).then_some(self.known.clock)
    }

    pub(crate) fn is_learning(&self) -> bool {
        self.contract.is_none() && self.known.responses < LEAST_BASELINE
    }
}
