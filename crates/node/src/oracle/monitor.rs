//! What an Oracle tells its operator: whether it is well, and Prometheus metrics.

use std::path::Path;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use earnest_protocol::oracle::Oracle;
use earnest_wallet::CurrencyUnit;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::ConstGauge};
use prometheus_client::registry::Registry;
use serde_json::json;

use super::OracleEngine;
use super::endpoint::http_error;
use crate::Result;
use crate::blob_server::HttpError;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// About what one bounty for a small page writes.
const LEAST_FREE_BYTES: u64 = 256 << 10;

pub struct Metrics {
    pub stages: Family<[(&'static str, &'static str); 1], Counter>,
    pub judgement_seconds: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { stages: Family::default(), judgement_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 10)) }
    }
}

pub fn routes(engine: OracleEngine) -> Router {
    Router::new().route("/health", get(health)).route("/metrics", get(metrics)).with_state(engine)
}

pub async fn health(State(engine): State<OracleEngine>) -> Response {
    let problem = problem(&engine).unwrap_or(Some("the database cannot be read"));
    let status = if problem.is_some() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    (status, Json(json!({ "ok": problem.is_none(), "problem": problem }))).into_response()
}

/// What keeps the Oracle from serving a new bounty, if anything does.
fn problem(engine: &OracleEngine) -> Result<Option<&'static str>> {
    let has_room = super::blobs::has_room_for_new_bounties(engine)?;
    Ok(if engine.node.store.is_failing_to_write() {
        Some("the database cannot be written")
    } else if is_disk_full(&engine.node.home) {
        Some("the disk is full")
    } else if engine.inboxes_down() == engine.node.transport.inboxes().len() {
        Some("no relay can be read")
    } else if engine.is_unheard() {
        Some("no relay takes its events")
    } else if engine.backlog.has_requests() {
        Some("it has no room for more requests")
    } else if !has_room {
        Some("it has no room for more evidence")
    } else {
        None
    })
}

/// An idle Oracle writes nothing, and would learn of this only by failing a bounty.
fn is_disk_full(home: &Path) -> bool {
    rustix::fs::statvfs(home).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES)
}

async fn metrics(State(engine): State<OracleEngine>) -> Result<Response, HttpError> {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry(&engine).map_err(http_error)?)
        .expect("a string takes any text");
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

fn registry(engine: &OracleEngine) -> Result<Registry> {
    let store = &engine.node.store;
    let Metrics { stages, judgement_seconds } = &engine.role.metrics;
    let mut registry = Registry::with_prefix("earnest_oracle");
    registry.register("stages", "Bounties that have reached a stage since the start", stages.clone());
    registry.register("judgement_seconds", "From a result to its verdict or referral", judgement_seconds.clone());
    let balances = engine.node.wallet.balances()?.into_iter().filter(|balance| balance.unit == CurrencyUnit::Sat);
    let gauges = [
        ("unfunded_queries", "Requests that are answered and not selected", store.count_unfunded::<Oracle>()? as u64),
        ("funded_queries", "Accepted bounties whose secrets are still kept", store.count_funded::<Oracle>()? as u64),
        ("blob_bytes", "Evidence that is kept", store.blob_bytes_besides::<Oracle>(None)?),
        ("relays_down", "Own relays that cannot be read", engine.inboxes_down() as u64),
        ("spendable_sats", "The wallet's balance", balances.map(|balance| balance.spendable.to_u64()).sum()),
    ];
    for (name, help, value) in gauges {
        registry.register(name, help, ConstGauge::new(value));
    }
    Ok(registry)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_with_no_free_block_is_full() {
        assert!(is_disk_full(Path::new("/proc")) && !is_disk_full(&std::env::temp_dir()));
    }
}
