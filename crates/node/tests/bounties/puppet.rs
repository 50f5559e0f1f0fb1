//! A Worker that quotes, and then does only what its test has it do. Left alone, it is one that has died.

use std::time::Duration;

use anyhow::{Context, Result};
use earnest_net::blossom::BlobHash;
use earnest_net::relay::{Relays, Transport};
use earnest_net::{Address, Fault, Net, WebSocket, auth};
use earnest_protocol::requester::{Requester, Vote};
use earnest_protocol::worker::{Policy, Worker};
use earnest_protocol::{BountyId, Env, Inbound, Party};
use earnest_sandbox::Running;
use futures_util::{SinkExt, StreamExt};
use nostr::{Keys, Timestamp};
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::Message;
use url::Url;

use crate::cast::*;

pub struct Puppet {
    pub keys: Keys,
    id: BountyId,
    net: Net,
}

/// A session whose Worker shows signs of life, and never gets through to the site.
pub struct IdleSession {
    pub from_the_notary: mpsc::UnboundedReceiver<Message>,
    _pinging: Running,
}

impl Cast {
    pub fn state_of(&self, id: BountyId) -> Requester {
        self.requester.store().load::<Requester>(id).unwrap().unwrap().machine
    }

    /// A new Worker quotes the whole bid for one of the Requester's pages.
    pub async fn puppet_quotes(&self, id: BountyId) -> Result<Puppet> {
        self.puppet_reading(id, None).await
    }

    /// As [`Self::puppet_quotes`], with a quote that may say that it reads the Oracle's mailbox.
    pub async fn puppet_reading(&self, id: BountyId, mailbox: Option<&Url>) -> Result<Puppet> {
        let request = self.state_of(id).request().clone();
        let policy = Policy {
            mints: vec![self.sandbox.mint_url.clone()],
            has_prover: true,
            mailboxes: Vec::from_iter(mailbox.map(|mailbox| (self.oracle.public_key(), mailbox.clone()))),
            ..Policy::trusting(request.terms.oracle_ids.clone())
        };
        let keys = Keys::generate();
        let env = &mut Env {
            now: Timestamp::now(),
            timing: self.worker.settings().timing,
            identity: &keys,
            keyring: &Default::default(),
            records: &Default::default(),
            rng: &mut rand::SeedableRng::from_entropy(),
        };
        let state = Worker::open(&Inbound::new(request.event.clone())?, &policy, env)?;
        let quote = &state.outbox.iter().next().context("there is no quote")?.event;
        let net = self.sandbox.net()?;
        Relays::new(net.clone(), Vec::new()).publish(&request.relays[0], quote).await?;
        Ok(Puppet { keys, id, net })
    }

    /// A puppet that is hired for the present try, which all of its Oracles have accepted.
    pub async fn puppet_hired(&self, id: BountyId) -> Result<Puppet> {
        let puppet = self.puppet_quotes(id).await?;
        self.until_accepted(id, puppet.keys.public_key()).await?;
        Ok(puppet)
    }

    pub async fn until_accepted(&self, id: BountyId, worker: nostr::PublicKey) -> Result<()> {
        until_true(|| {
            self.state_of(id).funded().is_some_and(|funded| {
                let selection = funded.selection();
                selection.worker() == worker
                    && selection.oracles().all(|one| funded.panel().votes()[&one] != Vote::Silent)
            })
        })
        .await
    }
}

impl Puppet {
    pub async fn upload(&self, endpoint: &Url, blob: &[u8]) -> Result<(), Fault> {
        let hash = BlobHash::of(blob);
        let authorization = auth::authorize_upload(&self.keys, endpoint, hash, Some(self.id.0), Timestamp::now());
        self.net.upload_blob(&Address::learnt(endpoint.clone()), blob, authorization).await.map_err(|error| error.fault)
    }

    /// Where the notary takes the sessions of the bounty's present try.
    pub fn notary(&self, cast: &Cast, endpoint: &Url) -> Address {
        let selection = cast.state_of(self.id).funded().unwrap().sealed().unwrap().event.id;
        Address::learnt(endpoint.clone()).join(&["notary", &self.id.to_string(), &selection.to_hex()])
    }

    pub async fn session(&self, cast: &Cast, endpoint: &Url) -> Result<WebSocket, Fault> {
        let notary = self.notary(cast, endpoint);
        let authorization = auth::authorize_get(&self.keys, &notary.url, Timestamp::now());
        self.net.websocket(&notary, Some(&authorization), 1 << 20).await.map_err(|error| error.fault)
    }
}

impl IdleSession {
    pub fn on(mut socket: WebSocket) -> Self {
        let (heard, from_the_notary) = mpsc::unbounded_channel();
        let pinging = tokio::spawn(async move {
            let mut pings = tokio::time::interval(Duration::from_secs(2));
            loop {
                tokio::select! {
                    _ = pings.tick() => drop(socket.send(Message::Ping(Default::default())).await),
                    message = socket.next() => match message {
                        Some(Ok(Message::Pong(_))) => {}
                        Some(Ok(message)) => drop(heard.send(message)),
                        _ => return,
                    },
                }
            }
        });
        Self { from_the_notary, _pinging: Running::new(pinging) }
    }
}
