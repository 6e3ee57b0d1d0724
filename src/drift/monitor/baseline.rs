//! The baseline written out as a contract, and a contract held against one response.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Monitor;
use crate::drift::judge::{Gauge, Sign, Symptom};
use crate::drift::tally::Mark;
use crate::drift::{
    Change, Contract, Counter, Field, Observation, Reply, Settings, ToolKey, ToolSettings,
};
use crate::shape::time::Timestamp;
use crate::shape::{Link, NodeId, Path, Rules, Sighting, Type, Walker};

impl Monitor {
    /// What is normal or accepted: no open warning, no past incident, and nothing retired.
    /// `None` if nothing is known.
    pub fn contract(&self, key: &ToolKey, now: Timestamp) -> Option<Contract> {
        let history = &self.history;
        let normal = self
            .period(now)
            .split(self.pin().unwrap_or_else(|| self.position_after_all(now)))
            .before;
        let forbids = |path: &Path, sign| {
            self.is_forbidden(&Symptom {
                path: path.clone(),
                sign,
            })
        };
        let may_lack = |node| Gauge::new(history, node, Sign::Missing).shows(&normal);
        let mut fields = BTreeMap::new();
        for node in (0..history.tree.count() as NodeId)
            .filter(|&node| history.count(&normal, node, Mark::Present) > 0)
        {
            let path = history.tree.path(node);
            let is_listed = path
                .parent()
                .is_none_or(|parent| fields.contains_key(&parent));
            let types = history
                .types(&normal, node)
                .map(|(kind, _)| kind)
                .filter(|&kind| !forbids(&path, Sign::Type(kind)));
            let is_optional = self
                .settings
                .optional
                .iter()
                .any(|optional| optional.covers(&path));
            let elements = history.tree.child(node, Link::Each);
            let field = Field {
                types: types.collect(),
                may_be_missing: history
                    .tree
                    .link(node)
                    .is_some_and(|link| link != Link::Each)
                    && (is_optional || may_lack(node))
                    && !self.requires(&path),
                may_be_empty: history.count(&normal, node, Mark::Type(Type::Array)) > 0
                    && elements.is_none_or(may_lack),
            };
            if is_listed && !field.types.is_empty() && !self.is_gone_for_good(&path) {
                fields.insert(path, field);
            }
        }
        (!fields.is_empty()).then(|| Contract {
            tool: key.tool.to_string(),
            env: None,
            fields,
        })
    }
}

impl Contract {
    /// How one response differs from the contract, additions included.
    pub fn differences(&self, Rules { ignore, maps }: Rules, response: &[u8]) -> Vec<Change> {
        let (key, now) = (ToolKey::new("tool", "env"), Timestamp::default());
        let contract = Self {
            tool: key.tool.to_string(),
            env: None,
            fields: self.fields.clone(),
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
        counter
            .take_tool(0)
            .iter()
            .for_each(|tallies| monitor.merge(tallies, now));
        monitor.look(now, false);
        monitor
            .changes()
            .map(|change| Change {
                evidence: None,
                ..change.clone()
            })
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
        let mut walker = Walker::new(rules);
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
        Self {
            tool: String::new(),
            env: None,
            fields,
        }
    }
}
