//! What an Oracle tells its operator: whether it is well, and Prometheus metrics.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use earnest_protocol::oracle::Oracle;
use earnest_wallet::CurrencyUnit;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde_json::json;

use super::OracleEngine;
use super::endpoint::refusal_for;
use crate::Error;
use crate::blob_server::Refusal;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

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
    let (status, problem) = match engine.node.store.last_change() {
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, Some("the database cannot be read")),
        Ok(_) if engine.inboxes_down() == engine.node.transport.inboxes().len() => {
            (StatusCode::SERVICE_UNAVAILABLE, Some("no relay can be read"))
        }
        Ok(_) => (StatusCode::OK, None),
    };
    (status, Json(json!({ "ok": problem.is_none(), "problem": problem }))).into_response()
}

async fn metrics(State(engine): State<OracleEngine>) -> Result<Response, Refusal> {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry(&engine).map_err(refusal_for)?)
        .expect("a string takes any text");
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

fn registry(engine: &OracleEngine) -> Result<Registry, Error> {
    let (store, metrics, mut registry) =
        (&engine.node.store, &engine.role.metrics, Registry::with_prefix("earnest_oracle"));
    registry.register("stages", "Queries that have reached a stage since the start", metrics.stages.clone());
    registry.register(
        "judgement_seconds",
        "From a result to its verdict or referral",
        metrics.judgement_seconds.clone(),
    );
    let balances = engine.node.wallet.balances()?.into_iter().filter(|balance| balance.unit == CurrencyUnit::Sat);
    let gauges = [
        ("unfunded_queries", "Requests that are answered and not selected", store.count_unfunded::<Oracle>()? as u64),
        ("funded_queries", "Accepted queries whose secrets are still kept", store.count_funded::<Oracle>()? as u64),
        ("blob_bytes", "Evidence that is kept", store.blob_bytes_besides::<Oracle>(None)?),
        ("relays_down", "Own relays that cannot be read", engine.inboxes_down() as u64),
        ("spendable_sats", "The wallet's balance", balances.map(|balance| balance.spendable.to_u64()).sum()),
    ];
    for (name, help, value) in gauges {
        registry.register(name, help, ConstGauge::new(value));
    }
    Ok(registry)
}
