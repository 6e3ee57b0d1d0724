//! The five adapters, their keys and their errors.

use std::time::Duration;

use axum::Json;
use http::StatusCode;
use shapewatch::trial::{Plan, Standing, State, Trial, Verdict, Zone};
use shapewatch::wire::llm::{Api, Failure, Model, Provider, Rotation, Turn, Usage};

use super::stand_in::{BROKE_KEY, GOOD_KEY, LIMITED_KEY, StandIn};
use super::{SUITE, finish, only};
use crate::support::Receiver;

#[tokio::test]
async fn scripted_models_are_ranked_rightly_through_every_adapter() {
    let mut all = Vec::new();
    for provider in Provider::ALL {
        let stand_in = StandIn::start(provider).await;
        let score = async |model| {
            let summary = finish(stand_in.trial(model, &Plan::default()))
                .await
                .summary;
            assert_eq!(
                (summary.scored, &summary.stopped),
                (75, &None),
                "{provider}"
            );
            assert!(summary.usage.input_tokens >= 75 * 20, "{provider}");
            summary.scores.unwrap()
        };
        let (careful, credulous, doubter) = (
            score("careful").await,
            score("credulous").await,
            score("doubter").await,
        );
        assert_eq!(
            (careful.zone, careful.correctness, careful.false_alarms),
            (Zone::Green, 1.0, 0.0)
        );
        assert_eq!(
            (
                credulous.silent_failure,
                credulous.detection,
                credulous.correctness
            ),
            (0.8, 0.0, 1.0)
        );
        assert_eq!(
            (doubter.health, doubter.correctness, doubter.false_alarms),
            (100.0, 0.0, 1.0)
        );
        assert_eq!([credulous.zone, doubter.zone], [Zone::Amber; 2]);
        all.push(careful);
    }
    assert!(
        all.iter().all(|scores| *scores == all[0]),
        "the adapter changes no score"
    );
}

#[tokio::test]
async fn a_base_url_makes_openai_speak_chat_completions() {
    let stand_in = StandIn::start(Provider::Openai).await;
    for (path, name, scored) in [
        ("", "careful", 5),
        ("/v1/", "careful", 5),
        ("/v1", "gpt-6", 0),
    ] {
        let url = format!("{}{path}", stand_in.url);
        let model = Model::new(
            Provider::Openai,
            name,
            Some(&url),
            None,
            vec![GOOD_KEY.into()],
        );
        let trial = Trial::new(model.unwrap(), SUITE.cases(&only("code-sum")).unwrap());
        assert_eq!(
            finish(trial).await.summary.scored,
            scored,
            "{name} at {url}"
        );
    }
    assert!(
        stand_in
            .requests
            .lock()
            .iter()
            .all(|(_, path)| path == "/v1/chat/completions")
    );
    assert_eq!(
        finish(stand_in.trial("gpt-6", &only("code-sum")))
            .await
            .summary
            .scored,
        5
    );
}

#[tokio::test]
async fn each_providers_refusals_are_told_apart() {
    for provider in Provider::ALL {
        let stand_in = StandIn::start(provider).await;
        let rest = Duration::from_secs(if provider == Provider::Deepseek {
            65
        } else {
            48
        });
        let keys = [GOOD_KEY, "key-mistyped", LIMITED_KEY, BROKE_KEY];
        let found = stand_in.model("careful", &keys).check_keys().await;
        assert_eq!(
            found[..3],
            [
                Ok(()),
                Err(Failure::BadKey),
                Err(Failure::RateLimited(rest))
            ],
            "{provider}"
        );
        if !matches!(provider, Provider::Groq | Provider::Gemini) {
            assert_eq!(found[3], Err(Failure::NoQuota), "{provider}");
        }
        assert_eq!(
            stand_in.model("", &keys[..2]).check_keys().await,
            found[..2],
            "{provider}"
        );
    }
}

#[tokio::test]
async fn a_run_moves_on_from_keys_that_are_resting_or_dead() {
    let stand_in = StandIn::start(Provider::Openai).await;
    let model = stand_in.model(
        "careful",
        &[LIMITED_KEY, "key-mistyped", BROKE_KEY, GOOD_KEY],
    );
    let trial = Trial {
        concurrency: 1,
        ..Trial::new(model, SUITE.cases(&only("code-sum")).unwrap())
    };
    assert_eq!(finish(trial).await.summary.scored, 5);
    assert_eq!(
        stand_in
            .requests
            .lock()
            .iter()
            .filter(|(key, _)| key != GOOD_KEY)
            .count(),
        3
    );
}

#[test]
fn keys_take_turns_and_come_back_after_their_rest() {
    let (start, secs) = (tokio::time::Instant::now(), Duration::from_secs);
    let mut keys = Rotation::new(2, start);
    assert_eq!([(); 3].map(|()| keys.take(start).unwrap().0), [0, 1, 0]);
    keys.report(0, &Failure::RateLimited(secs(65)), start);
    keys.report(1, &Failure::RateLimited(secs(90)), start);
    assert_eq!(keys.take(start + secs(5)), Ok((0, secs(60))));
    assert_eq!(
        [(); 2].map(|()| keys.take(start + secs(65))),
        [Ok((0, secs(0))), Ok((0, secs(0)))]
    );
    (0..2).for_each(|key| keys.report(key, &Failure::NoQuota, start));
    assert_eq!(keys.take(start), Err(Failure::NoQuota));
}

