//! What the roles of one home share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use earnest_evidence::photo::TrustList;
use earnest_net::blossom::BlobHash;
use earnest_net::relay::{Pacer, Relays, Transport};
use earnest_net::{Address, Limits, Net, Request, Response, auth};
use earnest_protocol::escrow::MintReport;
use earnest_protocol::frost::Keyring;
use earnest_protocol::message::MAX_EVENT;
use earnest_protocol::{BountyId, Env, LockKind, MintUrl, Timing, TokenText};
use earnest_store::FileLock;
use earnest_wallet::{Inspection, Profile, Token, Wallet};
use nostr::{Keys, PublicKey, Timestamp};
use parking_lot::Mutex;
use rand::{SeedableRng, rngs::StdRng};
use url::Url;

use crate::evidence::Examiner;
use crate::known_oracles::KnownOracles;
use crate::records::KnownRecords;
use crate::store::{self, Store};
use crate::{Error, Result};

const TEND_WALLET_EVERY: Duration = Duration::from_secs(10);
const REFRESH_PROFILES_EVERY: Duration = Duration::from_secs(10 * 60);
const ENDPOINT_LIMITS: Limits = Limits { time: Duration::from_secs(10), bytes: 3 * MAX_EVENT };

pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The relays and mailboxes that carry its events.
    pub relays: Vec<Url>,
    /// Where a Worker puts evidence that is too large for an event. With none it uses the Oracle's endpoint.
    /// An Oracle puts approved evidence here when the Requester asks.
    pub blossom: Vec<Url>,
    /// The cameras whose photos count.
    pub trust_list: TrustList,
    pub timing: Timing,
}

impl Settings {
    /// The way to these relays and mailboxes.
    pub fn transport(&self, net: &Net) -> Relays {
        // A relay may write an event with more escapes than we count.
        Relays::new(net.clone(), self.relays.clone()).with_largest_event(MAX_EVENT * 5 / 4)
    }
}

/// A home with its wallet, its bounties and its way to the network. Cheap to clone.
#[derive(Clone)]
pub struct Node {
    pub(crate) home: PathBuf,
    pub(crate) settings: Arc<Settings>,
    pub(crate) net: Net,
    pub(crate) examiner: Examiner,
    pub(crate) wallet: Arc<Wallet>,
    pub(crate) store: Arc<Store>,
    pub(crate) identity: Keys,
    pub(crate) keyring: Arc<Mutex<Arc<Keyring>>>,
    pub(crate) records: Arc<KnownRecords>,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) pacer: Arc<Pacer>,
    pub(crate) known_oracles: Arc<KnownOracles>,
    pub(crate) clock: Clock,
}

impl Node {
    /// Opens a home that holds a wallet.
    pub fn open(home: &Path, net: Net, settings: Settings) -> Result<Self> {
        // Before the wallet is opened, which may migrate it.
        earnest_store::check_not_lost(&home.join(store::FILE))?;
        let wallet = Wallet::open(home, net.clone())?;
        let settings = Arc::new(settings);
        let store = wallet.open_companion(&home.join(store::FILE), || Store::open(home, settings.timing))?;
        Ok(Self {
            home: home.to_owned(),
            examiner: Examiner::new(&net, settings.clone()),
            keyring: Mutex::new(crate::groups::keyring(&store)?).into(),
            records: Arc::default(),
            store: store.into(),
            identity: identity(&wallet),
            wallet: wallet.into(),
            transport: Arc::new(settings.transport(&net)),
            pacer: Arc::default(),
            known_oracles: Arc::default(),
            clock: Arc::new(Timestamp::now),
            settings,
            net,
        })
    }

    /// Carries events by other means than the relays of the settings.
    pub fn with_transport(self, transport: Arc<dyn Transport>) -> Self {
        Self { transport, ..self }
    }

