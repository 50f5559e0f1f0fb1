//! Running a home as a Worker or an Oracle.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use earnest_node::{Node, OracleOptions, Service, Update, WorkerOptions};
use earnest_protocol::oracle::OracleStatus;
use earnest_protocol::worker::WorkerStatus;
use nostr::PublicKey;
use serde::Serialize;

use crate::trusted_oracles::none_is_trusted;
use crate::{Error, Factor, Home, NotaryKey, Place, PlaceCoverage, Result};

const LAST_SWAP_TIME: Duration = Duration::from_secs(5);

/// A running Worker or Oracle. Dropping it stops the role wherever it is, which is as safe as a crash.
pub struct Daemon<Status> {
    node: Node,
    service: Service<Status>,
    is_a_listed_worker: bool,
}

/// How a running Oracle is reached, and what it judges.
#[derive(Debug, Serialize)]
pub struct OracleDetails {
    /// The key that Requesters and Workers name it by.
    pub pubkey: PublicKey,
    /// The public address of its HTTP endpoint.
    pub endpoint: String,
    /// The local address of that endpoint.
    pub listen: SocketAddr,
    /// The local address of its metrics.
    pub metrics_listen: Option<SocketAddr>,
    /// The key of its witness notary.
    pub notary_key: NotaryKey,
    /// What it can judge. It refuses a request that needs anything else.
    pub factors: Vec<Factor>,
    /// Which parts of a Worker's place it can tell.
    pub places: PlaceCoverage,
    /// Why it can tell none.
    pub places_problem: Option<String>,
    /// Whom the licence of its databases asks to be named, if those are the home's own.
    pub places_credit: Option<String>,
}

impl<Status> Daemon<Status> {
    /// Waits for the next change of any bounty's status. Changes queue up until they are read.
    pub async fn next(&mut self) -> Option<Update<Status>> {
        self.service.next().await
    }

    /// Stops the role, withdraws a Worker's listing, and swaps the fees that wait for others, which would be refundable
    /// by its next start.
    pub async fn stop(self) -> Result<()> {
        drop(self.service);
        if self.is_a_listed_worker
            && let Err(error) = self.node.withdraw_listing().await
        {
            tracing::warn!("the listing is left to expire: {error}");
        }
        if let Ok(swapped) = tokio::time::timeout(LAST_SWAP_TIME, self.node.wallet().recover()).await {
            swapped?;
        }
        Ok(())
    }
}

impl Daemon<WorkerStatus> {
    /// Where each Oracle has last said that this Worker is, for those that know.
    pub fn places(&self) -> BTreeMap<PublicKey, Place> {
        self.node.own_places()
    }
}

impl Home {
    /// Earns sats by proving pages for others, and carries on with whatever an earlier run left open. If the
    /// policy names no Oracle, it takes those that the home trusts at this moment.
    pub async fn work(&self, options: WorkerOptions) -> Result<Daemon<WorkerStatus>> {
        self.start_worker(None, options).await
    }

    /// Like [`Self::work`], but dials sites and Oracles from this address of the machine.
    pub async fn work_from(&self, address: IpAddr, options: WorkerOptions) -> Result<Daemon<WorkerStatus>> {
        self.start_worker(Some(address), options).await
    }

    async fn start_worker(&self, address: Option<IpAddr>, mut options: WorkerOptions) -> Result<Daemon<WorkerStatus>> {
        options.policy.oracles = self.usual_oracles(&options.policy.oracles)?;
        if options.policy.oracles.is_empty() {
            return Err(none_is_trusted());
        }
        let mut node = self.node_with_relays()?.clone().logging_in_as_itself();
        if let Some(address) = address {
            node = node.binding(address).map_err(|error| Error::usage(format!("--bind cannot be obeyed: {error}")))?;
        }
        Ok(Daemon { is_a_listed_worker: options.is_listed, service: node.start_worker(options).await?, node })
    }

    /// Witnesses and judges other people's bounties, and carries on with whatever an earlier run left open. If
    /// the options hold no database of places, it takes those that [`Self::fetch_places`] has saved.
    pub async fn oracle(&self, mut options: OracleOptions) -> Result<(Daemon<OracleStatus>, OracleDetails)> {
        if options.min_bid.zip(options.max_bid).is_some_and(|(least, most)| least > most) {
            return Err(Error::usage("--min-bid is above --max-bid"));
        }
        let has_own_places = !options.places.is_empty();
        let mut places_credit = None;
        if !has_own_places {
            options.places = self.fetched_places()?;
            places_credit = self.credit_for_fetched_places();
        }
        // An Oracle's endpoint is a mailbox, so it needs no relay.
        let node = if self.config().node.relays.is_empty() { self.node()? } else { self.node_with_relays()? };
        let node = node.clone().logging_in_as_itself();
        let oracle = node.start_oracle(options).await?;
        if let Err(why) = oracle.places
            && has_own_places
        {
            return Err(Error::usage(format!("--places is of no use to this Oracle: {why}")));
        }
        let details = OracleDetails {
            pubkey: node.public_key(),
            endpoint: oracle.endpoint.as_str().trim_end_matches('/').to_owned(),
            listen: oracle.listening_on,
            metrics_listen: oracle.metrics_on,
            notary_key: oracle.notary_key,
            factors: oracle.factors,
            places: oracle.places.unwrap_or_default(),
            places_problem: oracle.places.err().map(|why| why.to_string()),
            places_credit,
        };
        Ok((Daemon { node, service: oracle.service, is_a_listed_worker: false }, details))
    }
}
