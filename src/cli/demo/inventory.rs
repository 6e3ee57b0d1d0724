//! The demo's provider: an inventory API that is about to change its replies without a word.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::shape::time::{SECOND, Timestamp};
use crate::wire::clock;

#[derive(Default)]
pub(crate) struct Inventory {
    is_rolling_out: AtomicBool,
    wrapped_last: AtomicBool,
}

impl Inventory {
    /// Serves `GET /items/{sku}` on a free loopback port. Returns its URL.
    pub(crate) async fn serve(self: &Arc<Self>) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let router = Router::new()
            .route("/items/{sku}", get(item))
            .with_state(self.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(url)
    }

    /// From now on every other reply comes from the new version.
    pub(crate) fn roll_out(&self) {
        self.is_rolling_out.store(true, Ordering::Relaxed);
    }

    fn wraps_next(&self) -> bool {
        self.is_rolling_out.load(Ordering::Relaxed)
            && !self.wrapped_last.fetch_not(Ordering::Relaxed)
    }
}

async fn item(State(inventory): State<Arc<Inventory>>, Path(sku): Path<String>) -> Json<Value> {
    let mut rng = Rng::new();
    tokio::time::sleep(latency(&mut rng)).await;
    let record = record(&sku, clock::now(), &mut rng);
    Json(if inventory.wraps_next() {
        json!({"data": record, "warnings": []})
    } else {
        record
    })
}

pub(crate) fn sku(rng: &mut Rng) -> String {
    format!("{}-{}", rng.char('A'..='F'), rng.u32(100..999))
}

pub(crate) fn latency(rng: &mut Rng) -> Duration {
    Duration::from_millis(rng.u64(200..276))
}

pub(crate) fn record(sku: &str, now: Timestamp, rng: &mut Rng) -> Value {
    let quantity = rng.u32(..400).saturating_sub(80);
    json!({
        "sku": sku,
        "available": quantity > 0,
        "quantity": quantity,
        "warehouse": rng.choice(["DEN-2", "ATL-1", "SEA-4"]),
        "updated_at": now.floor(SECOND) - rng.u32(..3600) * SECOND,
    })
}
