//! The directory.

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use earnest_app::directory::{Detail, Xray};
use earnest_app::{MintFilter, Mints, Published};
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Body, CallersHome, InPath, Params};
use super::{Reply, Routes, described};

pub fn reads() -> Routes {
    let explaining = described("xray", "The directory's counters, relays, filters and paths");
    Routes::new()
        .api_route("/mints", get_with(list, described("list_mints", "Mints and federations, best first")))
        .api_route("/mints/xray", get_with(xray, explaining))
        .api_route("/mints/{id}", get_with(show, described("show_mint", "A mint with its reviews, probes and listers")))
}

pub fn writes() -> Routes {
    let about = described("review_mint", "Publish a review under this home's key, in place of any earlier one");
    Routes::new().api_route("/mints/{id}/review", post_with(review, about))
}

async fn list(home: CallersHome, Params(filter): Params<MintFilter>) -> Reply<Mints> {
    Ok(Json(home.mints(filter).await?))
}

#[derive(Deserialize, JsonSchema)]
struct OfMint {
    /// A mint's URL, percent-encoded, or a federation's id or invite code.
    id: String,
}

async fn show(home: CallersHome, path: InPath<OfMint>) -> Reply<Detail> {
    Ok(Json(home.mint(&path.id).await?))
}

async fn xray(home: CallersHome) -> Reply<Xray> {
    Ok(Json(home.xray().await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Review {
    /// From 1 to 5.
    rating: Option<u8>,
    /// Left out, the text of your earlier review is kept.
    text: Option<String>,
}

async fn review(home: CallersHome, path: InPath<OfMint>, review: Body<Review>) -> Reply<Published> {
    Ok(Json(home.review_mint(&path.id, review.rating, review.text.as_deref()).await?))
}
