use shapewatch::alert;
use shapewatch::incident::{Event, Severity};
use shapewatch::yaml::Loader;

use super::{opened, route, routes};

const HOOK: &str = "webhook: {url: 'http://127.0.0.1:1'}";

#[test]
fn a_route_selects_by_tool_environment_severity_and_drill() {
    let pager = "pagerduty: {routing_key: key, url: 'http://127.0.0.1:1'}";
    let warning = opened("lookup_inventory");
    let at = |severity| Event {
        severity,
        ..warning.clone()
    };
    let drill = Event {
        drill: true,
        ..warning.clone()
    };
    let cases = [
        (HOOK, "", &warning, true),
        (HOOK, "", &at(Severity::Info), false),
        (HOOK, "min_severity: info", &at(Severity::Info), true),
        (HOOK, "tools: [other, 'lookup_*']", &warning, true),
        (HOOK, "tools: [lookup]", &warning, false),
        (HOOK, "envs: ['prod*']", &warning, true),
        (HOOK, "envs: [staging]", &warning, false),
        (HOOK, "", &drill, false),
        (HOOK, "drills: true", &drill, true),
        (pager, "", &warning, false),
        (pager, "", &at(Severity::Critical), true),
        (pager, "min_severity: warning", &warning, true),
    ];
    for (sink, filter, event, wanted) in cases {
        let keys = format!("{sink}, {filter}");
        assert_eq!(route(&keys).wants(event), wanted, "{keys}");
    }
}

#[test]
fn every_mistake_is_reported_with_its_line_and_without_its_value() {
    let yaml = "\
- name: none
- name: both
  webhook: {url: 'http://127.0.0.1:1'}
  slack: {url: 'http://127.0.0.1:1'}
- name: both
  webhook:
    url: hunter2
- name: signed
  webhook: {url: 'http://127.0.0.1:1', secret: 'whsec_hunter2!'}
- name: mail
  email:
    smtp: smtp://127.0.0.1:1
    from: a@example.com
    to: [nobody]
- name: unset
  slack: {url: ''}
- name: nothing
  tools: []
";
    let errors = routes(yaml).unwrap_err();
    let found = errors.0.iter().map(|error| (error.line, &*error.problem));
    let found: Vec<_> = found.filter(|(line, _)| *line != 5).collect();
    let expected = [
        (1, "this sends nowhere"),
        (4, "a definition has one sink"),
        (7, "`webhook.url` is not an HTTP address"),
        (9, "`webhook.secret` is empty or not valid base64"),
        (14, "`email.to` needs a valid mail address"),
        (16, "`slack.url` is not an HTTP address"),
        (18, "`tools` is empty, so the sink would get nothing"),
    ];
    assert_eq!(found, expected);
    assert!(
        errors
            .to_string()
            .contains(":5: the name \"both\" is already used")
    );
    assert!(!errors.to_string().contains("hunter2"));
}

#[test]
fn the_example_sends_nowhere_until_a_variable_is_set() {
    let names = |hook: &str| {
        let loader = Loader::new().with_variable("ALERT_SMTP_URL", "");
        let mut loader = loader.with_variable("ALERT_WEBHOOK_URL", hook);
        let routes = alert::load(&mut loader, "alerts".as_ref());
        let routes = loader.finish(routes).unwrap();
        Vec::from_iter(routes.into_iter().map(|route| route.name))
    };
    assert_eq!(names(""), [""; 0]);
    assert_eq!(names("http://127.0.0.1:1"), ["hook"]);
}
