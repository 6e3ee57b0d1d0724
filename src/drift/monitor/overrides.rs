//! What settings and people's decisions say about a symptom, whatever the baseline says.

use std::collections::BTreeMap;

use super::rules::Rule;
use super::{Monitor, Named};
use crate::drift::Ratio;
use crate::drift::judge::{Response, Subject};
use crate::drift::symptom::Symptom;
use crate::drift::thresholds::CONTRACT_WEIGHT;
use crate::drift::traits::NumberStyle;
use crate::shape::{NodeId, Path, Step, Type};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Override {
    Allowed,
    /// A moved field may be missing from a response that has it in this other place.
    AllowedWith(NodeId),
    /// This very symptom is a change.
    Forbidden(Symptom),
}

#[derive(Default)]
pub(crate) struct Overrides {
    by_matter: BTreeMap<(NodeId, Symptom), Override>,
    forbidden: Vec<Subject>,
    /// Each rule's old side, with the rule's place.
    old_sides: Vec<(usize, Subject)>,
}

impl Overrides {
    #[inline]
    pub(crate) fn get(&self, node: NodeId, symptom: Symptom) -> Option<Override> {
        self.by_matter.get(&(node, symptom.matter())).copied()
    }

    pub(crate) fn allows(&self, subject: Subject) -> bool {
        self.get(subject.node, subject.symptom) == Some(Override::Allowed)
    }

    /// Whether a response that shows the symptom may do so.
    #[inline]
    pub(crate) fn excuses(&self, subject: Subject, response: &Response) -> bool {
        match self.get(subject.node, subject.symptom) {
            Some(Override::AllowedWith(other)) => response.has(other),
            other => other == Some(Override::Allowed),
        }
    }
}

impl Monitor {
    /// Later rules overrule earlier ones, and settings overrule both.
    pub(super) fn index_overrides(&mut self) {
        let (history, now) = (&mut self.known.history, self.known.clock);
        let (settings, mut overrides) = (&self.settings, Overrides::default());
        let mut set = |node: Option<NodeId>, symptom: Symptom, to: Override| {
            overrides
                .by_matter
                .extend(node.map(|node| ((node, symptom.matter()), to)));
        };
        for (place, rule) in self.findings.rules.iter().enumerate() {
            let mut node = |named: &Named| history.intern(&named.path, now);
            for named in rule.new_side.iter().chain(&rule.old_side) {
                set(node(named), named.symptom, Override::Allowed);
                // Two units also differ in whether their numbers are whole, and in how wide.
                if matches!(named.symptom, Symptom::Larger(_) | Symptom::Smaller(_)) {
                    for style in [NumberStyle::Fraction, NumberStyle::Past31Bits] {
                        set(node(named), Symptom::Number(style, true), Override::Allowed);
                    }
                }
            }
            if let Some((Some(old), Some(new))) =
                rule.places().map(|(old, new)| (node(old), node(new)))
            {
                for named in &rule.new_side {
                    let other = match named.symptom {
                        Symptom::Appeared => old,
                        symptom if symptom.is_loss() => new,
                        _ => continue,
                    };
                    set(node(named), Symptom::Missing, Override::AllowedWith(other));
                    set(node(named), Symptom::Appeared, Override::Allowed);
                }
            }
            for old in &rule.old_side {
                overrides
                    .old_sides
                    .extend(node(old).map(|it| (place, Subject::new(it, old.symptom))));
                if rule.is_retired {
                    set(node(old), old.symptom, Override::Forbidden(old.symptom));
                }
            }
        }
        // A required path that never came is missing too.
        for path in settings
            .required
            .iter()
            .filter(|it| !it.steps().contains(&Step::AnyKey))
        {
            history.intern(path, now);
        }
        let has_patterns = !(settings.required.is_empty() && settings.optional.is_empty());
        for node in history.tree.descendants().filter(|_| has_patterns) {
            let path = history.tree.path(node);
            let covers = |patterns: &[Path]| patterns.iter().any(|pattern| pattern.covers(&path));
            let is_accepted = |rule: &Rule| {
                rule.new_side
                    .iter()
                    .any(|it| it.path == path && it.symptom.is_loss())
            };
            if covers(&settings.optional) {
                set(Some(node), Symptom::Missing, Override::Allowed);
                set(Some(node), Symptom::Type(Type::Null), Override::Allowed);
            } else if covers(&settings.required) && !self.findings.rules.iter().any(is_accepted) {
                set(
                    Some(node),
                    Symptom::Missing,
                    Override::Forbidden(Symptom::Missing),
                );
            }
        }
        for (&(node, _), to) in &overrides.by_matter {
            if let &Override::Forbidden(symptom) = to {
                overrides.forbidden.push(Subject::new(node, symptom));
            }
        }
        if overrides.by_matter != self.overrides.by_matter {
            self.review_soon();
        }
        self.overrides = overrides;
    }

    /// Starts a spell for what is forbidden, and notes when each accepted change's old side came.
    #[inline]
    pub(super) fn apply_overrides(&mut self, place: usize, response: &mut Response) {
        if self.overrides.by_matter.is_empty() || !response.is_answered() {
            return;
        }
        let history = &self.known.history;
        if self
            .overrides
            .forbidden
            .iter()
            .any(|it| matches!(it.symptom, Symptom::Shape(_)))
        {
            let fingerprint = history.variants()[place].shape(&history.tree).fingerprint();
            response.fingerprint = fingerprint.as_bytes().first_chunk().copied();
        }
        let is_shown =
            |it: &Subject| response.shows(&history.tree, it.node, it.symptom) == Some(true);
        self.findings
            .rules
            .iter_mut()
            .for_each(|rule| rule.responses_without_old_side += 1);
        for (rule, _) in self
            .overrides
            .old_sides
            .iter()
            .filter(|(_, old)| is_shown(old))
        {
            let rule = &mut self.findings.rules[*rule];
            (rule.old_last_seen, rule.responses_without_old_side) = (Some(response.at), 0);
        }
        for subject in Vec::from_iter(self.overrides.forbidden.iter().copied().filter(is_shown)) {
            self.add_spell(
                subject,
                Ratio {
                    count: 0,
                    of: CONTRACT_WEIGHT,
                },
                response,
            );
        }
    }
}
