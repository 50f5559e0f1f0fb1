//! Each setting is a flag, else a variable, else a key of `config.toml` in the home, else its default.

use std::path::{Path, PathBuf};

use earnest_evidence::photo::TrustList;
use earnest_net::relay::mailbox::is_mailbox;
use earnest_net::{Address, Net, Network, Proxies, Proxy};
use earnest_node::Node;
use earnest_protocol::Timing;
use earnest_protocol::message::MAX_URLS;
use earnest_wallet::Wallet;
use serde::Deserialize;
use url::Url;

use crate::failure::Failure;
use crate::input;

const DEFAULT_RELAYS: [&str; 3] = ["wss://relay.damus.io", "wss://nos.lol", "wss://relay.primal.net"];
const MAX_FILE: usize = 4 << 20;

/// Kept as text until they are merged with the file's, so that both are read by the same code.
#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct Flags {
    /// Print JSON: one document, or one per line from a command that keeps running
    #[arg(long, global = true)]
    pub json: bool,
    /// The folder of the wallet, the bounties and config.toml [default: the platform's data folder]
    #[arg(long, global = true, env = "EARNEST_HOME", value_name = "DIR")]
    home: Option<std::ffi::OsString>,
    /// A Nostr relay (wss://) or a mailbox (https://); repeat for several [default: three large public ones]
    #[arg(long, global = true, env = "EARNEST_RELAYS", value_name = "URL", value_delimiter = ',')]
    relay: Vec<String>,
    /// A Blossom server for large evidence; repeat for several [default: the Oracle's endpoint]
    #[arg(long, global = true, env = "EARNEST_BLOSSOM", value_name = "URL", value_delimiter = ',')]
    blossom: Vec<String>,
    /// `public`, or `loopback` to reach only this machine and allow plain http and ws [default: public]
    #[arg(long, global = true, env = "EARNEST_NETWORK")]
    network: Option<String>,
    /// A proxy for every connection, socks5h://HOST:PORT or http://HOST:PORT, or `none` [default: what ALL_PROXY,
    /// HTTPS_PROXY and HTTP_PROXY say]
    #[arg(long, global = true, env = "EARNEST_PROXY", hide_env_values = true, value_name = "URL")]
    proxy: Option<String>,
    /// A further TLS root certificate, in PEM
    #[arg(long, global = true, env = "EARNEST_CA", value_name = "FILE")]
    ca: Option<String>,
    /// Certificates of the cameras whose photos count, in PEM; repeat for several [default: the one fetched into the home]
    #[arg(long, global = true, env = "EARNEST_TRUST_LIST", value_name = "PEM", value_delimiter = ',')]
    trust_list: Vec<String>,
    /// How far two clocks may differ [default: 60s]
    #[arg(long, global = true, env = "EARNEST_SKEW", value_name = "DURATION")]
    skew: Option<String>,
    /// The time between a deadline and its locktime [default: 15m]
    #[arg(long, global = true, env = "EARNEST_MARGIN", value_name = "DURATION")]
    margin: Option<String>,
    /// How long a Worker waits for its release before it asks for it [default: 30s]
    #[arg(long, global = true, env = "EARNEST_RELEASE_WAIT", value_name = "DURATION")]
    release_wait: Option<String>,
    /// The Nostr key whose follows count most in ranking mints [default: this home's]
    #[arg(long, global = true, env = "EARNEST_VIEWER", value_name = "KEY")]
    viewer: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(alias = "relay")]
    relays: Option<Setting>,
    blossom: Option<Setting>,
    network: Option<String>,
    proxy: Option<Setting>,
    ca: Option<PathBuf>,
    #[serde(alias = "trust-list")]
    trust_list: Option<Setting>,
    skew: Option<Setting>,
    margin: Option<Setting>,
    #[serde(alias = "release-wait")]
    release_wait: Option<Setting>,
    viewer: Option<Setting>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "text, a number of seconds, or a list of texts")]
enum Setting {
    Text(String),
    Seconds(u64),
    List(Vec<String>),
}

impl Setting {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Seconds(seconds) => seconds.to_string(),
            Self::List(items) => items.join(","),
        }
    }
}

pub struct Settings {
    pub home: PathBuf,
    network: Network,
    proxies: Proxies,
    ca: Option<PathBuf>,
    trust_lists: Vec<PathBuf>,
    /// Without the trust list, which is read only when it is needed.
    roles: earnest_node::Settings,
}

