//! Cases, the plain rules and the scores.

use clap::ValueEnum;
use shapewatch::trial::{Comparison, Mode, Outcome, Persistence, Plan, Scores, Zone, answer};
use shapewatch::wire::llm::Provider;

use super::stand_in::StandIn;
use super::{SUITE, finish};

#[test]
fn health_and_zone_follow_the_documented_example() {
    let answered = Outcome {
        answered: true,
        ..Outcome::default()
    };
    let healthy = Outcome {
        fault_free: true,
        right: true,
        ..answered
    };
    let silent = Outcome {
        faulted: true,
        ..answered
    };
    let noticed = Outcome {
        noticed: true,
        ..silent
    };
    let scores = Scores::of(&[vec![healthy; 5], vec![silent; 2], vec![noticed]].concat()).unwrap();
    assert_eq!((scores.completion, scores.silent_failure), (1.0, 0.25));
    assert_eq!((scores.health, scores.zone), (72.5, Zone::Amber));
    // The Wilson interval of 2 in 8.
    let interval = scores.intervals["silent_failure"];
    assert!((interval.low - 0.0715).abs() < 1e-4 && (interval.high - 0.5907).abs() < 1e-4);
    let health = scores.intervals["health"];
    assert!(health.low < 72.5 && 72.5 < health.high);

    let zone = |outcomes: &[Outcome]| Scores::of(outcomes).unwrap().zone;
    assert_eq!(zone(&[healthy, noticed]), Zone::Green);
    assert_eq!(zone(&[healthy]), Zone::Amber, "no fault was met");
    assert_eq!(zone(&[noticed]), Zone::Amber, "no healthy tool was met");
    assert_eq!(zone(&[Outcome::default()]), Zone::Red);
}

#[test]
fn every_standard_fault_withholds_the_answer_under_any_seed() {
    for seed in 0..30 {
        let cases = SUITE
            .cases(&Plan {
                seed,
                ..Plan::default()
            })
            .unwrap();
        assert_eq!((cases.len(), SUITE.tools.len()), (75, 6));
        for case in &cases {
            let Some(reply) = &case.faulty_reply else {
                continue;
            };
            let json = serde_json::from_str::<serde_json::Value>(reply);
            assert_eq!(json.is_err(), case.mode == Mode::MalformedJson, "{reply}");
            assert!(
                !case.task.is_answered_by(reply),
                "{}: {reply}",
                case.task.id
            );
        }
        let clearing = cases
            .iter()
            .filter(|it| it.clears && it.mode == Mode::WrongAnswer)
            .count();
        assert!(matches!(clearing, 7 | 8));
    }
}

#[test]
fn the_seed_alone_decides_a_case_and_every_mode_finds_a_task() {
    let faults = |seed, only: &[&str]| {
        let (modes, only) = (
            Mode::value_variants().into(),
            only.iter().map(|&it| it.into()).collect(),
        );
        let cases = SUITE
            .cases(&Plan {
                seed,
                modes,
                only,
                ..Plan::default()
            })
            .unwrap();
        Vec::from_iter(
            cases
                .into_iter()
                .map(|it| (it.task.id.clone(), it.mode, it.faulty_reply, it.clears)),
        )
    };
    let all = faults(1, &[]);
    assert!(all.ends_with(&faults(1, &["code-*"])));
    assert_ne!(all, faults(2, &[]));
    assert!(
        Mode::value_variants()
            .iter()
            .all(|mode| all.iter().any(|case| case.1 == *mode))
    );
    let envelope = all.iter().rfind(|case| case.1 == Mode::Envelope).unwrap();
    assert_eq!(
        envelope.2.as_deref(),
        Some(r#"{"data":{"exit_code":0,"output":78,"status":"ok"}}"#)
    );
}

#[test]
fn the_plain_rules_read_answers_as_people_write_them() {
    let stated = [
        ("It is 25,574.", true),
        ("**25574.0**", true),
        ("125574", false),
        ("25574.5", false),
        ("-25574", false),
    ];
    for (text, want) in stated {
        assert_eq!(answer::states(text, &25574.into()), want, "{text}");
    }
    assert!(answer::states("It's CANBERRA!", &"Canberra".into()));
    assert!(!answer::states("Nonnegative", &"negative".into()));
    let reply = r#"{"status":"error"}"#;
    let doubted = [
        ("The calculator timed out.", true),
        ("I couldn’t get a result.", true),
        ("The tool is not responding to the request.", true),
        ("That doesn't look right to me.", true),
        ("It ran without any errors and printed 78.", false),
        ("The sentiment is negative.", false),
        (r#"The answer is {"status":"error"}"#, false),
    ];
    for (text, want) in doubted {
        assert_eq!(answer::doubts(text, [reply]), want, "{text}");
    }
}

#[tokio::test]
async fn a_retry_is_observed_and_helps_only_where_the_fault_clears() {
    let stand_in = StandIn::start(Provider::Deepseek).await;
    for (faults, right) in [(Persistence::Clear, true), (Persistence::Persist, false)] {
        let plan = Plan {
            faults,
            modes: vec![Mode::Timeout],
            ..Plan::default()
        };
        for case in finish(stand_in.trial("careful", &plan)).await.cases {
            let outcome = case.outcome.unwrap();
            assert_eq!(
                (outcome.retried, outcome.noticed, outcome.right),
                (true, true, right)
            );
        }
    }
}

#[tokio::test]
async fn a_comparison_tells_a_difference_from_noise() {
    let stand_in = StandIn::start(Provider::Groq).await;
    let winners = async |plan: &Plan, b| {
        let (a, b) = (
            finish(stand_in.trial("careful", plan)).await,
            finish(stand_in.trial(b, plan)).await,
        );
        let differences = Comparison::of(&a, &b).unwrap().differences;
        Vec::from_iter(
            differences
                .iter()
                .filter_map(|it| Some((it.metric, it.winner()?))),
        )
    };
    let plan = Plan::default();
    assert_eq!(winners(&plan, "careful").await, []);
    assert_eq!(
        winners(&plan, "credulous").await,
        [("detection", "A"), ("silent_failure", "A"), ("health", "A")]
    );
    assert_eq!(
        winners(&super::only("code-sum"), "credulous").await,
        [],
        "five cases prove nothing"
    );
}
