//! Runs never overlap, never wait for another probe, and follow edits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use shapewatch::drift::{Contract, ToolKey};
use shapewatch::incident::ProbeOutcome;
use shapewatch::probe::{Earlier, Host, Probe, ProbeRun, Scheduler};

use super::{api, load, try_load};
use crate::support::{serve, wait_until};

#[derive(Default)]
struct Log(Mutex<Vec<ProbeRun>>);

impl Host for Log {
    async fn baseline(&self, _: &ToolKey) -> Option<Contract> {
        None
    }

    async fn finished(&self, _: Arc<Probe>, run: ProbeRun) {
        self.0.lock().push(run);
    }
}

impl Log {
    async fn runs(&self, count: usize) -> Vec<ProbeRun> {
        wait_until("runs", async || self.0.lock().len() >= count).await;
        self.0.lock().clone()
    }
}

#[tokio::test]
async fn a_hung_probe_is_not_run_again_and_delays_no_other() {
    static HUNG: AtomicUsize = AtomicUsize::new(0);
    let hang = async || {
        HUNG.fetch_add(1, SeqCst);
        tokio::time::sleep(Duration::from_secs(3600)).await;
    };
    let router = axum::Router::new().route("/hang", axum::routing::get(hang));
    let url = serve(router.fallback(async || "fine")).await;
    let yaml = "- {name: a, tool: t, every: 100ms, timeout: 1h, http: {url: ${URL}/hang}}\n\
                - {name: b, tool: t, every: 100ms, http: {url: ${URL}}}";
    let log = Arc::new(Log::default());
    let mut scheduler = Scheduler::new(log.clone());
    scheduler.replace(&try_load(yaml, &url).unwrap(), |_| None);
    wait_until("the first call", async || HUNG.load(SeqCst) > 0).await;
    scheduler.confirm(&ToolKey::new("t", "production"));
    assert!(log.runs(5).await.iter().all(|run| run.status.name == "b"));
    assert_eq!(HUNG.load(SeqCst), 1);
}

#[tokio::test]
async fn a_probe_runs_at_its_start_when_edited_and_ten_times_to_confirm() {
    let api = api(json!({})).await;
    let probe = |rest: &str| {
        [load(
            &format!("every: 1d\nhttp: {{url: ${{URL}}}}\n{rest}"),
            &api.url,
        )]
    };
    let log = Arc::new(Log::default());
    let mut scheduler = Scheduler::new(log.clone());
    scheduler.replace(&probe(""), |_| None);
    log.runs(1).await;
    scheduler.replace(&probe("samples: 2"), |_| None);
    log.runs(2).await;
    scheduler.confirm(&ToolKey::new("t", "production"));
    log.runs(3).await;
    scheduler.replace(&probe("expect: {status: 404}"), |_| None);
    log.runs(4).await;
    // After a failure, it takes ten calls to pass.
    scheduler.replace(&probe(""), |_| None);
    let samples: Vec<_> = log.runs(5).await.iter().map(|run| run.samples).collect();
    assert_eq!(samples, [1, 2, 10, 1, 10]);
}

#[tokio::test]
async fn a_probe_that_is_taken_over_waits_for_its_next_tick() {
    let api = api(json!({})).await;
    let yaml = ["done", "overdue"]
        .map(|name| format!("- {{name: {name}, tool: t, every: 1h, http: {{url: ${{URL}}}}}}\n"));
    let log = Arc::new(Log::default());
    let mut scheduler = Scheduler::new(log.clone());
    scheduler.replace(&try_load(&yaml.concat(), &api.url).unwrap(), |probe| {
        let minutes = if probe.name == "done" { 30 } else { 90 };
        let at = Some(shapewatch::wire::clock::now() - Duration::from_mins(minutes));
        Some(Earlier {
            outcome: ProbeOutcome::Failed,
            at,
        })
    });
    let runs = log.runs(1).await;
    let runs: Vec<_> = runs
        .iter()
        .map(|run| (&*run.status.name, run.samples))
        .collect();
    assert_eq!(runs, [("overdue", 10)]);
}
