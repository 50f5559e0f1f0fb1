//! Each setting is what the caller gives, else a key of `config.toml` in the home, else its default.

use std::path::{Path, PathBuf};

use earnest_net::{Net, Network, Proxies, Proxy};
use earnest_protocol::Timing;
use itertools::Itertools;
use nostr::PublicKey;
use serde::Deserialize;
use url::Url;

use crate::{Error, ErrorCode, Result, input};

const DEFAULT_RELAYS: &str = "wss://relay.damus.io,wss://nos.lol,wss://relay.primal.net";
pub(crate) const MAX_SETTINGS_FILE: usize = 4 << 20;

/// The settings that a caller gives, as text in the forms that `docs/commands.md` shows. Lists have commas between
/// their items, and a setting that is blank is left to `config.toml`.
#[derive(Clone, Default)]
pub struct Settings {
    /// The home's folder. By default it is `earnest` in the platform's data folder.
    pub folder: PathBuf,
    /// Nostr relays and mailboxes.
    pub relays: String,
    /// Blossom servers for large evidence.
    pub blossom: String,
    /// `public` or `loopback`.
    pub network: String,
    /// A proxy's URL, or `none`. By default the usual variables decide.
    pub proxy: String,
    /// A PEM file of further TLS roots.
    pub ca: String,
    /// PEM files of the cameras whose photos count.
    pub trust_list: String,
    /// How far two clocks may differ.
    pub skew: String,
    /// The time between a deadline and its locktime.
    pub margin: String,
    /// How long a Worker waits for its release before it asks for it.
    pub release_wait: String,
    /// The key whose follows count most in ranking mints.
    pub viewer: String,
    /// The Oracles that are used when a call names none, in place of the home's list.
    pub oracles: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    #[serde(alias = "relay")]
    relays: Option<ConfigValue>,
    blossom: Option<ConfigValue>,
    network: Option<ConfigValue>,
    proxy: Option<ConfigValue>,
    ca: Option<PathBuf>,
    #[serde(alias = "trust-list")]
    trust_list: Option<ConfigValue>,
    skew: Option<ConfigValue>,
    margin: Option<ConfigValue>,
    #[serde(alias = "release-wait")]
    release_wait: Option<ConfigValue>,
    viewer: Option<ConfigValue>,
    #[serde(alias = "oracle")]
    oracles: Option<ConfigValue>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "text, a number of seconds, or a list of texts")]
enum ConfigValue {
    Text(String),
    Seconds(u64),
    List(Vec<String>),
}

/// The settings once they are merged and parsed.
pub(crate) struct Config {
    pub(crate) folder: PathBuf,
    /// A bad `ca` file is an error only for what uses the network.
    pub(crate) net: Result<Net>,
    pub(crate) ca: Option<PathBuf>,
    pub(crate) trust_lists: Vec<PathBuf>,
    pub(crate) viewer: Option<PublicKey>,
    /// A bad key among them is an error only for what needs an Oracle.
    pub(crate) oracles: Result<Vec<PublicKey>>,
    /// The node's settings but for the trust list, which is read only when it is needed.
    pub(crate) node: earnest_node::Settings,
}

