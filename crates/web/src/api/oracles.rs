//! Finding Oracles, and choosing those that the home trusts.

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use earnest_app::{Oracles, TrustedOracles, input};
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Body, CallersHome};
use super::{Reply, Routes, described};

pub fn routes() -> Routes {
    let listing = described("list_oracles", "The Oracles that announce themselves, and those that are trusted");
    let trusting = described("trust_oracles", "Rely on these Oracles whenever a call names none");
    let untrusting = described("untrust_oracles", "Take these Oracles off the home's list");
    Routes::new()
        .api_route("/oracles", get_with(list, listing))
        .api_route("/oracles/trust", post_with(trust, trusting))
        .api_route("/oracles/untrust", post_with(untrust, untrusting))
}

async fn list(home: CallersHome) -> Reply<Oracles> {
    Ok(Json(home.oracles().await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NamedOracles {
    /// Their keys, as hex or npub.
    oracles: Vec<String>,
}

async fn trust(home: CallersHome, named: Body<NamedOracles>) -> Reply<TrustedOracles> {
    Ok(Json(home.trust_oracles(&input::keys(&named.oracles)?).await?))
}

async fn untrust(home: CallersHome, named: Body<NamedOracles>) -> Reply<TrustedOracles> {
    Ok(Json(home.untrust_oracles(&input::keys(&named.oracles)?).await?))
}
