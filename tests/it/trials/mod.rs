//! Agent trials, against scripted models behind stand-ins for the providers.

mod commands;
mod daemon;
mod form;
mod official;
mod outcomes;
mod providers;
mod scoring;
mod scripted;
pub mod stand_in;

use scripted::SUITE;
use shapewatch::trial::{Plan, Report, Trial};
use shapewatch::wire::llm::{Model, Provider};
use stand_in::{GOOD_KEY, StandIn};

impl StandIn {
    fn model(&self, name: &str, keys: &[&str]) -> Model {
        let keys = keys.iter().map(|&key| key.into()).collect();
        let api =
            (self.provider == Provider::Openai).then_some(shapewatch::wire::llm::Api::Responses);
        Model::new(self.provider, name, Some(&self.url), api, keys).unwrap()
    }

    fn trial(&self, name: &str, plan: &Plan) -> Trial {
        Trial::new(self.model(name, &[GOOD_KEY]), SUITE.cases(plan).unwrap())
    }
}

fn only(task: &str) -> Plan {
    Plan {
        only: vec![task.into()],
        ..Plan::default()
    }
}

async fn finish(trial: Trial) -> Report {
    trial.run(&Default::default(), |_| {}).await
}
