//! One reading of a result, whatever parts it comes in.

use super::*;

fn one(n: usize) -> Value {
    blocks([item(n)])
}

fn several(n: usize) -> Value {
    blocks([item(n), item(n + 1)])
}

fn sentence(n: usize) -> String {
    format!("There are {n} of A-{} in stock.", n * 7)
}

fn text(n: usize) -> Value {
    blocks([sentence(n)])
}

fn text_and_its_copy(n: usize) -> Value {
    beside(text(n), json!({"result": sentence(n)}))
}

fn both(n: usize) -> Value {
    beside(one(n), item(n))
}

fn only_structure(n: usize) -> Value {
    beside(json!({"content": []}), item(n))
}

type Form = fn(usize) -> Value;

#[tokio::test]
async fn the_same_answer_in_other_parts_keeps_its_shape_across_a_restart() {
    let cases: [(&str, Form, Form); 7] = [
        ("fewer", several, one),
        ("more", one, several),
        ("copied", text, text_and_its_copy),
        ("parsed", one, both),
        ("explained", text, |n| beside(text(n), item(n))),
        ("quoted", one, |n| {
            beside(one(n), json!({"result": item(n).to_string()}))
        }),
        ("terse", only_structure, both),
    ];
    let mut stage = Stage::new().await;
    for (tool, before, _) in cases {
        stage.play(Way::Tap, &calls(tool, 0..200, before)).await;
    }
    stage = stage.restart().await;
    for (tool, _, after) in cases {
        stage.play(Way::Proxy, &calls(tool, 200..240, after)).await;
        let shapes = stage.counted(tool, 240).await["shapes"].take();
        assert_eq!(shapes.as_array().unwrap().len(), 1, "{tool}: {shapes:#}");
    }
    stage.assert_never_warned().await;
}

#[tokio::test]
async fn losing_the_text_is_a_warning_and_an_empty_list_is_no_loss() {
    let stage = Stage::new().await;
    let list = |n: usize| match n % 5 {
        0 => beside(json!({"content": []}), json!({"result": []})),
        1 => {
            json!({"content": [{"type": "text", "text": "[]"}], "structuredContent": {"result": []}})
        }
        _ => beside(one(n), json!({"result": [item(n)]})),
    };
    stage.play(Way::Tap, &calls("list", 0..240, list)).await;
    let found = stage.counted("list", 240).await;
    assert!(paths(&found).iter().all(|it| !it.contains("structured")));
    stage.assert_never_warned().await;

    let plain = |n: usize| match n % 5 {
        0 | 1 => json!({"content": []}),
        _ => one(n),
    };
    let script = [calls("grown", 0..200, plain), calls("grown", 0..40, list)];
    stage.play(Way::Tap, &script.concat()).await;
    stage.counted("grown", 240).await;
    stage.assert_never_warned().await;

    let cases: [(&str, Form); 4] = [("a", text), ("b", one), ("c", both), ("d", several)];
    for (tool, before) in cases {
        let script = [
            calls(tool, 0..200, before),
            calls(tool, 200..240, only_structure),
        ];
        stage.play(Way::Tap, &script.concat()).await;
        stage.incident(tool, "warning").await;
    }
}

#[tokio::test]
async fn a_result_is_read_as_its_baseline_was_written_or_learned() {
    let folder = Folder::new();
    let written = "{tool: written, fields: {$: object, $.sku: string, $.quantity: number}}";
    folder.write("baselines/written.yaml", written);
    let stage = Stage::start(folder).await;
    // As the hooks of 0.1.0 send several blocks, and a text.
    let earlier = (0..200).flat_map(|n| {
        let list = json!({"tool": "list", "body": several(n)["content"]});
        [list, json!({"tool": "note", "text": sentence(n)})]
    });
    stage.daemon.send(earlier).await;

    let cases: [(&str, Form, usize); 3] = [
        ("written", several, 40),
        ("list", one, 240),
        ("note", text_and_its_copy, 240),
    ];
    for (tool, form, total) in cases {
        let whole = |n| json!({"tool": tool, "mcp_result": form(n)});
        stage.daemon.send((0..40).map(whole)).await;
        let shapes = stage.counted(tool, total).await["shapes"].take();
        assert_eq!(shapes.as_array().unwrap().len(), 1, "{tool}");
    }
    stage.assert_never_warned().await;

    let recording: String = (0..30)
        .map(|n| json!({"tool": "written", "mcp_result": several(n)}).to_string() + "\n")
        .collect();
    let replay = ["replay", "--strict", "-"];
    stage
        .folder
        .run_with_input(&replay, recording)
        .await
        .exits(0);
}