impl Settings {
    pub(crate) fn resolve(self) -> Result<Config> {
        let mut folder = self.folder;
        if folder.as_os_str().is_empty() {
            let data = dirs::data_dir().ok_or_else(|| Error::usage("there is no data folder here; give --home"))?;
            folder = data.join("earnest");
        }
        let file = read_config(&folder.join("config.toml"))?;

        let network = parse("network", merge(self.network, file.network), parse_network)?.unwrap_or(Network::Public);
        let proxies = proxies(merge(self.proxy, file.proxy), network)?;
        let mut relays = parse("relay", merge(self.relays, file.relays), |list| urls(list, "wss"))?.unwrap_or_default();
        if relays.is_empty() && network == Network::Public {
            relays = urls(DEFAULT_RELAYS, "wss")?;
        }
        let blossom = parse("blossom", merge(self.blossom, file.blossom), |list| urls(list, "https"))?;
        let usual = Timing::default();
        let seconds = |name, given, in_file| parse(name, merge(given, in_file), input::seconds);
        let timing = Timing {
            skew: seconds("skew", self.skew, file.skew)?.unwrap_or(usual.skew),
            margin: seconds("margin", self.margin, file.margin)?.unwrap_or(usual.margin),
            release_wait: seconds("release_wait", self.release_wait, file.release_wait)?.unwrap_or(usual.release_wait),
        };
        // A path in the file is relative to the home, and any other to the working directory.
        let ca = if self.ca.is_empty() { file.ca.map(|path| folder.join(path)) } else { Some(self.ca.into()) };
        let base = if self.trust_list.trim().is_empty() { &folder } else { Path::new("") };
        let trust_lists = merge(self.trust_list, file.trust_list).unwrap_or_default();
        Ok(Config {
            net: net(network, ca.as_deref()).map(|net| net.with_proxies(proxies)),
            trust_lists: trust_lists.split_terminator(',').map(|path| base.join(path)).collect(),
            viewer: parse("viewer", merge(self.viewer, file.viewer), input::key)?,
            oracles: parse("oracles", merge(self.oracles, file.oracles), keys).map(Option::unwrap_or_default),
            node: earnest_node::Settings { relays, blossom: blossom.unwrap_or_default(), timing, ..Default::default() },
            folder,
            ca,
        })
    }
}

fn read_config(path: &Path) -> Result<ConfigFile> {
    if !path.exists() {
        return Ok(ConfigFile::default());
    }
    let text = input::read_text(path, MAX_SETTINGS_FILE)?;
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        Error::new(ErrorCode::Config, format!("{}, line {line}: {}", path.display(), error.message()))
    })
}

fn merge(given: String, in_file: Option<ConfigValue>) -> Option<String> {
    if !given.trim().is_empty() {
        return Some(given);
    }
    Some(match in_file? {
        ConfigValue::Text(text) => text,
        ConfigValue::Seconds(seconds) => seconds.to_string(),
        ConfigValue::List(items) => items.join(","),
    })
}

fn parse<T>(name: &str, text: Option<String>, parser: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    let parsed = text.as_deref().map(parser).transpose();
    parsed.map_err(|why| Error::usage(format!("the setting `{name}` is not valid: {why}")))
}

fn parse_network(text: &str) -> Result<Network> {
    text.trim().to_lowercase().parse().map_err(|_| Error::usage("it is `public` or `loopback`"))
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c.is_whitespace()).filter(|text| !text.is_empty())
}

fn keys(list: &str) -> Result<Vec<PublicKey>> {
    input::keys(&items(list).map(str::to_owned).collect_vec())
}

fn urls(list: &str, usual_scheme: &str) -> Result<Vec<Url>> {
    let urls: Vec<_> = items(list).map(|text| input::url(text, usual_scheme)).try_collect()?;
    Ok(urls.into_iter().unique().collect())
}

/// The proxy that the setting names or, if there is no such setting, those of the usual variables.
fn proxies(setting: Option<String>, network: Network) -> Result<Proxies> {
    if setting.as_ref().is_some_and(|text| text.trim().eq_ignore_ascii_case("none")) {
        return Ok(Proxies::default());
    }
    let chosen = parse("proxy", setting, |text| text.parse::<Proxy>().map_err(Error::usage))?;
    if network == Network::Loopback && chosen.as_ref().is_some_and(|proxy| !proxy.is_on_loopback()) {
        return Err(Error::usage("the proxy cannot be used: the loopback network reaches only this machine"));
    }
    // A value that is not UTF-8 must not count as unset, since the connections would then go out in the open.
    let variable = |name: &str| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
    Proxies::from_variables(chosen, network, variable)
        .map_err(|error| Error::usage(format!("{error}. Give another proxy with --proxy, or --proxy none")))
}

fn net(network: Network, ca: Option<&Path>) -> Result<Net> {
    let Some(path) = ca else { return Ok(Net::new(network)) };
    let pem = input::read_text(path, MAX_SETTINGS_FILE)
        .map_err(|error| Error::new(ErrorCode::BadCa, format!("the setting `ca`: {error}")))?;
    Net::with_roots(network, &pem).map_err(|error| Error::new(ErrorCode::BadCa, format!("{}: {error}", path.display())))
}
