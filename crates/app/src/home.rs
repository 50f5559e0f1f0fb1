//! Opening a home. Its parts are opened when a method first needs them, so that a use depends on no more than it must.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use earnest_directory::Directory;
use earnest_evidence::photo::TrustList;
use earnest_net::relay::Relays;
use earnest_net::relay::mailbox::is_mailbox;
use earnest_net::{Address, Net};
use earnest_node::Node;
use earnest_protocol::message::MAX_URLS;
use earnest_wallet::Wallet;
use nostr::{Keys, PublicKey};
use once_cell::sync::OnceCell;
use tokio::sync::{Semaphore, SemaphorePermit};
use url::Url;

use crate::settings::{Config, MAX_SETTINGS_FILE};
use crate::{Error, ErrorCode, Result, Settings, input};

/// Each read of the directory takes a thread and a connection with its cache, and a server lets anyone ask for one.
const DIRECTORY_READS_AT_ONCE: usize = 2;
/// A dry run is free and may hold a whole page, so a server runs no more at once than a Worker does by default.
const DRY_RUNS_AT_ONCE: usize = earnest_node::WorkerOptions::DEFAULT_MAX_JOBS;

/// A folder with a wallet, its bounties and a directory of mints, and everything that its owner can do with those.
///
/// It is cheap to clone. Several processes can use one home at once, and any call can be dropped or killed at any
/// point: [`Home::recover`] finishes what it began.
#[derive(Clone)]
pub struct Home {
    parts: Arc<Parts>,
    access: Access,
}

struct Parts {
    config: Config,
    trust_list: OnceCell<Result<TrustList>>,
    wallet: OnceCell<Arc<Wallet>>,
    node: OnceCell<Node>,
    directory: OnceCell<Directory>,
    directory_reads: Arc<Semaphore>,
    dry_runs: Semaphore,
}

/// Who uses a `Home`. Only the owner reaches the wallet, and a stranger gets no personal ranking either.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Owner,
    WithoutWallet,
    Stranger,
}

impl Home {
    /// Reads the settings and the home's `config.toml`. It makes no file and no request.
    pub fn open(settings: Settings) -> Result<Self> {
        Ok(Self::new(settings.resolve()?, OnceCell::new(), OnceCell::new()))
    }

    /// The home of a node that the caller has opened itself, as with a transport or a clock of its own.
    pub fn of_node(node: &Node) -> Self {
        let config = Config {
            folder: node.folder().to_owned(),
            net: Ok(node.net().clone()),
            ca: None,
            trust_lists: Vec::new(),
            viewer: None,
            oracles: Ok(Vec::new()),
            node: node.settings().clone(),
        };
        Self::new(config, Ok(node.settings().trust_list.clone()).into(), node.clone().into())
    }

    fn new(config: Config, trust_list: OnceCell<Result<TrustList>>, node: OnceCell<Node>) -> Self {
        let directory_reads = Semaphore::new(DIRECTORY_READS_AT_ONCE).into();
        let parts = Parts {
            config,
            trust_list,
            node,
            wallet: OnceCell::new(),
            directory: OnceCell::new(),
            directory_reads,
            dry_runs: Semaphore::new(DRY_RUNS_AT_ONCE),
        };
        Self { parts: parts.into(), access: Access::Owner }
    }

    /// This home as if it had no wallet, for a process that must not open one.
    pub fn without_wallet(&self) -> Self {
        Self { parts: self.parts.clone(), access: Access::WithoutWallet }
    }

    /// This home as a stranger may see it: with no wallet, and with a ranking that tells nothing about its owner.
    pub fn for_strangers(&self) -> Self {
        Self { parts: self.parts.clone(), access: Access::Stranger }
    }

    /// The folder that holds the home's files.
    pub fn folder(&self) -> &Path {
        &self.config().folder
    }

    /// The file of further root certificates that the settings name. A proof may hold only under those.
    pub fn ca_file(&self) -> Option<&Path> {
        self.config().ca.as_deref()
    }