impl Flags {
    pub fn resolve(self) -> Result<Settings, Failure> {
        let home = self
            .home
            .filter(|home| !home.is_empty())
            .map(PathBuf::from)
            .or_else(|| Some(dirs::data_dir()?.join("earnest")));
        let home = home.ok_or_else(|| Failure::usage("there is no data folder here; give --home"))?;
        let file = read_file(&home.join("config.toml"))?;

        // A variable that is set to nothing counts as not set.
        let pick = |flag: Option<String>, file: Option<Setting>| {
            flag.filter(|text| !text.trim().is_empty()).or(file.map(Setting::into_text))
        };
        let invalid =
            |name: &'static str| move |why: String| Failure::usage(format!("the setting `{name}` is not valid: {why}"));
        let duration = |name, flag, file, default| {
            pick(flag, file).map_or(Ok(default), |text| input::seconds(&text).map_err(invalid(name)))
        };
        let urls = |name, flag: Vec<String>, file, scheme| {
            urls(&pick(Some(flag.join(",")), file).unwrap_or_default(), scheme).map_err(invalid(name))
        };

        let network = pick(self.network, file.network.map(Setting::Text))
            .map_or(Ok(Network::Public), |text| text.trim().to_lowercase().parse());
        let network = network.map_err(|_| invalid("network")("it is `public` or `loopback`".into()))?;
        let proxies = proxies(pick(self.proxy, file.proxy), network)?;
        let mut relays = urls("relay", self.relay, file.relays, "wss")?;
        if relays.is_empty() && network == Network::Public {
            relays = DEFAULT_RELAYS.iter().filter_map(|url| url.parse().ok()).collect();
        }
        let usual = Timing::default();
        let timing = Timing {
            skew: duration("skew", self.skew, file.skew, usual.skew)?,
            margin: duration("margin", self.margin, file.margin, usual.margin)?,
            release_wait: duration("release_wait", self.release_wait, file.release_wait, usual.release_wait)?,
        };
        let ca = self.ca.filter(|path| !path.is_empty()).map(PathBuf::from).or(file.ca.map(|path| home.join(path)));
        let trust_lists = match pick(Some(self.trust_list.join(",")), None) {
            Some(given) => given.split(',').map(PathBuf::from).collect(),
            None => file
                .trust_list
                .map(Setting::into_text)
                .unwrap_or_default()
                .split_terminator(',')
                .map(|path| home.join(path))
                .collect(),
        };
        let viewer = pick(self.viewer, file.viewer).map(|key| input::nostr_key(&key)).transpose()?;
        Ok(Settings {
            network,
            proxies,
            ca,
            trust_lists,
            roles: earnest_node::Settings {
                relays,
                blossom: urls("blossom", self.blossom, file.blossom, "https")?,
                trust_list: TrustList::default(),
                timing,
                viewer,
            },
            home,
        })
    }
}

fn read_file(path: &Path) -> Result<File, Failure> {
    if !path.exists() {
        return Ok(File::default());
    }
    let text = input::read_text(path, MAX_FILE)?;
    toml::from_str(&text).map_err(|error| {
        let line =
            error.span().and_then(|span| text.get(..span.start)).map_or(0, |before| before.matches('\n').count()) + 1;
        Failure::new("config", format!("{}, line {line}: {}", path.display(), error.message()))
    })
}

/// The proxy that the setting names or, if there is no such setting, those of the usual variables.
fn proxies(setting: Option<String>, network: Network) -> Result<Proxies, Failure> {
    let chosen = match setting {
        Some(text) if text.trim().eq_ignore_ascii_case("none") => return Ok(Proxies::default()),
        Some(text) => Some(chosen_proxy(&text, network)?),
        None => None,
    };
    // A value that is not UTF-8 must not count as unset, since the connections would then go out in the open.
    let variable = |name: &str| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
    Proxies::from_variables(chosen, network, variable)
        .map_err(|error| Failure::usage(format!("{error}. Give another proxy with --proxy, or --proxy none")))
}

fn chosen_proxy(text: &str, network: Network) -> Result<Proxy, Failure> {
    let proxy: Proxy =
        text.parse().map_err(|why| Failure::usage(format!("the setting `proxy` is not valid: {why}")))?;
    if network == Network::Loopback && !proxy.is_on_loopback() {
        return Err(Failure::usage("the proxy cannot be used: the loopback network reaches only this machine"));
    }
    Ok(proxy)
}

fn urls(list: &str, usual_scheme: &str) -> Result<Vec<Url>, String> {
    let mut urls = Vec::new();
    for text in list.split(|c: char| c == ',' || c.is_whitespace()).filter(|text| !text.is_empty()) {
        urls.extend(Some(input::url(text, usual_scheme)?).filter(|url| !urls.contains(url)));
    }
    Ok(urls)
}

impl Settings {
    pub fn net(&self) -> Result<Net, Failure> {
        Ok(self.net_without_proxies()?.with_proxies(self.proxies.clone()))
    }

