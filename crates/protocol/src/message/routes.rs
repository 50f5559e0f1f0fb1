//! Where the events that follow a selection go.
//!
//! Relays take few events from one client, and all parties to a witnessed page reach its Oracles' endpoints anyway. So
//! that page's events go through the mailboxes there, and to relays only if those fail or the public needs them.

use nostr::PublicKey;
use url::Url;

use super::{Request, Selection, Visibility};
use crate::Route;
use crate::outbox::distinct;

impl Selection {
    /// The Oracles' endpoints, each of which is also a mailbox.
    pub fn endpoints(&self) -> Vec<Url> {
        self.commitments.iter().filter_map(|commitment| commitment.endpoint.clone()).collect()
    }

    pub fn endpoint_of(&self, oracle: PublicKey) -> Option<&Url> {
        self.commitment(oracle)?.endpoint.as_ref()
    }

    /// The Oracles' inboxes, then the request's relays.
    pub fn relays(&self, request: &Request) -> Vec<Url> {
        distinct(self.commitments.iter().flat_map(|commitment| &commitment.relays).chain(&request.relays))
    }

    /// The relays of the request and of these Oracles, and their mailboxes for when relays fail.
    pub fn all_ways_to(&self, oracles: &[PublicKey], request: &Request) -> Vec<Url> {
        let commitments = oracles.iter().filter_map(|oracle| self.commitment(*oracle));
        distinct(commitments.flat_map(|one| one.relays.iter().chain(&one.endpoint)).chain(&request.relays))
    }

    /// Where these Oracles serve approved blobs.
    pub fn blob_servers(&self, oracles: &[PublicKey]) -> Vec<Url> {
        let commitments = oracles.iter().filter_map(|oracle| self.commitment(*oracle));
        distinct(commitments.flat_map(|one| one.endpoint.iter().chain(&one.blossom_servers)))
    }

    /// The route of the selection itself. In a `public` bounty, strangers read that too.
    pub fn own_route(&self, request: &Request) -> Route {
        match request.terms.visibility {
            Visibility::Public => Route::from(&self.relays(request)),
            Visibility::RequesterOnly => self.route_to_parties(request),
        }
    }

    /// The route of an event for all hired Oracles and for the Worker, which may not know yet that it is hired.
    pub(crate) fn route_to_parties(&self, request: &Request) -> Route {
        let mut route = self.route_to_all(request);
        if !route.mailboxes.iter().any(|mailbox| self.quote.mailboxes.contains(mailbox)) {
            route.mailboxes.clear();
        }
        route
    }

    /// The route of an event for all hired Oracles.
    pub(crate) fn route_to_all(&self, request: &Request) -> Route {
        Route { mailboxes: self.mailboxes_of(self.oracles(), request), relays: self.relays(request) }
    }

    /// The route of an event for one Oracle.
    pub(crate) fn route_to(&self, oracle: PublicKey, request: &Request) -> Route {
        Route { mailboxes: self.mailboxes_of([oracle], request), relays: self.all_ways_to(&[oracle], request) }
    }

    /// The route of an Oracle's event that only the parties need.
    pub(crate) fn route_from(&self, oracle: PublicKey, request: &Request) -> Route {
        Route { mailboxes: self.mailboxes_of([oracle], request), relays: request.relays.clone() }
    }

    /// The route of an Oracle's verdict or result. In a `public` bounty, strangers and the other Oracles read those too.
    pub(crate) fn route_of_record(&self, oracle: PublicKey, request: &Request) -> Route {
        match request.terms.visibility {
            Visibility::Public if self.commitments.len() > 1 => Route::from(&self.relays(request)),
            Visibility::Public => Route::from(&request.relays),
            Visibility::RequesterOnly => self.route_from(oracle, request),
        }
    }

    /// The mailboxes of these Oracles, or none if the bounty cannot rely on them.
    fn mailboxes_of(&self, oracles: impl IntoIterator<Item = PublicKey>, request: &Request) -> Vec<Url> {
        if !request.terms.uses_witness_notary() {
            return Vec::new();
        }
        let endpoints: Option<_> = oracles.into_iter().map(|oracle| self.endpoint_of(oracle).cloned()).collect();
        endpoints.unwrap_or_default()
    }
}