    pub(crate) async fn turn_for_a_dry_run(&self) -> SemaphorePermit<'_> {
        self.parts.dry_runs.acquire().await.expect("the semaphore is never closed")
    }

    pub(crate) fn config(&self) -> &Config {
        &self.parts.config
    }

    pub(crate) fn net(&self) -> Result<Net> {
        self.config().net.clone()
    }

    pub(crate) fn has_wallet_access(&self) -> bool {
        self.access == Access::Owner
    }

    pub(crate) fn check_wallet_access(&self) -> Result<()> {
        if !self.has_wallet_access() {
            return Err(Error::new(ErrorCode::NoWallet, "only the directory is open here"));
        }
        Ok(())
    }

    /// The node's wallet once there is a node, so that whoever follows its events hears of every operation.
    pub(crate) fn wallet(&self) -> Result<&Arc<Wallet>> {
        self.check_wallet_access()?;
        match self.parts.node.get() {
            Some(node) => Ok(node.wallet()),
            None => self.parts.wallet.get_or_try_init(|| Ok(Wallet::open(self.folder(), self.net()?)?.into())),
        }
    }

    pub(crate) fn keys(&self) -> Result<Keys> {
        Ok(earnest_node::identity(self.wallet()?))
    }

    /// The node for a use that concerns only money, which a bad trust list must not stop.
    pub(crate) fn node_for_money(&self) -> Result<&Node> {
        self.check_wallet_access()?;
        self.parts.node.get_or_try_init(|| {
            let settings = self.node_settings().unwrap_or_else(|_| self.config().node.clone());
            Ok(Node::open(self.folder(), self.net()?, settings)?)
        })
    }

    /// The node for a use that may check evidence.
    pub(crate) fn node(&self) -> Result<&Node> {
        self.trust_list()?;
        self.node_for_money()
    }

    /// The node for a use that is pointless without relays.
    pub(crate) fn node_with_relays(&self) -> Result<&Node> {
        if self.relays()?.len() > MAX_URLS {
            return Err(Error::usage(format!("a bounty can use {MAX_URLS} relays at most")));
        }
        self.node()
    }

    pub(crate) fn node_settings(&self) -> Result<earnest_node::Settings> {
        Ok(earnest_node::Settings { trust_list: self.trust_list()?.clone(), ..self.config().node.clone() })
    }

    /// Where a fetched trust list is kept. It is the default when the settings name none.
    pub(crate) fn fetched_trust_list(&self) -> PathBuf {
        self.folder().join("trust-list.pem")
    }

    pub(crate) fn trust_list(&self) -> Result<&TrustList> {
        let read_all = || {
            let mut paths = self.config().trust_lists.clone();
            if paths.is_empty() && self.fetched_trust_list().exists() {
                paths.push(self.fetched_trust_list());
            }
            paths.iter().map(|path| read_trust_list(path)).collect()
        };
        self.parts.trust_list.get_or_init(read_all).as_ref().map_err(Error::clone)
    }

    /// The relays and mailboxes of the settings, if there are any and all can be used.
    pub(crate) fn relays(&self) -> Result<&[Url]> {
        let relays = &self.config().node.relays;
        if relays.is_empty() {
            return Err(Error::usage("the loopback network has no default relays; give one with --relay"));
        }
        for relay in relays {
            let host = relay.host_str().unwrap_or_default();
            let unusable = |why: String| Error::usage(format!("the relay {host} cannot be used: {why}"));
            if !relay.username().is_empty() || relay.password().is_some() {
                return Err(unusable("its URL is published in events, so it must not hold a password".into()));
            }
            self.net()?.check(&Address::configured(relay.clone())).map_err(|why| unusable(why.to_string()))?;
        }
        Ok(relays)
    }

    /// A way to the relays that needs no wallet.
    pub(crate) fn transport(&self) -> Result<Relays> {
        self.relays()?;
        Ok(self.config().node.transport(&self.net()?))
    }

    /// The relays that carry the directory's events, which no mailbox does.
    pub(crate) fn nostr_relays(&self) -> Result<Vec<Url>> {
        let relays: Vec<_> = self.relays()?.iter().filter(|relay| !is_mailbox(relay)).cloned().collect();
        if relays.is_empty() {
            return Err(Error::usage("mailboxes carry only bounties; give a Nostr relay with --relay wss://…"));
        }
        Ok(relays)
    }

    /// The key whose follows count most in the ranking: the one of the settings, else the wallet's if there is one.
    pub(crate) fn viewer(&self) -> Result<Option<PublicKey>> {
        if self.access == Access::Stranger {
            return Ok(None);
        }
        if let Some(named) = self.config().viewer {
            return Ok(Some(named));
        }
        match self.keys() {
            Err(error) if error.code == ErrorCode::NoWallet => Ok(None),
            keys => Ok(Some(keys?.public_key())),
        }
    }

    pub(crate) fn directory(&self) -> Result<&Directory> {
        Ok(self.parts.directory.get_or_try_init(|| Directory::open(self.folder()))?)
    }

    /// Runs a read of the directory, which can take long, off the async threads.
    pub(crate) async fn read_directory<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Directory, Option<PublicKey>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let home = self.clone();
        let turn = self.parts.directory_reads.clone().acquire_owned().await;
        let reading = tokio::task::spawn_blocking(move || {
            // The thread holds the turn, as it goes on when a caller hangs up.
            let _turn = turn;
            read(&home.knowing_trusted_mints(home.directory()?.clone(), None)?, home.viewer()?)
        });
        reading.await.map_err(earnest_directory::Error::from)?
    }
}

fn read_trust_list(path: &Path) -> Result<TrustList> {
    let unusable = |why| Error::new(ErrorCode::BadTrustList, format!("the trust list {why}. Replace it or remove it"));
    let pem = input::read_text(path, MAX_SETTINGS_FILE).map_err(|error| unusable(error.message))?;
    TrustList::from_pem(&pem).map_err(|error| unusable(format!("{}: {error}", path.display())))
}
