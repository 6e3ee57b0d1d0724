//! What rules, settings and past incidents mean for each symptom: muted, forbidden or as usual.

use foldhash::HashMap;

use super::{Monitor, Rule};
use crate::drift::judge::{Finding, Sign, Stance, Symptom};
use crate::drift::{Change, ChangeKind};
use crate::shape::{NodeId, Path, Type};

impl Rule {
    /// For a move, the old and the new field: a response must have one or the other.
    fn either(&self) -> Option<(&Symptom, &Symptom)> {
        let with = |sign| self.new_side.iter().find(|symptom| symptom.sign == sign);
        self.change
            .to
            .as_ref()
            .and(with(Sign::Missing).zip(with(Sign::Appeared)))
    }

    /// The change that the return of the old side would be.
    fn reversed(&self) -> Change {
        let old = self.change.clone();
        let reversed = match (old.kind, old.to.clone()) {
            _ if self.new_side.is_empty() => old,
            (_, Some(to)) => Change {
                path: to,
                to: Some(old.path.clone()),
                ..old
            },
            (ChangeKind::Added, _) => Change {
                kind: ChangeKind::Removed,
                ..old
            },
            (ChangeKind::Removed, _) => Change {
                kind: ChangeKind::Added,
                ..old
            },
            _ => Change {
                was: old.now.clone(),
                now: old.was.clone(),
                ..old
            },
        };
        Change {
            breaking: true,
            ..reversed
        }
    }
}

impl Monitor {
    /// The newest rule that speaks of the symptom, if that rule forbids it.
    fn retired_rule_for(&self, symptom: &Symptom) -> Option<&Rule> {
        let mut rules = self.memory.rules.iter().rev();
        let newest = rules
            .find(|rule| rule.old_side.contains(symptom) || rule.new_side.contains(symptom))?;
        Some(newest).filter(|rule| rule.retired.is_some() && rule.old_side.contains(symptom))
    }

    pub(super) fn is_forbidden(&self, symptom: &Symptom) -> bool {
        let is_required = symptom.sign == Sign::Missing
            && self
                .settings
                .required
                .iter()
                .any(|path| path.covers(&symptom.path));
        is_required || self.retired_rule_for(symptom).is_some()
    }

    fn is_retired_for(&self, path: &Path, sign: Sign) -> bool {
        let newest = self
            .memory
            .rules
            .iter()
            .rev()
            .find(|rule| rule.new_side.iter().any(|symptom| symptom.path == *path));
        newest.is_some_and(|rule| {
            rule.retired.is_some()
                && rule.new_side.contains(&Symptom {
                    path: path.clone(),
                    sign,
                })
        })
    }

    /// Whether a field must be there, although the baseline has responses without it.
    pub(super) fn requires(&self, path: &Path) -> bool {
        self.is_retired_for(path, Sign::Appeared)
            || self
                .settings
                .required
                .iter()
                .any(|required| required.covers(path))
    }

    /// Whether a field belongs to a retired old side.
    pub(super) fn is_gone_for_good(&self, path: &Path) -> bool {
        self.is_retired_for(path, Sign::Missing)
    }

    pub(super) fn return_of_retired(&self, finding: &Finding) -> Option<Change> {
        let rule = self.retired_rule_for(&finding.symptom)?;
        Some(Change {
            evidence: finding.change.evidence,
            ..rule.reversed()
        })
    }

    pub(super) fn stand_in_for(&self, symptom: &Symptom) -> Option<NodeId> {
        let node = self.history.tree.find(&symptom.path)?;
        self.stances().get(&(node, symptom.sign))?.unless
    }

    /// Everything that the scan must know beyond the tallies. Later entries overrule earlier.
    pub(super) fn stances(&self) -> HashMap<(NodeId, Sign), Stance> {
        let Self {
            history,
            memory,
            settings,
            ..
        } = self;
        let mut stances = HashMap::<(NodeId, Sign), Stance>::default();
        let mut set = |path: &Path, sign: Sign, change: &dyn Fn(&mut Stance)| {
            history
                .tree
                .find(path)
                .into_iter()
                .for_each(|node| change(stances.entry((node, sign.family())).or_default()));
        };
        let mute = |stance: &mut Stance| {
            *stance = Stance {
                muted: true,
                floor: stance.floor,
                ..Stance::default()
            }
        };
        for (symptom, floor) in &memory.floors {
            // A pinned baseline never gains what was adopted after it, and would find that again.
            if symptom.sign.is_additive() && self.pin().is_some_and(|pin| pin < *floor) {
                set(&symptom.path, symptom.sign, &mute);
            }
            set(&symptom.path, symptom.sign, &|stance| {
                stance.floor = stance.floor.max(*floor)
            });
        }
        memory
            .learned
            .iter()
            .for_each(|symptom| set(&symptom.path, symptom.sign, &mute));
        for rule in &memory.rules {
            rule.new_side
                .iter()
                .chain(&rule.old_side)
                .for_each(|symptom| set(&symptom.path, symptom.sign, &mute));
            if let Some((old, new)) = rule.either() {
                for Symptom { path, sign } in rule
                    .new_side
                    .iter()
                    .filter(|symptom| matches!(symptom.sign, Sign::Missing | Sign::Appeared))
                {
                    let unless = history.tree.find(if *sign == Sign::Missing {
                        &new.path
                    } else {
                        &old.path
                    });
                    set(path, Sign::Missing, &|stance| {
                        *stance = Stance {
                            unless,
                            floor: stance.floor,
                            ..Stance::default()
                        }
                    });
                    set(path, Sign::Appeared, &mute);
                }
            }
            for (floor, old) in rule
                .retired
                .iter()
                .flat_map(|&floor| rule.old_side.iter().map(move |old| (floor, old)))
            {
                let forbid = |stance: &mut Stance| {
                    *stance = Stance {
                        forbidden: Some(old.sign),
                        floor: floor.max(stance.floor),
                        ..Stance::default()
                    }
                };
                set(&old.path, old.sign, &forbid);
            }
        }
        if !(settings.required.is_empty() && settings.optional.is_empty()) {
            for path in history
                .tree
                .descendants()
                .map(|node| history.tree.path(node))
            {
                if settings
                    .optional
                    .iter()
                    .any(|optional| optional.covers(&path))
                {
                    [Sign::Missing, Sign::Type(Type::Null)]
                        .into_iter()
                        .for_each(|sign| set(&path, sign, &mute));
                }
                if settings
                    .required
                    .iter()
                    .any(|required| required.covers(&path))
                {
                    set(&path, Sign::Missing, &|stance| {
                        stance.forbidden = Some(Sign::Missing).filter(|_| !stance.muted)
                    });
                }
            }
        }
        // What is open as a warning need not be found again; what is only info may yet get worse.
        let is_final =
            |finding: &&Finding| finding.change.breaking || finding.symptom.sign.is_additive();
        for Symptom { path, sign } in memory
            .findings
            .iter()
            .filter(is_final)
            .map(|finding| &finding.symptom)
        {
            set(path, *sign, &|stance| stance.muted = true);
        }
        stances
    }
}