#[tokio::test]
async fn an_envelope_sent_as_a_body_keeps_its_paths_and_a_bad_result_is_named() {
    let stage = Stage::new().await;
    let sent = json!([
        {"tool": "plain", "body": {"result": one(1)}},
        {"tool": "whole", "mcp_result": {"isError": true, "content": []}},
        {"tool": "whole", "mcp_result": {"resultType": "input_required"}},
        {"tool": "whole", "mcp_result": "secret"},
        {"tool": "whole", "mcp_result": {"isError": "secret"}},
        {"tool": "whole", "mcp_result": one(1), "text": "secret"},
        {"tool": "shop", "mcp_server": {"tools": "secret"}},
    ]);
    let report = stage.daemon.post("/v1/calls", &sent).await;
    assert_eq!(report["accepted"], 3);
    for rejected in report["rejected"].as_array().unwrap() {
        let error = rejected["error"].as_str().unwrap();
        assert!(
            error.contains("`mcp_") && !error.contains("secret"),
            "{error}"
        );
    }
    assert!(paths(&stage.counted("plain", 1).await).contains(&"$.result.content"));
    assert_eq!(stage.counted("whole", 1).await["error_rate"], 1.0);
}

#[tokio::test]
async fn a_probe_passes_on_the_same_answer_in_other_parts_and_fails_on_another() {
    let quoted = beside(one(1), json!({"result": item(1).to_string()}));
    for (path, result, exit) in [
        ("$.sku", one(1), 0),
        ("$.sku", quoted.clone(), 0),
        ("$.result", quoted, 0),
        ("$[].text(json).sku", several(1), 0),
        ("$[].text(json).sku", one(1), 0),
        ("$.sku", beside(one(1), json!({"code": "A-1"})), 1),
    ] {
        let (folder, server) = (Folder::new(), Receiver::start().await);
        let mcp = json!({"url": server.url, "call": "stock"});
        let probe = json!({"name": "p", "mcp": mcp, "expect": {"fields": {path: "string"}}});
        folder.write("probes/p.yaml", probe.to_string());
        server.answer(move |asked| {
            let asked = asked.json();
            let result = match asked["method"].as_str().unwrap() {
                "tools/call" => result.clone(),
                _ => json!({"supportedVersions": ["2026-07-28"], "tools": [{"name": "stock"}]}),
            };
            axum::Json(json!({"jsonrpc": "2.0", "id": asked["id"], "result": result}))
        });
        folder.run(&["probe", "run"]).await.exits(exit);
    }
}

#[tokio::test]
async fn no_answer_reaches_the_store_or_the_log() {
    let stage = Stage::new().await;
    let secret = |n| format!("zq{n}xv confidential{n}");
    let before = |n| {
        beside(
            blocks([secret(n), secret(n + 1)]),
            json!({"note": secret(n)}),
        )
    };
    let after = |n| beside(json!({"content": []}), json!({"note": secret(n)}));
    stage.play(Way::Tap, &calls("t", 0..200, before)).await;
    stage.play(Way::Proxy, &calls("t", 200..240, after)).await;
    let id = stage.incident("t", "warning").await["id"].take();
    let page = format!("/incidents/{}", id.as_str().unwrap());
    let mut shown = stage.daemon.text(&page).await + &stage.daemon.stop().await;
    for file in stage
        .folder
        .path()
        .join(".shapewatch")
        .read_dir()
        .into_iter()
        .flatten()
    {
        shown += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    assert!(!shown.contains("confidential"));
}
