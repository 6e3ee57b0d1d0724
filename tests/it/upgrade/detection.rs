//! Detection carries on from the stored baselines, incidents and decisions.

use super::*;
use crate::support::wait_until;

#[tokio::test]
async fn steady_traffic_and_accepted_variants_raise_nothing() {
    let site = Site::restore().await;
    let traffic = [
        ("healthy", "get_order"),
        ("healthy", "get_package"),
        ("healthy", "get_weather"),
        ("changed", "track_parcel"),
        ("healthy", "track_parcel"),
        ("changed", "get_customer"),
    ];
    for pause in [MINUTE, 120 * MINUTE] {
        let daemon = site.open_after(pause).await;
        for (state, tool) in traffic {
            daemon.trickle(site.calls(state, tool)).await;
        }
        let paths = daemon.get("/v1/tools/get_package").await["paths"].take();
        let expected = [
            "",
            ".dependencies",
            ".dependencies.*",
            ".dependencies.*.is_dev",
        ]
        .into_iter()
        .chain([".dependencies.*.major", ".downloads"]);
        let expected: Value = expected
            .map(|it| json!({"path": format!("${it}")}))
            .collect();
        assert_eq!(only(&paths, &["path"]), expected);
        daemon.assert_said_nothing_of(&traffic.map(|it| it.1)).await;
    }
}

#[tokio::test]
async fn a_retired_variant_alerts() {
    let site = Site::restore().await;
    let daemon = site.open().await;
    let old = site.calls("healthy", "get_customer");
    daemon.send(old[..10].to_vec()).await;
    let changes = daemon.breaking_changes("get_customer").await;
    assert_eq!(changes, json!([{"kind": "retyped", "path": "$.id"}]));
}

/// Only changed calls are sent, so nothing but the stored baseline can show that they are changed.
#[tokio::test]
async fn a_fresh_change_alerts_against_the_stored_baseline() {
    type Edit = fn(&mut Value);
    fn rewrite(field: &mut Value, change: fn(&str) -> String) {
        *field = change(field.as_str().unwrap()).into();
    }
    let cases: [(&str, &str, &str, Edit); 6] = [
        ("get_order", "removed", "$.total", |body| {
            body.as_object_mut().unwrap().remove("total");
        }),
        ("get_order", "respelled", "$.status", |body| {
            rewrite(&mut body["status"], str::to_uppercase);
        }),
        ("get_order", "reformatted", "$.placed_at", |body| {
            rewrite(&mut body["placed_at"], |at| at.replace('Z', ""));
        }),
        ("get_order", "rescaled", "$.total", |body| {
            body["total"] = json!(body["total"].as_f64().unwrap() * 1000.0);
        }),
        ("get_package", "retyped", "$.dependencies.*.major", |body| {
            for needed in body["dependencies"].as_object_mut().unwrap().values_mut() {
                needed["major"] = needed["major"].to_string().into();
            }
        }),
        ("track_parcel", "nulled", "$.days", |body| {
            body["days"] = Value::Null;
        }),
    ];
    for (tool, kind, path, edit) in cases {
        let site = Site::restore().await;
        let daemon = site.open().await;
        let mut calls = site.calls("healthy", tool);
        calls.iter_mut().for_each(|call| edit(&mut call["body"]));
        daemon.trickle(calls).await;
        let changes = daemon.breaking_changes(tool).await;
        assert_eq!(changes, json!([{"kind": kind, "path": path}]));
    }
}

#[tokio::test]
async fn open_incidents_last_while_broken_calls_come_and_end_on_healthy_ones() {
    let site = Site::restore().await;
    let open = [
        ("lookup_inventory", json!([{"kind": "moved", "path": "$"}])),
        (
            "get_price",
            json!([{"kind": "rescaled", "path": "$.price"}]),
        ),
    ];
    for hours in [0, 2, 30] {
        let daemon = site.open_after((1 + 60 * hours) * MINUTE).await;
        for (tool, changes) in &open {
            daemon.trickle(site.calls("changed", tool)).await;
            let (now, was) = (daemon.open_incident(tool).await, site.was_open(tool));
            for key in ["id", "severity", "first_seen"] {
                assert_eq!(now[key], was[key], "{tool}'s {key} after {hours} hours");
            }
            assert_eq!(daemon.breaking_changes(tool).await, *changes);
        }
        daemon.stop().await;
    }

    site.inventory_is("healthy");
    let daemon = site.open_after(31 * 60 * MINUTE).await;
    for (tool, _) in open {
        wait_until("the resolution", async || {
            daemon.trickle(site.calls("healthy", tool)).await;
            daemon.open_incident(tool).await.is_null()
        })
        .await;
        let id = site.was_open(tool)["id"].as_str().unwrap();
        let incident = daemon.get(&format!("/v1/incidents/{id}")).await;
        assert_eq!(
            list(&incident["events"]).last().unwrap()["event"],
            "resolved"
        );
    }
}

#[tokio::test]
async fn stored_incidents_and_decisions_can_still_be_decided() {
    let site = Site::restore().await;
    let daemon = site.open().await;
    daemon.post("/v1/tools/get_price/accept", &json!({})).await;
    for state in ["changed", "healthy"] {
        daemon.trickle(site.calls(state, "get_price")).await;
        assert_eq!(daemon.open_incident("get_price").await, Value::Null);
    }

    daemon
        .post("/v1/tools/track_parcel/retire", &json!({}))
        .await;
    daemon.trickle(site.calls("healthy", "track_parcel")).await;
    let changes = daemon.breaking_changes("track_parcel").await;
    assert_eq!(changes[0]["kind"], "renamed");
}
