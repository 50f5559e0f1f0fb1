//! An HTTPS site at `localhost`, under a root certificate made for the occasion.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::SupportedProtocolVersion;
use url::Url;

use crate::server::{Running, listen_as_a_site, run};

const MAX_LARGE: usize = 64 << 20;

/// | Path | Answer |
/// |---|---|
/// | `/price` | [`Site::PRICE`] |
/// | `/order` | An order whose `status` is `unpaid` |
/// | `/latin1` | [`Site::LATIN1`], with its encoding in the header |
/// | `/shift-jis` | [`Site::SHIFT_JIS`], with its encoding in a `<meta>` alone |
/// | `/pixel.png` | [`Site::PIXEL`] |
/// | `/large/<n>` | [`Site::large`] of `n` bytes, in chunks |
/// | `/status/<n>` | That status |
/// | `/visit/<n>` | The number of this visit while that is under `n`, and then `later` |
/// | `/echo` | The body of a `POST` |
/// | `/account/<n>` | [`Site::ACCOUNT`] with [`Site::AUTHORIZATION`], else status 401 |
/// | `/headers` | The headers of the request |
pub struct Site {
    pub url: Url,
    /// The same site, for clients that speak TLS 1.3 and no other.
    pub tls13_only_url: Url,
    pub root_pem: String,
    _servers: [Running; 2],
}

impl Site {
    pub const PRICE: &str = r#"{"item":"green tea","price":12.5,"currency":"EUR"}"#;
    pub const ACCOUNT: &str = r#"{"holder":"a tea drinker","balance":4211}"#;
    /// `<p>Größe</p>`
    pub const LATIN1: &[u8] = b"<p>Gr\xf6\xdfe</p>";
    /// `<meta charset="Shift_JIS"><p>緑茶</p>`
    pub const SHIFT_JIS: &[u8] = b"<meta charset=\"Shift_JIS\"><p>\x97\xce\x92\x83</p>";
    /// A PNG of one grey pixel.
    pub const PIXEL: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9b\x55\
        \0\0\0\nIDAT\x78\x9c\x63\x68\0\0\0\x82\0\x81\x77\xcd\x72\xb6\0\0\0\0IEND\xae\x42\x60\x82";
    pub const AUTHORIZATION: &str = "Bearer sandbox-token-5f3a9c1e";

    pub async fn start() -> anyhow::Result<Self> {
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(DnType::CommonName, "Earnest sandbox root");
        let (root, key) = (CertifiedIssuer::self_signed(root, KeyPair::generate()?)?, KeyPair::generate()?);
        let leaf = CertificateParams::new(["localhost".into()])?.signed_by(&key, &root)?;

        let serve = async |versions: &[&'static SupportedProtocolVersion]| -> anyhow::Result<(Url, Running)> {
            let builder = rustls::ServerConfig::builder_with_provider(earnest_net::tls_provider().into())
                .with_protocol_versions(versions)?;
            let key = rustls::pki_types::PrivatePkcs8KeyDer::from(key.serialize_der());
            let config = builder.with_no_client_auth().with_single_cert(vec![leaf.der().clone()], key.into())?;
            let acceptor =
                RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(config))).acceptor(NoDelayAcceptor::new());
            let (listener, url) = listen_as_a_site().await?;
            Ok((
                url,
                run(axum_server::from_tcp(listener.into_std()?).acceptor(acceptor).serve(routes().into_make_service())),
            ))
        };
        let ((url, usual), (tls13_only_url, modern)) =
            (serve(rustls::ALL_VERSIONS).await?, serve(&[&rustls::version::TLS13]).await?);
        Ok(Self { url, tls13_only_url, root_pem: root.pem(), _servers: [usual, modern] })
    }

    pub fn page(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(path);
        url
    }

    /// Numbered lines, so that no two parts of it are alike.
    pub fn large(bytes: usize) -> String {
        let mut text: String = (0..bytes.div_ceil(16)).map(|line| format!("line {line:010}\n")).collect();
        text.truncate(bytes);
        text
    }
}

fn routes() -> Router {
    let json = |body: &'static str| get(async move || ([("content-type", "application/json")], body));
    let typed =
        |media_type: &'static str, body: &'static [u8]| get(async move || ([("content-type", media_type)], body));
    let large = async |Path(bytes): Path<usize>| {
        let chunks: Vec<_> = Site::large(bytes.min(MAX_LARGE))
            .as_bytes()
            .chunks(10_000)
            .map(|chunk| Ok::<_, String>(chunk.to_vec()))
            .collect();
        Body::from_stream(futures_util::stream::iter(chunks))
    };
    let account = async |headers: HeaderMap| {
        headers
            .get("authorization")
            .filter(|given| *given == Site::AUTHORIZATION)
            .map(|_| Site::ACCOUNT)
            .ok_or(StatusCode::UNAUTHORIZED)
    };
    let visits = Arc::new(AtomicUsize::new(1));
    let visit = async move |Path(limit): Path<usize>| {
        Some(visits.fetch_add(1, Ordering::Relaxed))
            .filter(|visit| *visit < limit)
            .map_or("later".into(), |visit| visit.to_string())
    };
    Router::new()
        .route("/visit/{limit}", get(visit))
        .route("/account/{number}", get(account).post(account))
        .route("/headers", get(async |headers: HeaderMap| format!("{headers:?}")))
        .route("/price", json(Site::PRICE))
        .route("/order", json(r#"{"order":1042,"status":"unpaid"}"#))
        .route("/latin1", typed("text/html; charset=ISO-8859-1", Site::LATIN1))
        .route("/shift-jis", typed("text/html", Site::SHIFT_JIS))
        .route("/pixel.png", typed("image/png", Site::PIXEL))
        .route("/large/{bytes}", get(large))
        .route(
            "/status/{code}",
            get(async |Path(code): Path<u16>| StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_REQUEST)),
        )
        .route("/echo", post(async |body: String| body))
}
