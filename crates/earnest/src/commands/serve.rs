//! `serve`: the web app and the API.

use std::net::SocketAddr;
use std::process::ExitCode;

use earnest_app::Home;
use earnest_web::{Options, Server};
use serde_json::json;
use url::Url;

use super::daemons;
use crate::input;
use crate::output::{Outcome, Output};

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
    /// An Oracle that you trust, to be offered in the forms; repeat for several [default: those that the home trusts]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    oracle: Vec<String>,
}

impl Arguments {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let options = Options {
            listen: self.listen,
            public_url: self.public_url,
            directory_only: self.directory_only,
            probing: daemons::probing(self.no_probe),
            oracles: input::keys(&self.oracle)?,
            // Never a flag, which other users of the machine could read.
            token: std::env::var("EARNEST_TOKEN").ok().filter(|token| !token.is_empty()),
        };
        let stop = daemons::listen_for_stop()?;
        let server = Server::start(home.clone(), options).await?;
        let url = server.url.as_str().trim_end_matches('/');
        let link = server.link();
        let text = match server.token {
            Some(_) => format!("Open {link}\nWhoever has that link can spend your money. Ctrl-C stops."),
            None => format!("The directory is at {url}. Ctrl-C stops."),
        };
        output.show(json!({ "event": "ready", "url": url, "token": server.token, "link": link }), || text);
        stop.await;
        Ok(ExitCode::SUCCESS)
    }
}
