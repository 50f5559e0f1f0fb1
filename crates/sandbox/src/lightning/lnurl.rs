//! A server of Lightning addresses and LNURLs (LUD-06, LUD-16), over TLS with the site's authority.
//!
//! Any name is paid, and counted under that name, but for these: `nobody` is unknown, `small` takes 10 to 500 sats,
//! `greedy` asks for a sat more than was chosen, `swapped` gives the invoice of another description, `closed` gives
//! no invoice, `fickle` has a fixed price that doubles each time that it is asked for, and `inward` has a callback with a
//! password, which the address policy forbids on any network.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use url::Url;

use super::{Lightning, NewInvoice};
use crate::Site;
use crate::server::{Running, listen_as_a_site, run};

pub struct LnurlServer {
    url: Url,
    _server: Running,
}

impl LnurlServer {
    pub async fn start(network: &Lightning, site: &Site) -> anyhow::Result<Self> {
        let pem = site.certificate_pem("")?;
        let chain = CertificateDer::pem_slice_iter(pem.chain.as_bytes()).collect::<Result<_, _>>()?;
        let config = rustls::ServerConfig::builder_with_provider(earnest_net::tls_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(pem.key.as_bytes())?)?;
        let (listener, url) = listen_as_a_site().await?;
        let routes = Router::new()
            .route("/.well-known/lnurlp/{name}", get(terms))
            .route("/callback/{name}", get(invoice))
            .with_state(Shared { network: network.clone(), url: url.clone(), fickle_price_doublings: Arc::default() });
        let listener = TlsListener { listener, acceptor: Arc::new(config).into() };
        Ok(Self { url, _server: run(axum::serve(listener, routes).into_future()) })
    }

    /// The Lightning address of a name.
    pub fn address(&self, name: &str) -> String {
        format!("{name}@{}", self.url.authority())
    }

    /// The same as an LNURL.
    pub fn lnurl(&self, name: &str) -> String {
        let url = format!("{}.well-known/lnurlp/{name}", self.url);
        bech32::encode_upper::<bech32::Bech32>(bech32::Hrp::parse_unchecked("lnurl"), url.as_bytes())
            .expect("the URL is short")
    }
}

fn metadata(name: &str) -> String {
    json!([["text/plain", format!("Sats for {name}")]]).to_string()
}

#[derive(Clone)]
struct Shared {
    network: Lightning,
    url: Url,
    fickle_price_doublings: Arc<AtomicU32>,
}

async fn terms(State(shared): State<Shared>, Path(name): Path<String>) -> (StatusCode, Json<Value>) {
    if name == "nobody" {
        return (StatusCode::NOT_FOUND, Json(json!({ "status": "ERROR", "reason": "no such user" })));
    }
    let (least, most): (u64, u64) = match name.as_str() {
        "small" => (10_000, 500_000),
        "fickle" => {
            let price = 1000 << shared.fickle_price_doublings.fetch_add(1, Ordering::Relaxed);
            (price, price)
        }
        _ => (1000, 100_000_000_000),
    };
    let login = if name == "inward" { "admin:admin@" } else { "" };
    let callback = format!("https://{login}{}/callback/{name}?session=1", shared.url.authority());
    let terms = json!({
        "tag": "payRequest", "callback": callback, "minSendable": least, "maxSendable": most, "metadata": metadata(&name),
    });
    (StatusCode::OK, Json(terms))
}

#[derive(Deserialize)]
struct Chosen {
    amount: u64,
    /// The callback's own parameter, which a wallet has to keep.
    #[serde(rename = "session")]
    _session: u8,
}

async fn invoice(
    State(Shared { network, .. }): State<Shared>,
    Path(name): Path<String>,
    Query(chosen): Query<Chosen>,
) -> Json<Value> {
    if name == "closed" {
        return Json(json!({ "status": "ERROR", "reason": "the shop is closed" }));
    }
    let msat = Some(chosen.amount + if name == "greedy" { 1000 } else { 0 });
    let description = metadata(if name == "swapped" { "another" } else { &name });
    let new = NewInvoice { msat, hashes_description: true, ..NewInvoice::new(&name, 0, &description) };
    Json(json!({ "pr": network.invoice(new), "routes": [] }))
}

struct TlsListener {
    listener: TcpListener,
    acceptor: TlsAcceptor,
}

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = axum::serve::Listener::accept(&mut self.listener).await;
            if let Ok(stream) = self.acceptor.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
