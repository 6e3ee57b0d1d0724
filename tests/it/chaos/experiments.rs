//! Experiments and drills in a daemon.

use reqwest::Method;
use serde_json::{Value, json};

use super::{has, inventory, item};
use crate::support::{Daemon, Folder, Receiver, client, wait_for, wait_until};

const EXPERIMENTS: &str = "/v1/chaos/experiments";
const TOOL: &str = "lookup_inventory";

fn folder(settings: &str) -> Folder {
    let folder = Folder::new();
    folder.write("shapewatch.yaml", settings);
    folder.write(
        ".agentbreak/scenarios.yaml",
        "scenarios: [{name: wrap, target: tool, fault: {kind: envelope}}]",
    );
    folder
}

/// What an opted-in hook's caller gets, which the hook then records.
async fn hooked_call(daemon: &Daemon, env: Option<&str>, request: usize) -> Value {
    let mut call = json!({"tool": TOOL, "env": env, "request": request.to_string()});
    let mut answer = daemon.post("/v1/chaos/calls", &call).await;
    call["body"] = item();
    if let Some(ticket) = answer.get("ticket") {
        let mut question = call.clone();
        question["ticket"] = ticket.clone();
        answer = daemon.post("/v1/chaos/calls", &question).await;
    }
    if let Some(text) = answer["text"].as_str() {
        call["body"] = serde_json::from_str(text).unwrap();
    }
    call["injected"] = answer["injected"].clone();
    daemon.send([call.clone()]).await;
    call["body"].take()
}

#[tokio::test]
async fn chaos_is_off_until_an_environment_is_opened() {
    let folder = folder("");
    let daemon = folder.serve(&[]).await;
    let refused = folder
        .run(&["chaos", "start", "--url", &daemon.url])
        .await
        .exits(2);
    assert!(refused.stderr.contains("chaos is off"), "{refused:?}");
    assert_eq!(hooked_call(&daemon, None, 0).await, item());
}

#[tokio::test]
async fn an_experiment_touches_only_its_environment_until_it_is_stopped() {
    let folder = folder("chaos: {environments: [staging]}");
    let daemon = folder.serve(&[]).await;
    let url = daemon.url.clone();
    folder
        .run(&["chaos", "start", "--env", "production", "--url", &url])
        .await
        .exits(2);
    folder
        .run(&["chaos", "start", "--url", &url])
        .await
        .exits(0);
    folder
        .run(&["chaos", "start", "--url", &url])
        .await
        .exits(2);
    assert_eq!(
        hooked_call(&daemon, Some("staging"), 0).await,
        json!({"data": item()})
    );
    assert_eq!(hooked_call(&daemon, None, 0).await, item());
    let tools = daemon.get("/v1/tools").await;
    assert!(
        tools
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["env"] == "production"),
        "{tools}"
    );

    daemon.stop().await;
    let daemon = folder.serve(&[]).await;
    assert_eq!(daemon.get(EXPERIMENTS).await[0]["running"], true);
    assert_eq!(
        hooked_call(&daemon, Some("staging"), 1).await,
        json!({"data": item()})
    );
    let stopped = folder
        .run(&[
            "chaos",
            "stop",
            "--by",
            "ops",
            "--json",
            "--url",
            &daemon.url,
        ])
        .await
        .exits(0)
        .json();
    has(&stopped[0], json!({"running": false, "stopped_by": "ops"}));
    has(
        &stopped[0]["scorecard"],
        json!({"injected_faults": 2, "unverified": true}),
    );
    assert_eq!(hooked_call(&daemon, Some("staging"), 2).await, item());
}

