//! The directory's inner workings, read from its store and from the constants and filters that it runs on.

use nostr::{Filter, Kind};
use serde::Serialize;

use crate::counters::Tally;
use crate::parse::{CASHU, FEDIMINT, MAX_CONTENT, MAX_URLS, REVIEW};
use crate::ranking::{FAILURES_TO_SINK, PRIOR, PRIOR_WEIGHT};
use crate::store::{BINDING_LIFETIME, CHECK_EVERY, SIGNER_ALLOWANCE, back_off};
use crate::sync::filters;
use crate::{Counters, Directory, Error, RelayState, fetcher};

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Xray {
    /// The counts since the directory was made.
    pub counters: Counters,
    pub relays: Vec<RelayState>,
    /// The filters that every pass sends, then the forms of those about authors, shown for the event stored last.
    #[schemars(with = "Vec<serde_json::Value>")]
    pub filters: Vec<Filter>,
    pub paths: Vec<Path>,
}

/// The way that events of one kind take.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Path {
    pub kind: u16,
    pub name: &'static str,
    pub steps: Vec<String>,
}

impl Directory {
    pub fn xray(&self) -> Result<Xray, Error> {
        let (relays, latest) = self.store.read(|db| Ok((db.relay_states()?, db.latest(1)?)))?;
        let filters = filters::mint_events().into_iter().chain(filters::about(&latest)).collect();
        Ok(Xray { counters: self.counters_since(&Tally::new())?, relays, filters, paths: paths() })
    }
}

fn paths() -> Vec<Path> {
    let sizes = format!("at most {MAX_URLS} `u` tags and {} KiB of content", MAX_CONTENT >> 10);
    let cache = format!("cache: the newest of each address, with a good signature; {SIGNER_ALLOWANCE} for each signer");
    let layer_b = format!(
        "Layer B: /v1/info within {} s, every {} min, after failures in {} s to {} min; a verdict lasts {} h",
        fetcher::LIMITS.time.as_secs(),
        CHECK_EVERY / 60,
        back_off(1),
        back_off(u32::MAX) / 60,
        BINDING_LIFETIME / 3600
    );
    let ranking = format!(
        "ranking: one opinion for each author; prior {PRIOR} with weight {PRIOR_WEIGHT}; {FAILURES_TO_SINK} failures sink a mint"
    );
    let authors = format!("fetched for the authors of the last {} events", filters::AUTHORS_THAT_MATTER);
    let path = |kind: Kind, name, steps: &[&str]| Path {
        kind: kind.as_u16(),
        name,
        steps: steps.iter().map(ToString::to_string).collect(),
    };
    let cashu = format!("Layer A: a usable URL; {sizes}");
    let fedimint = format!("Layer A: an invite whose id is `d`; {sizes}");
    let review = format!("Layer A: about a mint; {sizes}");
    let join = "join: by `u`, else by a `d` that only one mint has";
    let deletion = ["Layer A: may be of the kinds above", "cache: hides its own author's events, in either order"];
    let write_relays = "cache: the write relays, where the viewer's circle is looked for";
    let follow_list = ["fetched for the viewer and those whom it follows", "ranking: the personal order"];
    vec![
        path(CASHU.into(), "Cashu announcement", &[&cashu, &cache, &layer_b]),
        path(FEDIMINT.into(), "Fedimint announcement", &[&fedimint, &cache]),
        path(REVIEW.into(), "review", &[&review, &cache, join, &ranking]),
        path(Kind::EventDeletion, "deletion", &deletion),
        path(Kind::Metadata, "profile", &[&authors, "cache: the name, if the JSON has one"]),
        path(Kind::RelayList, "relay list", &[&authors, write_relays]),
        path(Kind::ContactList, "follow list", &follow_list),
    ]
}
