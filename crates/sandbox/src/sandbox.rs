//! The parts put together, and homes that use them.

use std::path::PathBuf;

use earnest_evidence::photo::TrustList;
use earnest_evidence::{Condition, Target};
use earnest_net::{Net, Network};
use earnest_node::{Node, OracleOptions, Settings};
use earnest_protocol::message::{EscrowType, Visibility};
use earnest_protocol::requester::{Ask, Page, Wanted};
use earnest_protocol::{MintUrl, Timing};
use earnest_wallet::{CurrencyUnit, Seed, State, Wallet};
use nostr::PublicKey;
use tempfile::TempDir;
use url::Url;

use crate::cast::TIMING;
use crate::{Blossom, Camera, FaultProxy, Issuer, Mint, MintConfig, Relay, Site};

pub struct Sandbox {
    pub mint: Mint,
    /// Stands in front of the mint: [`Self::mint_url`] is its address.
    pub mint_proxy: FaultProxy,
    pub mint_url: MintUrl,
    pub relays: [Relay; 2],
    pub blossom: Blossom,
    pub site: Site,
    pub camera: Camera,
    trust_list: TrustList,
    folder: TempDir,
}

impl Sandbox {
    pub async fn start() -> anyhow::Result<Self> {
        Self::with_mint(MintConfig::default()).await
    }

    pub async fn with_mint(config: MintConfig) -> anyhow::Result<Self> {
        let (mint, site) = (Mint::start(config).await?, Site::start().await?);
        let mint_proxy = FaultProxy::start(&mint.url.to_string()).await?;
        let camera = Camera::new()?;
        let sandbox = Self {
            mint,
            mint_url: mint_proxy.url.as_str().parse()?,
            mint_proxy,
            relays: [Relay::start().await?, Relay::start().await?],
            blossom: Blossom::start().await?,
            site,
            trust_list: camera.trust_list()?,
            camera,
            folder: tempfile::Builder::new().prefix("earnest-sandbox-").tempdir()?,
        };
        std::fs::write(sandbox.ca_file(), &sandbox.site.root_pem)?;
        std::fs::write(sandbox.trust_list_file(), sandbox.camera.trust_list_pem())?;
        std::fs::write(sandbox.places_file(), crate::places::made_up()?)?;
        Ok(sandbox)
    }

    /// A path that is deleted with the sandbox.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn ca_file(&self) -> PathBuf {
        self.path("site-root.pem")
    }

    pub fn trust_list_file(&self) -> PathBuf {
        self.path("camera-root.pem")
    }

    /// The database in which [`crate::places::IN_GERMANY`] and [`crate::places::IN_JAPAN`] have their places.
    pub fn places_file(&self) -> PathBuf {
        self.path("places.mmdb")
    }

    pub fn net(&self) -> anyhow::Result<Net> {
        Ok(Net::with_roots(Network::Loopback, &self.site.root_pem)?)
    }

    /// It goes around the proxy.
    pub fn issuer(&self) -> anyhow::Result<Issuer> {
        let mut issuer = Issuer::new(&self.mint.url, &self.mint_url)?;
        issuer.lightning = self.mint.lightning.clone();
        Ok(issuer)
    }

    pub fn relay_urls(&self) -> Vec<Url> {
        self.relays.iter().map(|relay| relay.url.clone()).collect()
    }

    pub fn settings(&self) -> Settings {
        Settings {
            relays: self.relay_urls(),
            blossom: Vec::new(),
            trust_list: self.trust_list.clone(),
            timing: Timing::default(),
        }
    }

    /// The settings of the home of that name, with the times of [`crate::cast::TIMING`].
    pub fn home_settings(&self, name: &str) -> earnest_app::Settings {
        let [network, relays, ca, trust_list] = self.variables().map(|(_, value)| value);
        earnest_app::Settings {
            folder: self.path(name),
            network,
            relays,
            ca,
            trust_list,
            proxy: "none".into(),
            skew: TIMING.skew.to_string(),
            margin: TIMING.margin.to_string(),
            ..Default::default()
        }
    }

    /// The variables that point the `earnest` command at this network.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        let relays: Vec<_> = self.relays.iter().map(|relay| relay.url.as_str()).collect();
        [
            ("EARNEST_NETWORK", "loopback".into()),
            ("EARNEST_RELAYS", relays.join(",")),
            ("EARNEST_CA", self.ca_file().display().to_string()),
            ("EARNEST_TRUST_LIST", self.trust_list_file().display().to_string()),
        ]
    }

    /// A new wallet in the home of that name, which trusts the mint and holds `sats`.
    pub async fn wallet(&self, name: &str, sats: u64) -> anyhow::Result<Wallet> {
        let wallet = Wallet::create(&self.path(name), &Seed::generate(), self.net()?)?;
        wallet.trust(&self.mint_url).await?;
        if sats > 0 {
            fund(&wallet, &self.mint_url, sats, &CurrencyUnit::Sat).await?;
        }
        Ok(wallet)
    }

    /// A node in a new home, as [`Self::wallet`] makes one.
    pub async fn node(&self, name: &str, sats: u64, settings: Settings) -> anyhow::Result<Node> {
        self.wallet(name, sats).await?;
        Ok(Node::open(&self.path(name), self.net()?, settings)?)
    }

    pub fn oracle_options(fee_ppm: u32) -> OracleOptions {
        OracleOptions { fee_ppm, ..OracleOptions::listening_on(([127, 0, 0, 1], 0).into()) }
    }

    /// A bid of 100 sats for a page of the site.
    pub fn ask(&self, oracle: PublicKey, path: &str, expectations: &[&str]) -> anyhow::Result<Ask> {
        let conditions = expectations.iter().map(|text| Condition::from_expectation(text)).collect::<Result<_, _>>()?;
        let page = Page::public(Target::get(self.site.page(path))?, conditions);
        Ok(self.ask_for(oracle, page.into(), "What does the shop say?"))
    }

    pub fn ask_for(&self, oracle: PublicKey, wanted: Wanted, description: &str) -> Ask {
        Ask {
            description: description.into(),
            wanted,
            is_judged: false,
            ai_check: false,
            invited: Vec::new(),
            bid: 100.into(),
            oracles: vec![oracle],
            quorum: 1,
            hires_no_spares: false,
            escrow_type: EscrowType::P2pkQuorum,
            max_oracle_fee: 10.into(),
            visibility: Visibility::RequesterOnly,
            mint: self.mint_url.clone(),
            relays: self.relay_urls(),
            time_allowed: 600,
            compare_for: 0,
            patience: None,
            tries: 3,
        }
    }
}

/// Tops a wallet up at a mint whose Lightning is fake.
pub async fn fund(wallet: &Wallet, mint: &MintUrl, amount: u64, unit: &CurrencyUnit) -> anyhow::Result<()> {
    let top_up = wallet.await_top_up(wallet.begin_top_up(mint, amount.into(), unit).await?.id).await?;
    anyhow::ensure!(top_up.state == State::Finalized, "the top-up failed: {}", top_up.cause.unwrap_or_default());
    Ok(())
}