#[tokio::test]
async fn an_experiment_from_the_settings_ends_by_itself() {
    let experiments =
        "experiments: [{name: brief, duration: 1s, schedule: '@yearly', presets: [brownout]}]";
    let folder = folder(&format!(
        "{{tokens: {{send: s, admin: a}}, chaos: {{environments: [staging], {experiments}}}}}"
    ));
    let daemon = folder.serve(&[]).await;
    let post = async |path, token, body| {
        daemon
            .request(Method::POST, path)
            .bearer_auth(token)
            .json(&body)
            .send()
            .await
            .unwrap()
            .status()
    };
    assert_eq!(
        post("/v1/chaos/calls", "s", json!({"tool": "t"})).await,
        200
    );
    assert_eq!(post(EXPERIMENTS, "s", json!({"name": "brief"})).await, 403);
    assert_eq!(post(EXPERIMENTS, "a", json!({"name": "brief"})).await, 200);
    let ended = wait_for("its end", async || {
        let all = daemon
            .request(Method::GET, EXPERIMENTS)
            .bearer_auth("a")
            .send()
            .await
            .unwrap();
        Some(all.json::<Value>().await.unwrap()[0].take()).filter(|it| it["running"] == false)
    });
    has(&ended.await, json!({"name": "brief", "stopped_by": null}));

    folder.write("shapewatch.yaml", "chaos:\n  environments: [staging]\n  experiments:\n  - {name: x, env: production, presets: [brownout]}");
    assert!(
        folder
            .run(&["check"])
            .await
            .exits(2)
            .stderr
            .contains("not open to chaos")
    );
}

#[tokio::test]
async fn a_proxy_spares_production_and_probes_and_a_stop_frees_waiting_calls() {
    let api = inventory().await;
    let proxy = |listen, env| {
        format!(
            "{{listen: '{listen}', env: {env}, upstream: '{}'}}",
            api.url
        )
    };
    let staging = format!("proxies: [{}]", proxy("127.0.0.1:0", "staging"));
    let folder = folder(&format!("{staging}\nchaos: {{environments: [staging]}}"));
    let daemon = folder
        .serve(&["--proxy", &format!("127.0.0.2:0={}", api.url)])
        .await;
    let log = daemon.process.log();
    let [staging, production] = ["http://127.0.0.1", "http://127.0.0.2"].map(|host| {
        let rest = log.split_once(&format!("proxy at {host}")).unwrap().1;
        format!("{host}{}", rest.split(' ').next().unwrap())
    });
    let scenarios = json!([
        {"name": "hang", "target": "rest", "match": {"route": "/slow"}, "fault": {"kind": "latency", "min_ms": 3_600_000, "max_ms": 3_600_000}},
        {"name": "wrap", "target": "rest", "fault": {"kind": "envelope"}},
    ]);
    let started = daemon
        .post(EXPERIMENTS, &json!({"drill": true, "scenarios": scenarios}))
        .await;
    let route = format!("{EXPERIMENTS}/{}", started["id"].as_str().unwrap());
    let get = |url: &str| client().get(url);
    let body = async |request: reqwest::RequestBuilder| {
        request.send().await.unwrap().json::<Value>().await.unwrap()
    };
    assert_eq!(body(get(&staging)).await, json!({"data": item()}));
    assert_eq!(body(get(&production)).await, item());
    assert_eq!(
        body(get(&staging).header("shapewatch-probe", "1")).await,
        item()
    );

    let stop = async {
        wait_until("the slow call", async || {
            let view = daemon.get(&route).await;
            view["scorecard"]["scenarios"][0]["matched"] == 1
                && view["drill"]["steps"][0]["followed"] == true
        })
        .await;
        daemon.post(&format!("{route}/stop"), &json!({})).await
    };
    assert_eq!(
        tokio::join!(body(get(&format!("{staging}/slow"))), stop).0,
        item()
    );
    let tools = daemon.get("/v1/tools").await;
    assert!(
        tools
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["env"] == "production"),
        "{tools}"
    );
}

/// Healthy calls over the last hours.
fn history(env: &str) -> impl Iterator<Item = Value> {
    let now = shapewatch::wire::clock::now().secs();
    (0..600).map(move |n| json!({"tool": TOOL, "env": env, "at": now - 20_000 + 30 * n, "request": n.to_string(), "body": item()}))
}

