//! The flags and variables that every command takes.

use earnest_app::Settings;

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
    /// The time between a deadline and the expiry of its escrow [default: 15m]
    #[arg(long, global = true, env = "EARNEST_MARGIN", value_name = "DURATION")]
    margin: Option<String>,
    /// How long a Worker waits for the Oracle's approval before it asks for it [default: 30s]
    #[arg(long, global = true, env = "EARNEST_RELEASE_WAIT", value_name = "DURATION")]
    release_wait: Option<String>,
    /// The Nostr key whose follows count most in ranking mints [default: this home's]
    #[arg(long, global = true, env = "EARNEST_VIEWER", value_name = "KEY")]
    viewer: Option<String>,
}

impl From<Flags> for Settings {
    fn from(flags: Flags) -> Self {
        Self {
            folder: flags.home.unwrap_or_default().into(),
            relays: flags.relay.join(","),
            blossom: flags.blossom.join(","),
            network: flags.network.unwrap_or_default(),
            proxy: flags.proxy.unwrap_or_default(),
            ca: flags.ca.unwrap_or_default(),
            trust_list: flags.trust_list.join(","),
            skew: flags.skew.unwrap_or_default(),
            margin: flags.margin.unwrap_or_default(),
            release_wait: flags.release_wait.unwrap_or_default(),
            viewer: flags.viewer.unwrap_or_default(),
            // Its flag, --oracle, belongs to the commands that take it, and means something else to `proof`.
            oracles: std::env::var_os("EARNEST_ORACLES").unwrap_or_default().to_string_lossy().into_owned(),
        }
    }
}
