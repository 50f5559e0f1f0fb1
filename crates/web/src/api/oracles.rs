//! Finding Oracles, and choosing those that the home trusts.

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use earnest_app::{Oracles, PublicKey, TrustedOracles, input};
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Body, CallersHome};
use super::{Reply, Routes, described};
use crate::AppState;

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

impl NamedOracles {
    fn keys(&self) -> earnest_app::Result<Vec<PublicKey>> {
        input::keys(&self.oracles).map_err(|error| error.in_field("oracles"))
    }
}

async fn trust(app: AppState, home: CallersHome, named: Body<NamedOracles>) -> Reply<TrustedOracles> {
    Ok(on_this_server(home.trust_oracles(&named.keys()?).await?, &app))
}

async fn untrust(app: AppState, home: CallersHome, named: Body<NamedOracles>) -> Reply<TrustedOracles> {
    Ok(on_this_server(home.untrust_oracles(&named.keys()?).await?, &app))
}

/// A server that was started with Oracles uses those in place of the list.
fn on_this_server(mut list: TrustedOracles, app: &AppState) -> Json<TrustedOracles> {
    list.overridden |= !app.oracles.is_empty();
    Json(list)
}