#[tokio::test]
async fn a_rehearsed_incident_reopens_the_same_diff_in_a_drill() {
    let (api, drills, pager) = (
        inventory().await,
        Receiver::start().await,
        Receiver::start().await,
    );
    let folder = folder("chaos: {environments: [staging]}");
    let probe = format!(
        "{{name: contract, tool: {TOOL}, env: staging, http: {{url: '{}'}}, expect: {{fields: {{$.available: bool}}}}}}",
        api.url
    );
    folder.write("probes/p.yaml", probe);
    let sinks = format!(
        "[{{name: chat, drills: true, webhook: {{url: '{}'}}}}, {{name: pager, webhook: {{url: '{}'}}}}]",
        drills.url, pager.url
    );
    folder.write("alerts/a.yaml", sinks);
    let daemon = folder.serve(&[]).await;
    daemon
        .send(history("production").chain(history("staging")))
        .await;
    let changed = json!({"data": item(), "warnings": []});
    daemon.send((0..100).map(|n| json!({"tool": TOOL, "request": n.to_string(), "body": if n % 2 == 0 { item() } else { changed.clone() }}))).await;
    let real = daemon.incident("warning").await;

    let (id, url) = (real["id"].as_str().unwrap(), &*daemon.url);
    folder
        .run(&["chaos", "rehearse", id, "--out", "again.yaml", "--url", url])
        .await
        .exits(0);
    let by_tool = folder.run(&["chaos", "rehearse", TOOL, "--url", url]).await;
    assert_eq!(by_tool.exits(0).stdout, folder.read("again.yaml"));
    assert!(
        folder.read("again.yaml").contains("probability: 0.5\n"),
        "{}",
        folder.read("again.yaml")
    );
    assert_eq!(
        daemon.text(&format!("/v1/incidents/{id}/scenario")).await,
        folder.read("again.yaml")
    );

    let traffic = async {
        for request in 0.. {
            hooked_call(&daemon, Some("staging"), request).await;
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    let args = [
        "chaos",
        "drill",
        "--scenarios",
        "again.yaml",
        "--seed",
        "1",
        "--json",
        "--url",
        url,
    ];
    let drill = tokio::select! { drill = folder.run(&args) => drill.exits(0).json(), () = traffic => unreachable!() };
    let steps = drill["drill"]["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["followed"] == true);
    assert_eq!(
        steps.map(|it| &it["what"]).collect::<Vec<_>>(),
        ["injection", "incident", "probe", "alert to chat"]
    );
    has(
        &drill["drill"]["incidents"][0],
        json!({"diff": real["diff"], "severity": "critical"}),
    );

    let ending = wait_for("the drill's resolution", async || {
        drills
            .requests()
            .iter()
            .map(|it| it.json())
            .find(|it| it["event"] == "resolved")
    });
    has(&ending.await, json!({"drill": true, "env": "staging"}));
    assert!(
        pager
            .requests()
            .iter()
            .all(|it| it.json()["env"] == "production")
    );
    assert_eq!(
        daemon.get("/v1/incidents").await.as_array().unwrap().len(),
        1
    );
    assert_eq!(
        daemon.get(&format!("/v1/tools/{TOOL}?env=staging")).await["shapes"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_fleet_drills_as_one() {
    let folder = folder("chaos: {environments: [staging]}");
    folder.database().expect("TEST_POSTGRES_URL names a server");
    let (leader, follower) = (folder.serve(&[]).await, folder.serve(&[]).await);
    leader.send(history("staging")).await;
    let scenarios = json!([{"name": "wrap", "target": "tool", "fault": {"kind": "envelope"}}]);
    let started = leader
        .post(EXPERIMENTS, &json!({"drill": true, "scenarios": scenarios}))
        .await;
    let route = format!("{EXPERIMENTS}/{}", started["id"].as_str().unwrap());
    follower.get(&route).await;
    // Neither daemon sees enough changed responses for an incident by itself.
    for (request, daemon) in [&leader, &follower].repeat(4).into_iter().enumerate() {
        assert_eq!(
            hooked_call(daemon, Some("staging"), request).await,
            json!({"data": item()})
        );
    }
    wait_until("the drill to pass", async || {
        let view = follower.get(&route).await;
        view["drill"]["passed"] == true && view["scorecard"]["injected_faults"] == 8
    })
    .await;
    follower.post(&format!("{route}/stop"), &json!({})).await;
    wait_until("the leader to stop", async || {
        hooked_call(&leader, Some("staging"), 0).await == item()
    })
    .await;
}

#[tokio::test]
async fn a_young_incident_is_rehearsed_at_its_share_since_it_began() {
    let body = |n| {
        if n < 4000 {
            item()
        } else {
            json!({"data": item()})
        }
    };
    let line = |n: i64| {
        format!(
            "{}\n",
            json!({"tool": TOOL, "at": 1_784_500_000 + n, "body": body(n)})
        )
    };
    let folder = Folder::new();
    let replayed = folder
        .run_with_input(
            &["replay", "--json", "-"],
            (0..4020).map(line).collect::<String>(),
        )
        .await;
    folder.write("events.json", replayed.exits(1).stdout);
    let rehearsed = folder
        .run(&["chaos", "rehearse", "events.json", "--json"])
        .await
        .exits(0);
    assert_eq!(
        rehearsed.json()["scenarios"][0]["schedule"]["mode"],
        "always"
    );
}

/// Each change is detected, rehearsed on the old response, and detected as the same again.
#[tokio::test]
async fn a_rehearsal_makes_the_change_that_was_seen() {
    let old = |n: i64| json!({"id": n, "price": 20 + n % 7, "state": "in_stock", "day": "2026-07-20", "tags": ["a"], "box": {"w": 1, "h": 2}});
    let folder = Folder::new();
    let replay = async |change: &dyn Fn(Value) -> String| {
        let text = |n| {
            if n < 1500 {
                old(n).to_string()
            } else {
                change(old(n))
            }
        };
        let line = |n| {
            format!(
                "{}\n",
                json!({"tool": "t", "at": 1_784_500_000 + 10 * n, "text": text(n)})
            )
        };
        folder.write(
            "events.json",
            folder
                .run_with_input(
                    &["replay", "--json", "-"],
                    (0..1700).map(line).collect::<String>(),
                )
                .await
                .exits(1)
                .stdout,
        );
        let last: Value =
            serde_json::from_str(folder.read("events.json").lines().last().unwrap()).unwrap();
        let changes = last["changes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["kind"], it["path"], it["to"], it["now"]]));
        (changes.collect::<Vec<_>>(), last["diff"].clone())
    };
    let changes: [fn(Value) -> Value; 7] = [
        |it| json!({"data": it, "meta": {"pages": [1]}}),
        |it| json!({"error": {"code": 1}, "id": it["id"]}),
        |it| {
            it.to_string()
                .replace("\"price\"", "\"cost\"")
                .replace("[\"a\"]", "[]")
                .parse()
                .unwrap()
        },
        |it| {
            it.to_string()
                .replace("2026-07-20", "07/20/2026")
                .replace("in_stock", "IN_STOCK")
                .parse()
                .unwrap()
        },
        |it| {
            it.to_string()
                .replace("\"w\":1", "\"w\":\"1\"")
                .replace("\"h\":2", "\"h\":null")
                .parse()
                .unwrap()
        },
        |it| {
            it.to_string()
                .replace(",\"state\"", "00,\"state\"")
                .parse()
                .unwrap()
        },
        |it| json!([it]),
    ];
    for change in changes {
        let seen = replay(&|it| change(it).to_string()).await;
        let rehearsed = folder
            .run(&["chaos", "rehearse", "events.json", "--json"])
            .await
            .exits(0)
            .json();
        let fault: shapewatch::fault::Fault =
            serde_json::from_value(rehearsed["scenarios"][0]["fault"].clone()).unwrap();
        let drifted = |it: Value| {
            shapewatch::fault::Drift::apply_all(fault.effect.drifts().unwrap(), &it.to_string())
                .unwrap()
        };
        assert_eq!(replay(&drifted).await, seen, "{rehearsed:#}");
    }
}
