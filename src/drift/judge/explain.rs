//! Joins the symptoms of one cause into one change: five fields gone and five like them under
//! `data` are a record that moved.

use serde::{Deserialize, Serialize};

use super::scene::Scene;
use super::{Finding, Gauge, Period, Sign, Symptom};
use crate::drift::Change;

/// A change, with every symptom that it accounts for, found yet or not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Told {
    pub change: Change,
    /// The first is the main one.
    pub symptoms: Vec<Symptom>,
}

impl Told {
    pub fn gravest_first(&self, other: &Self) -> std::cmp::Ordering {
        let (a, b) = (&self.change, &other.change);
        (!a.breaking, a.kind, &a.path).cmp(&(!b.breaking, b.kind, &b.path))
    }
}

/// The changes that the findings amount to.
pub fn explain(period: &Period, findings: &[&Finding]) -> Vec<Told> {
    let history = period.history;
    let children = history.tree.children();
    let mut findings = findings.to_vec();
    findings.sort_by_key(|finding| {
        (
            finding.symptom.sign.is_additive(),
            finding.symptom.sign.is_sampled(),
            finding.start,
            finding.symptom.path.steps().len(),
        )
    });
    let mut told: Vec<Told> = Vec::new();
    let mut scene: Option<Scene> = None;
    for finding in findings {
        let Symptom { path, sign } = &finding.symptom;
        let is_same = |told: &&mut Told| {
            let is_cause = |other: &Symptom| match sign {
                Sign::MissingInKind(_) => other.sign == Sign::Missing,
                Sign::Stuck => !other.sign.is_additive(),
                _ => false,
            };
            (told.change.kind, &told.change.path) == (finding.change.kind, &finding.change.path)
                || told
                    .symptoms
                    .iter()
                    .any(|other| other.path == *path && is_cause(other))
        };
        if told
            .iter()
            .any(|told| told.symptoms.contains(&finding.symptom))
        {
            continue;
        }
        if let Some(same) = told.iter_mut().find(is_same) {
            same.symptoms.push(finding.symptom.clone());
            continue;
        }
        let mut alone = Told {
            change: finding.change.clone(),
            symptoms: vec![finding.symptom.clone()],
        };
        let gauge = Gauge::of(history, &finding.symptom)
            .filter(|gauge| matches!(gauge.sign, Sign::Missing | Sign::Type(_)));
        if let Some(gauge) = gauge {
            scene.take_if(|scene| scene.split.start != finding.start);
            let scene = scene.get_or_insert_with(|| Scene::new(period, &children, finding));
            scene.retell(gauge, &mut alone, &told);
        }
        told.push(alone);
    }
    told
}
