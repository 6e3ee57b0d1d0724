//! The baseline written out as a contract, and a contract held against one response.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::overrides::Override;
use super::rules::Rule;
use super::{Monitor, Reader};
use crate::drift::symptom::Symptom;
use crate::drift::{
    Change, Contract, Counter, Field, Observation, Reply, Settings, ToolKey, ToolSettings,
};
use crate::shape::text::{Form, Label, outlines};
use crate::shape::time::Timestamp;
use crate::shape::{Link, NodeId, Path, Rules, Sighting, Type, Walker};

impl Monitor {
    /// What is normal or accepted: no open warning, no past incident, and nothing retired.
    /// `None` if nothing is known.
    pub(crate) fn contract(&self, key: &ToolKey) -> Option<Contract> {
        let history = &self.known.history;
        let (mut fields, mut labels) = (BTreeMap::new(), BTreeMap::new());
        for node in history.nodes() {
            let (path, field) = (history.tree.path(node), self.field(node));
            let is_listed = path
                .parent()
                .is_none_or(|parent| fields.contains_key(&parent));
            if is_listed && !field.types.is_empty() && !self.is_retired_for(&path, Symptom::Missing)
            {
                labels.extend(
                    Some(self.steady_labels(node))
                        .filter(|it| !it.is_empty())
                        .map(|it| (path.clone(), it)),
                );
                fields.insert(path, field);
            }
        }
        let tool = key.tool.to_string();
        (!fields.is_empty()).then_some(Contract {
            tool,
            env: None,
            fields,
            labels,
        })
    }

    /// The named labels that no text at `node` has lacked.
    fn steady_labels(&self, node: NodeId) -> BTreeSet<Label> {
        let ids = self
            .known
            .history
            .labels(node)
            .chain(self.expected.labels(node).iter().copied());
        let is_steady = |&id: &_| {
            let symptom = Symptom::MissingLabel(id);
            self.judge().baseline(node, symptom).count == 0
                && self.overrides.get(node, symptom).is_none()
        };
        ids.filter(is_steady)
            .filter_map(|id| self.known.labels.name(id).cloned())
            .collect()
    }

    fn field(&self, node: NodeId) -> Field {
        let (judge, history) = (self.judge(), &self.known.history);
        let (path, listed) = (history.tree.path(node), self.expected.field(node));
        let is_forbidden = |symptom| {
            matches!(
                self.overrides.get(node, symptom),
                Some(Override::Forbidden(_))
            )
        };
        let has = |kind| {
            history.with_type(node, kind) > 0 || listed.is_some_and(|it| it.types.contains(&kind))
        };
        let may_lack = |node| judge.baseline(node, Symptom::Missing).count > 0;
        let is_optional = self
            .settings
            .optional
            .iter()
            .any(|optional| optional.covers(&path));
        let is_required =
            is_forbidden(Symptom::Missing) || self.is_retired_for(&path, Symptom::Appeared);
        Field {
            types: Type::ALL
                .into_iter()
                .filter(|&it| has(it) && !is_forbidden(Symptom::Type(it)))
                .collect(),
            may_be_missing: history
                .tree
                .link(node)
                .is_some_and(|link| link != Link::Each)
                && (is_optional || may_lack(node))
                && !is_required,
            may_be_empty: has(Type::Array)
                && history.tree.child(node, Link::Each).is_none_or(may_lack),
        }
    }

    /// Whether the newest change at `path` brought the symptom, and its old side is retired.
    fn is_retired_for(&self, path: &Path, symptom: Symptom) -> bool {
        let at_path = |rule: &Rule| {
            rule.new_side
                .iter()
                .find(|it| it.path == *path)
                .map(|it| it.symptom.matter())
        };
        let newest = self
            .findings
            .rules
            .iter()
            .rev()
            .find(|rule| at_path(rule).is_some());
        newest.is_some_and(|rule| rule.is_retired && at_path(rule) == Some(symptom))
    }
}

impl Contract {
    /// How one response differs from the contract, additions included.
    pub fn differences(&self, Rules { ignore, maps }: Rules, response: &[u8]) -> Vec<Change> {
        let (key, now) = (ToolKey::new("tool", "env"), Timestamp::default());
        let contract = Self {
            tool: key.tool.to_string(),
            env: None,
            ..self.clone()
        };
        let tools = [(
            contract.tool.clone(),
            ToolSettings {
                ignore,
                maps,
                ..ToolSettings::default()
            },
        )]
        .into();
        let settings = Arc::new(Settings {
            tools,
            contracts: vec![contract],
            strict: true,
            ..Settings::default()
        });
        let mut monitor = Monitor::default();
        monitor.configure(&key, &settings);
        let mut counter = Counter::new(settings);
        let call = Observation {
            tool: &key.tool,
            reply: Reply::Bytes(response),
            ..Observation::default()
        };
        counter.count(&call, now).expect("the name is valid");
        for part in counter.take().tools().flat_map(|(_, parts)| parts) {
            let mut reader = Reader::new(part);
            while monitor.read(&mut reader).is_some() {}
        }
        let without_evidence = |change| Change {
            evidence: None,
            ..change
        };
        monitor
            .changes()
            .into_iter()
            .map(without_evidence)
            .collect()
    }

    /// The ways in which one response breaks the contract.
    pub fn violations(&self, response: &[u8]) -> Vec<Change> {
        self.differences(Rules::default(), response)
            .into_iter()
            .filter(|change| change.breaking)
            .collect()
    }

    /// The contract that allows one response's shape and no other.
    pub fn of_response(rules: Rules, response: &[u8]) -> Self {
        let mut walker = Walker::new(rules.clone());
        walker.walk(response, &mut ());
        let tree = walker.tree();
        let field = |seen: Sighting| Field {
            types: seen.types.iter().collect(),
            may_be_missing: seen.partial,
            may_be_empty: seen.types.contains(Type::Array)
                && tree.child(seen.node, Link::Each).is_none(),
        };
        let fields = walker
            .sightings()
            .map(|seen| (tree.path(seen.node), field(seen)))
            .collect();
        // A sentence in a field may begin with any word and a colon.
        let texts = outlines(rules, response).into_iter();
        let texts = texts.filter(|(path, it)| path.steps().is_empty() || it.form != Form::Prose);
        Self {
            fields,
            labels: texts
                .map(|(path, it)| (path, it.labels.into_iter().collect()))
                .collect(),
            ..Self::default()
        }
    }
}
