//! Carrying a payment to where someone's request wants it. Those addresses are a stranger's, and held to the policy.

use std::time::Duration;

use cashu::{Transport as NamedTransport, TransportType};
use earnest_net::relay::{Relays, Transport};
use earnest_net::{Address, Limits, Request, printable};
use futures_util::future::join_all;
use itertools::Itertools;
use nostr::nips::nip19::Nip19Profile;
use nostr::{EventBuilder, Filter, FromBech32, Keys, Kind, PublicKey, ToBech32};
use serde_json::Value;
use url::Url;

use crate::{Error, ErrorCode, Home, Result, input};

const MOST_TRANSPORTS: usize = 4;
const MOST_RELAYS: usize = 8;
/// A payee may swap the token before it answers.
const POST_LIMITS: Limits = Limits { time: Duration::from_secs(60), bytes: 64 << 10 };

/// One way to reach a payee.
pub(super) enum Route {
    Post(Url),
    Nostr { key: PublicKey, relays: Vec<Url> },
}

/// Why a route did not deliver.
enum Miss {
    /// The payee has said no, so another route would only hand it the same token unasked.
    Refused(String),
    Unreached(String),
}

impl Route {
    /// The payee, for people.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Post(url) => printable(&url.origin().ascii_serialization(), 100),
            Self::Nostr { key, .. } => key.to_bech32().unwrap_or_else(|never| match never {}),
        }
    }
}

/// A transport's payee in a form that does not depend on how the request is written, or on its relays.
pub(super) fn payee_of(transport: &NamedTransport) -> String {
    profile_of(&transport.target).map_or_else(|| transport.target.clone(), |profile| profile.public_key.to_hex())
}

fn profile_of(target: &str) -> Option<Nip19Profile> {
    let target = target.trim_start_matches("nostr:");
    let profile = Nip19Profile::from_bech32(target).ok().filter(|profile| profile.public_key.xonly().is_ok());
    profile.or_else(|| Some(Nip19Profile::new(input::key(target).ok()?, [])))
}

impl Home {
    /// The request's transports that may be used, in its order. It fails if there are some and none may.
    pub(super) async fn delivery_routes(&self, transports: &[NamedTransport]) -> Result<Vec<Route>> {
        let mut routes = Vec::new();
        let mut obstacles = Vec::new();
        for transport in transports.iter().take(MOST_TRANSPORTS) {
            let route = match transport._type {
                TransportType::HttpPost => self.post_route(&transport.target),
                TransportType::Nostr => self.nostr_route(transport).await,
            };
            match route {
                Ok(route) => routes.push(route),
                Err(obstacle) => obstacles.push(obstacle),
            }
        }
        if routes.is_empty() && !obstacles.is_empty() {
            let message = format!("the payment request cannot be paid: {}", obstacles.join("; "));
            return Err(Error::new(ErrorCode::BadPaymentRequest, message));
        }
        Ok(routes)
    }

    fn post_route(&self, target: &str) -> Result<Route, String> {
        let url = Url::parse(target).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("its address is not an https:// URL")?;
        self.check_dialable(&Address::learnt(url.clone()))?;
        Ok(Route::Post(url))
    }

    async fn nostr_route(&self, transport: &NamedTransport) -> Result<Route, String> {
        let nip_tags = transport.tags.iter().filter(|tag| tag.first().is_some_and(|name| name == "n"));
        let nips: Vec<_> = nip_tags.flat_map(|tag| &tag[1..]).collect();
        if !nips.is_empty() && !nips.iter().any(|nip| *nip == "17") {
            return Err("it takes no NIP-17 message".into());
        }
        let profile = profile_of(&transport.target).ok_or("its Nostr key cannot be read")?;
        let mut named: Vec<Url> = profile.relays.iter().filter_map(|relay| relay.as_str().parse().ok()).collect();
        if named.is_empty() {
            named = self.announced_relays(profile.public_key).await;
        }
        let mut obstacle = "it names no relay, and its key has announced none".to_owned();
        let mut relays = Vec::new();
        for relay in named.into_iter().unique() {
            match self.check_dialable(&Address::among(&relay, &self.config().node.relays)) {
                Ok(()) => relays.push(relay),
                Err(why) => obstacle = why,
            }
        }
        relays.truncate(MOST_RELAYS);
        if relays.is_empty() { Err(obstacle) } else { Ok(Route::Nostr { key: profile.public_key, relays }) }
    }