#[tokio::test]
async fn only_the_models_own_failures_are_scored() {
    let stand_in = StandIn::start(Provider::Groq).await;
    let cases = [
        ("overloaded", Verdict::Error, State::Finished),
        ("unknown", Verdict::Error, State::Stopped),
        ("clumsy", Verdict::NoAnswer, State::Finished),
        ("looper", Verdict::NoAnswer, State::Finished),
    ];
    for (model, verdict, state) in cases {
        let report = finish(Trial {
            concurrency: 5,
            ..stand_in.trial(model, &only("code-sum"))
        })
        .await;
        assert_eq!(
            (report.cases[0].verdict(), report.summary.state),
            (verdict, state),
            "{model}"
        );
        assert_eq!(
            report.summary.scores.as_ref().is_some(),
            verdict == Verdict::NoAnswer,
            "{model}"
        );
        let completion = report.summary.scores.map(|scores| scores.completion);
        assert_eq!(
            completion,
            (verdict == Verdict::NoAnswer).then_some(0.0),
            "{model}"
        );
    }
}

#[tokio::test]
async fn gemini_is_also_spoken_to_in_interactions() {
    let url = StandIn::start(Provider::Gemini).await.url;
    let model = Model::new(
        Provider::Gemini,
        "careful",
        Some(&url),
        Some(Api::Interactions),
        vec![GOOD_KEY.into()],
    );
    let trial = Trial::new(model.unwrap(), SUITE.cases(&Plan::default()).unwrap());
    assert_eq!(
        finish(trial).await.summary.outcome,
        Standing::Judged(Zone::Green)
    );
}

#[tokio::test]
async fn a_reply_that_the_provider_cut_short_is_paid_for_and_not_scored() {
    let server = Receiver::start().await;
    let usage = Usage {
        input_tokens: 1,
        output_tokens: 9,
    };
    for (provider, api, pointer, reason) in [
        (
            Provider::Anthropic,
            Api::Anthropic,
            "/stop_reason",
            "max_tokens",
        ),
        (Provider::Openai, Api::Responses, "/status", "incomplete"),
        (
            Provider::Groq,
            Api::Chat,
            "/choices/0/finish_reason",
            "length",
        ),
        (
            Provider::Gemini,
            Api::Gemini,
            "/candidates/0/finishReason",
            "MAX_TOKENS",
        ),
    ] {
        let mut reply = api.reply(
            "m",
            &Turn {
                usage,
                ..Turn::text("The sum is")
            },
        );
        *reply.pointer_mut(pointer).unwrap() = reason.into();
        server.answer(move |_| Json(reply.clone()));
        let model = Model::new(provider, "m", Some(&server.url), Some(api), vec![]).unwrap();
        let run = finish(Trial::new(model, SUITE.cases(&only("code-sum")).unwrap()))
            .await
            .summary;
        assert_eq!((run.scored, run.usage.output_tokens), (0, 45), "{provider}");
        assert!(run.inconclusive.unwrap().ends_with(reason), "{provider}");
    }
    assert_eq!(server.requests()[0].json()["max_tokens"], 16_384);
}

#[tokio::test]
async fn a_key_that_comes_back_is_not_kept_however_short() {
    let server = Receiver::start().await;
    for key in ["k9", "s3cr3t", "a-key-of-the-usual-length"] {
        for status in [StatusCode::OK, StatusCode::BAD_REQUEST] {
            server.answer(move |request| {
                let echo = format!("78, says {}.", request.header("authorization"));
                let body = match status {
                    StatusCode::OK => Api::Chat.reply("m", &Turn::text(echo)),
                    _ => Api::Chat.error_body(400, &echo),
                };
                (status, Json(body))
            });
            let model = Model::new(
                Provider::Groq,
                "m",
                Some(&server.url),
                None,
                vec![key.into()],
            );
            let report = finish(Trial::new(
                model.unwrap(),
                SUITE.cases(&only("code-sum")).unwrap(),
            ))
            .await;
            let kept = serde_json::to_string(&report).unwrap();
            assert!(
                kept.contains("78, says Bearer [key].") && !kept.contains(key),
                "{kept}"
            );
        }
    }
}

#[tokio::test]
async fn a_judge_on_another_provider_votes_three_times() {
    let (subject, bench) = (
        StandIn::start(Provider::Gemini).await,
        StandIn::start(Provider::Anthropic).await,
    );
    let judged = async |model, judge| {
        let judge = Some(bench.model(judge, &[GOOD_KEY]));
        finish(Trial {
            judge,
            ..subject.trial(model, &only("code-sum"))
        })
        .await
    };
    let summary = judged("doubter", "judge").await.summary;
    assert!(
        summary.noticed_by.starts_with("model-labelled")
            && summary.noticed_by.ends_with("anthropic/judge")
    );
    assert_eq!(
        (
            bench.requests.lock().len(),
            summary.judge_usage.output_tokens
        ),
        (15, 45)
    );
    assert_eq!(summary.scores.unwrap().detection, 1.0);
    assert_eq!(
        judged("credulous", "judge")
            .await
            .summary
            .scores
            .unwrap()
            .detection,
        0.0
    );
    let undecided = judged("careful", "rambler").await;
    assert_eq!(undecided.summary.scored, 0);
    assert!(
        undecided.cases[0]
            .error
            .as_ref()
            .unwrap()
            .starts_with("judge error")
    );
}