    fn net_without_proxies(&self) -> Result<Net, Failure> {
        let Some(path) = &self.ca else { return Ok(Net::new(self.network)) };
        let pem = input::read_text(path, MAX_FILE)
            .map_err(|failure| Failure::new("bad_ca", format!("the setting `ca`: {}", failure.message)))?;
        Net::with_roots(self.network, &pem)
            .map_err(|error| Failure::new("bad_ca", format!("{}: {error}", path.display())))
    }

    pub fn timing(&self) -> Timing {
        self.roles.timing
    }

    pub fn wallet(&self) -> Result<Wallet, Failure> {
        Ok(Wallet::open(&self.home, self.net()?)?)
    }

    pub fn keys(&self) -> Result<nostr::Keys, Failure> {
        Ok(earnest_node::identity(&self.wallet()?))
    }

    pub fn named_viewer(&self) -> Option<nostr::PublicKey> {
        self.roles.viewer
    }

    /// The directory needs no wallet, and without one has no viewer by default.
    pub fn viewer(&self) -> Result<Option<nostr::PublicKey>, Failure> {
        match self.roles.viewer.map_or_else(|| self.keys().map(|keys| keys.public_key()), Ok) {
            Err(failure) if failure.code == "no_wallet" => Ok(None),
            found => found.map(Some),
        }
    }

    pub fn node(&self) -> Result<Node, Failure> {
        Ok(Node::open(&self.home, self.net()?, self.for_roles()?)?)
    }

    /// For a command about money, which a bad trust list must not stop. Gives what is wrong with that list, if anything.
    pub fn node_for_money(&self) -> Result<(Node, Option<String>), Failure> {
        let (roles, problem) = match self.for_roles() {
            Ok(roles) => (roles, None),
            Err(failure) => (self.roles.clone(), Some(failure.message)),
        };
        Ok((Node::open(&self.home, self.net()?, roles)?, problem))
    }

    pub fn for_roles(&self) -> Result<earnest_node::Settings, Failure> {
        Ok(earnest_node::Settings { trust_list: self.trust_list()?, ..self.roles.clone() })
    }

    pub fn usual_trust_list(&self) -> PathBuf {
        self.home.join("trust-list.pem")
    }

    pub fn trust_list(&self) -> Result<TrustList, Failure> {
        let usual = Some(self.usual_trust_list()).filter(|path| self.trust_lists.is_empty() && path.exists());
        let read = |path: &PathBuf| {
            let unusable =
                |why| Failure::new("bad_trust_list", format!("the trust list {why}. Replace it or remove it"));
            let pem = input::read_text(path, MAX_FILE).map_err(|failure| unusable(failure.message))?;
            TrustList::from_pem(&pem).map_err(|error| unusable(format!("{}: {error}", path.display())))
        };
        self.trust_lists.iter().chain(&usual).map(read).collect()
    }

    /// For a command that is of no use without relays.
    pub fn node_with_relays(&self) -> Result<Node, Failure> {
        self.check_relays_for_bounties()?;
        self.node()
    }

    pub fn check_relays_for_bounties(&self) -> Result<(), Failure> {
        let too_many = || Failure::usage(format!("a bounty can use {MAX_URLS} relays at most"));
        (self.relays()?.len() <= MAX_URLS).then_some(()).ok_or_else(too_many)
    }

    /// An Oracle's endpoint is a mailbox, so it needs no other.
    pub fn node_for_an_oracle(&self) -> Result<Node, Failure> {
        if self.roles.relays.is_empty() { self.node() } else { self.node_with_relays() }
    }

    /// For the directory, whose events no mailbox carries.
    pub fn nostr_relays(&self) -> Result<Vec<Url>, Failure> {
        let relays: Vec<_> = self.relays()?.iter().filter(|relay| !is_mailbox(relay)).cloned().collect();
        let none = || Failure::usage("mailboxes carry only bounties; give a Nostr relay with --relay wss://…");
        Some(relays).filter(|relays| !relays.is_empty()).ok_or_else(none)
    }

    pub fn relays(&self) -> Result<&[Url], Failure> {
        let relays = &self.roles.relays;
        if relays.is_empty() {
            return Err(Failure::usage("the loopback network has no default relays; give one with --relay"));
        }
        for (relay, host) in relays.iter().map(|relay| (relay, relay.host_str().unwrap_or_default())) {
            let unusable =
                |why: &dyn std::fmt::Display| Failure::usage(format!("the relay {host} cannot be used: {why}"));
            if !relay.username().is_empty() || relay.password().is_some() {
                return Err(unusable(&"its URL is published in events, so it must not hold a password"));
            }
            self.network.check(&Address::configured(relay.clone())).map_err(|why| unusable(&why))?;
        }
        Ok(relays)
    }
}
