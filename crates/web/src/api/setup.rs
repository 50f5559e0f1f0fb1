//! Making a home's wallet, and finding its money again.

use aide::axum::routing::post_with;
use axum::Json;
use earnest_app::{Event, NewWallet, Recovery};
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Body, CallersHome};
use super::fields::{MINTS, WORDS, among};
use super::{Reply, Routes, described};
use crate::AppState;

pub fn routes() -> Routes {
    let creating = described("create_wallet", "Make the home's wallet, with new or given words. It never replaces one");
    let restoring = described("restore", "Find the words' money and open bounties at these mints, and trust them");
    Routes::new()
        .api_route("/wallet/create", post_with(create, creating))
        .api_route("/wallet/restore", post_with(restore, restoring))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WalletWords {
    /// The recovery words of an earlier wallet. Without them, new ones are made.
    words: Option<String>,
}

async fn create(app: AppState, home: CallersHome, given: Body<WalletWords>) -> Reply<NewWallet> {
    let made = home.create_wallet(given.words.as_deref()).map_err(among(&[WORDS]))?;
    // The words have to reach the user whatever else is wrong, and the next call tries this again.
    app.open_wallet().ok();
    Ok(Json(made))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MintsToSearch {
    /// The mints, by default all that are trusted.
    #[serde(default)]
    mints: Vec<String>,
}

async fn restore(app: AppState, home: CallersHome, named: Body<MintsToSearch>) -> Reply<Recovery> {
    let found = home.restore(&named.mints, |_, _| {}).await;
    app.hub.tell(Event::Wallet);
    Ok(Json(found.map_err(among(&[MINTS]))?))
}
