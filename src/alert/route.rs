//! The definitions in `alerts/`: each names one sink and the events that go to it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::Sink;
use super::sink::{Alertmanager, Discord, Email, PagerDuty, Slack, Webhook};
use crate::incident::{Event, Severity};
use crate::shape::time::HOUR;
use crate::yaml::{ConfigError, Loader, Located};

const SINKS: &str = "`webhook`, `email`, `slack`, `discord`, `pagerduty` or `alertmanager`";

/// One sink, and which alerts it gets.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Definition {
    /// Names the sink in `status` and in metrics. Undelivered alerts wait under this name.
    name: String,
    /// Tool names, or patterns with `*`. The default is every tool.
    tools: Option<Vec<String>>,
    /// Environments, or patterns with `*`. The default is every environment.
    envs: Option<Vec<String>>,
    /// The `owner` of a tool in `shapewatch.yaml`, or patterns with `*`. The default is any or none.
    owners: Option<Vec<String>>,
    /// The default is `warning`, and `critical` for PagerDuty.
    min_severity: Option<Severity>,
    /// How often an open incident is repeated until it is acknowledged; `0s` is never.
    /// The default is 4h, and never for PagerDuty and Alertmanager, which remind by themselves.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    remind_every: Option<Duration>,
    /// Whether it also gets the alerts of drills.
    #[serde(default)]
    drills: bool,
    /// Leave the sink out while its address is empty, instead of reporting a mistake.
    #[serde(default)]
    optional: bool,
    webhook: Option<Webhook>,
    email: Option<Email>,
    slack: Option<Slack>,
    discord: Option<Discord>,
    pagerduty: Option<PagerDuty>,
    alertmanager: Option<Alertmanager>,
}

/// A checked definition, with its defaults filled in.
#[derive(Clone, Debug)]
pub struct Route {
    pub name: String,
    pub sink: Arc<dyn Sink>,
    pub min_severity: Severity,
    pub remind_every: Option<Duration>,
    pub drills: bool,
    tools: Option<Vec<String>>,
    envs: Option<Vec<String>>,
    owners: Option<Vec<String>>,
    recipients: Vec<(String, Arc<dyn Sink>)>,
}

impl Route {
    /// One route for each queue. Every recipient has its own, so that one who refuses an alert is
    /// retried alone and holds up no other. The first has the definition's name.
    pub fn lanes(&self) -> Vec<Self> {
        if self.recipients.is_empty() {
            return vec![self.clone()];
        }
        let lane = |(place, (recipient, sink)): (usize, &(String, Arc<dyn Sink>))| Self {
            name: match place {
                0 => self.name.clone(),
                _ => format!("{} ({recipient})", self.name),
            },
            sink: sink.clone(),
            recipients: Vec::new(),
            ..self.clone()
        };
        self.recipients.iter().enumerate().map(lane).collect()
    }

    /// Whether the sink should start to hear of this incident. It then hears the rest of it.
    pub fn wants(&self, event: &Event) -> bool {
        event.severity >= self.min_severity
            && (self.drills || !event.drill)
            && matches(self.tools.as_deref(), &event.tool)
            && matches(self.envs.as_deref(), &event.env)
            && matches(
                self.owners.as_deref(),
                event.owner.as_deref().unwrap_or_default(),
            )
    }
}

fn matches(patterns: Option<&[String]>, name: &str) -> bool {
    patterns.is_none_or(|any| any.iter().any(|one| WildMatch::new(one).matches(name)))
}

/// The routes in the YAML files under `folder`. Mistakes go to `loader`.
pub fn load(loader: &mut Loader, folder: &Path) -> Vec<Route> {
    let mut routes = Vec::new();
    let mut taken = HashMap::new();
    for definition in loader.folder::<Definition>(folder) {
        let Located { value, origin } = &definition;
        if let Some(first) = taken.insert(value.name.clone(), origin.to_string()) {
            let problem = format!("the name {:?} is already used at {first}", value.name);
            loader.report(origin.error("name", problem, "give each sink its own name"));
        }
        match route(definition) {
            Ok(route) => routes.extend(route),
            Err(error) => loader.report(error),
        }
    }
    routes
}

fn route(Located { value, origin }: Located<Definition>) -> Result<Option<Route>, ConfigError> {
    fn shared(sink: Option<impl Sink + 'static>) -> Option<Arc<dyn Sink>> {
        Some(Arc::new(sink?))
    }
    if value.name.trim().is_empty() || value.name.contains(char::is_control) {
        return Err(origin.error("name", "this is no name", "write one word, as in `on-call`"));
    }
    for (key, patterns) in [
        ("tools", &value.tools),
        ("envs", &value.envs),
        ("owners", &value.owners),
    ] {
        if patterns.as_ref().is_some_and(Vec::is_empty) {
            let problem = format!("`{key}` is empty, so the sink would get nothing");
            return Err(origin.error(key, problem, format!("remove `{key}` to match all")));
        }
    }
    let sinks = [
        shared(value.webhook),
        shared(value.email),
        shared(value.slack),
        shared(value.discord),
        shared(value.pagerduty),
        shared(value.alertmanager),
    ];
    let mut sinks = sinks.into_iter().flatten();
    let none = || origin.error("", "this sends nowhere", format!("add {SINKS}"));
    let sink = sinks.next().ok_or_else(none)?;
    if let Some(second) = sinks.next() {
        let fix = format!("give `{}` a definition of its own", second.kind());
        return Err(origin.error(second.kind(), "a definition has one sink", fix));
    }
    if value.optional && sink.address().expose().is_empty() {
        return Ok(None);
    }
    sink.check().map_err(|flaw| {
        let key = format!("{}.{}", sink.kind(), flaw.key);
        origin.error(&key, format!("`{key}` {}", flaw.problem), flaw.fix)
    })?;
    let habits = sink.habits();
    let usual_reminder = (!habits.keeps_open).then_some(4 * HOUR);
    let remind_every = value.remind_every.or(usual_reminder);
    Ok(Some(Route {
        name: value.name,
        recipients: sink.recipients(),
        sink,
        min_severity: value.min_severity.unwrap_or(habits.min_severity),
        remind_every: remind_every.filter(|every| !every.is_zero()),
        drills: value.drills,
        tools: value.tools,
        envs: value.envs,
        owners: value.owners,
    }))
}