    /// Logs in to relays with the home's key, since a Worker's or an Oracle's relay may admit only keys that it knows.
    /// Otherwise a key is made for each login, as a Requester wants.
    pub fn logging_in_as_itself(self) -> Self {
        let relays = self.settings.transport(&self.net).logging_in_as(self.identity.clone());
        self.with_transport(Arc::new(relays))
    }

    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    pub fn wallet(&self) -> &Arc<Wallet> {
        &self.wallet
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn folder(&self) -> &Path {
        &self.home
    }

    pub fn net(&self) -> &Net {
        &self.net
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// This home's key as a Worker or an Oracle.
    pub fn public_key(&self) -> PublicKey {
        self.identity.public_key()
    }

    /// The time on this node's clock.
    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub(crate) fn with_env<T>(&self, step: impl FnOnce(&mut Env) -> T) -> T {
        let keyring = &self.keyring.lock().clone();
        let records = &self.records.snapshot();
        let rng = &mut StdRng::from_entropy();
        step(&mut Env {
            now: self.now(),
            timing: self.settings.timing,
            identity: &self.identity,
            keyring,
            records,
            rng,
        })
    }

    /// Takes the lock that allows one daemon of a role in a home. Two would be safe, but would each do all the work.
    pub(crate) fn claim_role(&self, role: &'static str) -> Result<FileLock> {
        if self.wallet.trusted_mints()?.is_empty() {
            return Err(Error::NoMint);
        }
        FileLock::try_acquire(&self.role_lock(role))?.ok_or(Error::AlreadyRunning(role))
    }

    pub(crate) fn role_lock(&self, role: &str) -> PathBuf {
        self.home.join(role).with_extension("lock")
    }

    /// Redeems the wallet's queue and finishes its operations, for as long as it is polled.
    pub(crate) async fn tend_wallet(self) {
        let mut outcome = self.wallet.recover().await.map(drop);
        loop {
            if let Err(error) = outcome {
                tracing::warn!("the wallet's queue was not redeemed: {error}");
            }
            tokio::time::sleep(TEND_WALLET_EVERY).await;
            outcome = self.wallet.tend().await;
        }
    }

    /// Asks the trusted mints about themselves now and then, so that a daemon notices one that has been upgraded.
    pub(crate) async fn keep_profiles_fresh(self) {
        loop {
            for mint in self.wallet.trusted_mints().unwrap_or_default() {
                if let Err(error) = self.wallet.refresh_profile(&mint).await {
                    tracing::debug!("{mint}: {error}");
                }
            }
            tokio::time::sleep(REFRESH_PROFILES_EVERY).await;
        }
    }

    /// The locks that trusted mints are known not to hold safely. Nobody is asked to lock money under those.
    pub(crate) fn unsound_locks(&self) -> Result<Vec<(MintUrl, LockKind)>> {
        let mut unsound = Vec::new();
        for mint in self.wallet.trusted_mints()? {
            let Some(profile) = self.wallet.profile(&mint)?.filter(Profile::knows_the_software) else { continue };
            let features = profile.features();
            let locks =
                [LockKind::P2pk, LockKind::Htlc].into_iter().filter(|lock| features.check_escrow(*lock).is_err());
            unsound.extend(locks.map(|lock| (mint.clone(), lock)));
        }
        Ok(unsound)
    }

    /// `GET <endpoint>/oracle/<path>` under NIP-98.
    pub(crate) async fn ask_endpoint(&self, endpoint: Url, path: [&str; 2], keys: &Keys) -> Result<Response> {
        let address = Address::learnt(endpoint).join(&["oracle"]).join(&path);
        let authorization = auth::authorize_get(keys, &address.url, self.now());
        let answer = self.net.send(Request::get(address).header("authorization", authorization), ENDPOINT_LIMITS).await;
        answer.map_err(|error| Error::Delayed(format!("the Oracle's endpoint {error}")))
    }

    /// Puts a blob on a server. Only an Oracle's endpoint needs to know which bounty it belongs to.
    pub(crate) async fn upload(&self, server: &Url, blob: &[u8], bounty: Option<BountyId>) -> Result<()> {
        let authorization =
            auth::authorize_upload(&self.identity, server, BlobHash::of(blob), bounty.map(|id| id.0), self.now());
        Ok(self.net.upload_blob(&Address::among(server, &self.settings.blossom), blob, authorization).await?)
    }

    /// Asks a mint about locked tokens. One that the wallet cannot read is left out, and so fails the escrow check.
    pub(crate) async fn inspect(&self, mint: &MintUrl, tokens: &[&TokenText]) -> Result<MintReport> {
        Ok(mint_report(self.wallet.inspect(mint, &readable(tokens)).await?))
    }

    /// As [`Self::inspect`], but without asking whether the tokens are spent.
    pub(crate) async fn inspect_keysets(&self, mint: &MintUrl, tokens: &[&TokenText]) -> Result<MintReport> {
        Ok(mint_report(self.wallet.inspect_keysets(mint, &readable(tokens)).await?))
    }
}

fn readable(tokens: &[&TokenText]) -> Vec<Token> {
    tokens.iter().filter_map(|text| token(text).ok()).collect()
}

fn mint_report(Inspection { features, clock_offset, keysets, states }: Inspection) -> MintReport {
    MintReport { features, clock_offset, keysets, states }
}

/// A home's Nostr key, by NIP-06.
pub fn identity(wallet: &Wallet) -> Keys {
    Keys::new((*wallet.seed().account_key(0)).into())
}

/// Reads a token of the protocol as the wallet's.
pub fn token(text: &TokenText) -> Result<Token, earnest_wallet::Error> {
    Ok(text.expose().parse()?)
}
