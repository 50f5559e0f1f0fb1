//! `serve`: the web app and the API.

use std::net::SocketAddr;
use std::process::ExitCode;

use earnest_web::{Error, Options, Server};
use serde_json::json;
use url::Url;

use super::{Outcome, daemons};
use crate::failure::Failure;
use crate::input;
use crate::output::Output;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Arguments {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value_t = Options::DEFAULT_LISTEN, value_parser = input::listen_address)]
    listen: SocketAddr,
    /// The https:// URL at which browsers reach it through a proxy
    #[arg(long, value_name = "URL", value_parser = input::https_url)]
    public_url: Option<Url>,
    /// Serve a public directory of mints, with no wallet in the process
    #[arg(long)]
    directory_only: bool,
    /// Contact no mint that you have not trusted; probing shows each one your address
    #[arg(long)]
    no_probe: bool,
    /// An Oracle that you trust, to be offered in the forms; repeat for several
    #[arg(long, value_name = "KEY", env = "EARNEST_ORACLES", value_delimiter = ',')]
    oracle: Vec<String>,
}

impl Arguments {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let options = Options {
            listen: self.listen,
            public_url: self.public_url,
            directory_only: self.directory_only,
            probe: !self.no_probe,
            oracles: input::nostr_keys(&self.oracle)?,
            // Never a flag, which other users of the machine could read.
            token: std::env::var("EARNEST_TOKEN").ok().filter(|token| !token.is_empty()),
        };
        if self.directory_only { settings.relays().map(drop) } else { settings.check_relays_for_bounties() }?;
        let stop = daemons::Stop::listen()?;
        let server = match Server::start(&settings.home, settings.net()?, settings.for_roles()?, options).await {
            Err(Error::Node(error)) => return Err(error.into()),
            started => started.map_err(Failure::usage)?,
        };
        let (url, link) = (server.url.as_str().trim_end_matches('/'), server.link());
        output.show(json!({ "event": "ready", "url": url, "token": server.token, "link": link }), || {
            match server.token {
                Some(_) => format!("Open {link}\nWhoever has that link can spend your money. Ctrl-C stops."),
                None => format!("The directory is at {url}. Ctrl-C stops."),
            }
        });
        stop.wait().await;
        Ok(ExitCode::SUCCESS)
    }
}
