//! The directory.

use std::sync::Arc;

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use earnest_directory::publish::Draft;
use earnest_directory::{Detail, Directory, Entry, MintKind, MintSearch, Xray};
use earnest_net::relay::Relays;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extract::{Body, Home, InPath, Params, SignedIn};
use super::{Answer, Routes, described};
use crate::App;
use crate::failure::Failure;

/// For a caller without the token.
const MOST_MINTS: usize = 1000;

pub fn reads() -> Routes {
    Routes::new()
        .api_route("/mints", get_with(list, described("list_mints", "Mints and federations, best first")))
        .api_route(
            "/mints/xray",
            get_with(xray, described("xray", "The directory's counters, relays, filters and paths")),
        )
        .api_route("/mints/{id}", get_with(show, described("show_mint", "A mint with its reviews, probes and listers")))
}

pub fn writes() -> Routes {
    let about = described("review_mint", "Publish a review under this home's key, in place of any earlier one");
    Routes::new().api_route("/mints/{id}/review", post_with(review, about))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Wanted {
    /// Part of the name or the URL.
    search: Option<String>,
    kind: Option<MintKind>,
    unit: Option<String>,
    /// Numbers with commas between them.
    nuts: Option<String>,
    /// The Bitcoin network.
    chain: Option<String>,
    /// Only those that can hold an escrow.
    escrow: bool,
    online: bool,
    /// Also those that have been offline for a week, and with no limit unless one is given.
    all: bool,
    /// By default 50. Without the token, 1000 at most.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Mints {
    mints: Vec<Entry>,
}

#[derive(Deserialize, JsonSchema)]
struct OfMint {
    /// A mint's URL, percent-encoded, or a federation's id or invite code.
    id: String,
}

impl App {
    /// Off the async threads, and for the viewer only if that tells a stranger nothing about the wallet's owner.
    async fn read<T: Send + 'static>(
        &self,
        signed_in: bool,
        read: impl FnOnce(&Directory, Option<nostr::PublicKey>) -> Result<T, earnest_directory::Error> + Send + 'static,
    ) -> Result<T, Failure> {
        let (directory, viewer) = (self.directory.clone(), self.viewer.filter(|_| signed_in || self.node.is_none()));
        let turn = self.directory_reads.clone().acquire_owned().await;
        let reading = tokio::task::spawn_blocking(move || {
            // The thread holds the turn, as it goes on when a caller hangs up.
            let _turn = turn;
            read(&directory, viewer)
        });
        Ok(reading.await.map_err(earnest_directory::Error::from)??)
    }
}

async fn list(
    State(app): State<Arc<App>>,
    SignedIn(signed_in): SignedIn,
    Params(wanted): Params<Wanted>,
) -> Answer<Mints> {
    let Wanted { search, kind, unit, nuts, chain, escrow, online, all, limit } = wanted;
    let nuts = nuts.iter().flat_map(|list| list.split([',', ' '])).filter(|nut| !nut.is_empty()).map(str::parse);
    let nuts =
        nuts.collect::<Result<_, _>>().map_err(|_| Failure::usage("`nuts` is a list of numbers, as in 7,9,14"))?;
    let limit = limit.unwrap_or(if all { usize::MAX } else { MintSearch::default().limit });
    let limit = if signed_in { limit } else { limit.min(MOST_MINTS) };
    let search = search.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    let query = MintSearch {
        viewer: None,
        search,
        kind,
        unit,
        nuts,
        network: chain,
        holds_escrow: escrow,
        online,
        with_dead: all,
        limit,
    };
    Ok(Json(Mints {
        mints: app.read(signed_in, move |directory, viewer| directory.list(&MintSearch { viewer, ..query })).await?,
    }))
}

async fn show(
    State(app): State<Arc<App>>,
    SignedIn(signed_in): SignedIn,
    InPath(OfMint { id }): InPath<OfMint>,
) -> Answer<Detail> {
    let detail = app.read(signed_in, move |directory, viewer| directory.detail(&id, viewer)).await?;
    detail.map(Json).ok_or_else(|| Failure::not_found("unknown_mint", "nobody has announced or reviewed this mint"))
}

async fn xray(State(app): State<Arc<App>>) -> Answer<Xray> {
    app.read(false, |directory, _| directory.xray()).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Review {
    /// From 1 to 5.
    rating: Option<u8>,
    #[serde(default)]
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Published {
    /// The event's.
    id: String,
    /// Those that took it.
    relays: Vec<url::Url>,
    problems: Vec<String>,
}

async fn review(
    State(app): State<Arc<App>>,
    Home(node): Home,
    InPath(OfMint { id }): InPath<OfMint>,
    Body(Review { rating, text }): Body<Review>,
) -> Answer<Published> {
    let (draft, keys) =
        (Draft::review(&id, rating, &text).map_err(Failure::usage)?, earnest_node::identity(node.wallet()));
    let relays = Relays::new(app.net.clone(), app.relays.clone()).logging_in_as(keys.clone());
    let published = app.directory.publish(draft, &keys, &relays).await?;
    let (relays, problems) = (published.taken_by(), published.problems());
    if relays.is_empty() {
        return Err(Failure::new(
            StatusCode::BAD_GATEWAY,
            "not_published",
            format!("no relay took it: {}", problems.join("; ")),
        ));
    }
    Ok(Json(Published { id: published.event.id.to_hex(), relays, problems }))
}