    fn check_dialable(&self, address: &Address) -> Result<(), String> {
        let checked = self.net().map_err(|error| error.message)?.check(address);
        checked.map_err(|why| earnest_net::NetError::new(&address.url, why).to_string())
    }

    /// The relays on which a key reads its messages, by its newest list (kind 10050) on our own relays.
    async fn announced_relays(&self, key: PublicKey) -> Vec<Url> {
        let (Ok(transport), Ok(own_relays)) = (self.transport(), self.nostr_relays()) else { return Vec::new() };
        let filter = Filter::new().kind(Kind::InboxRelays).author(key);
        let newest = earnest_node::fetch_newest(&transport, &own_relays, filter).await.unwrap_or_default();
        let relays = newest.iter().flat_map(nostr::nips::nip17::extract_relay_list);
        relays.filter_map(|relay| relay.as_str().parse().ok()).collect()
    }

    /// Tries the routes in turn, until one has taken the payload.
    pub(super) async fn deliver_payload(&self, routes: &[Route], payload: Value) -> Result<(), String> {
        let mut causes = Vec::new();
        for route in routes {
            let outcome = match route {
                Route::Post(url) => self.post_payload(url, &payload).await,
                Route::Nostr { key, relays } => {
                    self.send_payload_by_nostr(*key, relays, &payload).await.map_err(Miss::Unreached)
                }
            };
            match outcome {
                Ok(()) => return Ok(()),
                Err(Miss::Refused(cause)) => return Err(cause),
                Err(Miss::Unreached(cause)) => causes.push(cause),
            }
        }
        // With no route, the caller hands the token over itself.
        if causes.is_empty() { Ok(()) } else { Err(causes.join("; ")) }
    }

    async fn post_payload(&self, url: &Url, payload: &Value) -> Result<(), Miss> {
        let net = self.net().map_err(|error| Miss::Unreached(error.message))?;
        let response = net.send(Request::post_json(Address::learnt(url.clone()), payload), POST_LIMITS).await;
        let response = response.map_err(|error| Miss::Unreached(error.to_string()))?;
        if response.is_success() {
            return Ok(());
        }
        let mut cause = format!("the payee answered with status {}", response.status);
        // Only an error code is quoted. Any other part of the answer could repeat the token.
        if let Ok(answer) = serde_json::from_slice::<Value>(&response.body)
            && let Some(code) = answer["error"]["code"].as_str()
        {
            cause += &format!(" ({})", printable(code, 30));
        }
        Err(if (400..500).contains(&response.status) { Miss::Refused(cause) } else { Miss::Unreached(cause) })
    }

    /// Sends a NIP-17 message from a key made for the occasion, so that the payee does not learn the home's.
    async fn send_payload_by_nostr(&self, payee: PublicKey, relays: &[Url], payload: &Value) -> Result<(), String> {
        let message = EventBuilder::private_msg(&Keys::generate(), payee, payload.to_string(), []).await;
        let message = message.map_err(|_| "it is too large for a Nostr message")?;
        let transport = Relays::new(self.net().map_err(|error| error.message)?, self.config().node.relays.clone());
        let outcomes = join_all(relays.iter().map(|relay| transport.publish(relay, &message))).await;
        if outcomes.iter().any(Result::is_ok) {
            return Ok(());
        }
        Err(outcomes.into_iter().filter_map(Result::err).join("; "))
    }
}
