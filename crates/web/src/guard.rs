//! Who may ask what. Any page in the user's browser can send requests to loopback, so being there proves nothing.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use axum::extract::Request;
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use earnest_app::ErrorCode;
use tokio_util::sync::CancellationToken;
use url::{Host, Position, Url};

use crate::AppState;
use crate::failure::Failure;
use crate::sessions::{Sessions, is_same_token};

/// Trusted types with no policy make every way of turning a string into markup throw. A page fetches
/// evidence with its token, and shows it as a `blob:`.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Guard {
    listening_on: SocketAddr,
    /// Where browsers reach the server.
    pub url: Url,
    token: Option<String>,
    pub sessions: Sessions,
}

/// Someone who may use the wallet.
#[derive(Clone)]
pub enum Caller {
    /// It has the token that the server was started with.
    Owner,
    /// It is signed in, as a browser is.
    Session { token: String, signed_out: CancellationToken },
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Guard {
    pub fn new(listening_on: SocketAddr, public_url: Option<Url>, token: Option<String>) -> Self {
        let ip = if listening_on.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { listening_on.ip() };
        let reachable = SocketAddr::new(ip, listening_on.port());
        let url = public_url.unwrap_or_else(|| format!("http://{reachable}").parse().expect("an address is a host"));
        Self { listening_on, url, token, sessions: Sessions::default() }
    }

    /// The origin that a `Host` header stands for. A foreign name that is made to resolve to us has none.
    fn origin_of(&self, host: &str) -> Option<String> {
        if host.eq_ignore_ascii_case(&self.url[Position::BeforeHost..Position::AfterPort]) {
            return Some(self.url.origin().ascii_serialization());
        }
        let url = Url::parse(&format!("http://{host}")).ok()?;
        let is_own = |ip: IpAddr| ip == self.listening_on.ip() || self.listening_on.ip().is_unspecified();
        let is_our_host = match url.host()? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(ip) => is_own(ip.into()),
            Host::Ipv6(ip) => is_own(ip.into()),
        };
        let is_our_port = url.port_or_known_default() == Some(self.listening_on.port());
        if is_our_host && is_our_port { Some(url.origin().ascii_serialization()) } else { None }
    }

    /// Who sent a request, by its `Authorization` header. No cookie counts: a browser would send it to other ports.
    pub fn caller(&self, headers: &HeaderMap) -> Option<Caller> {
        let (scheme, given) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
        let given = given.trim();
        if !scheme.eq_ignore_ascii_case("bearer") {
            return None;
        }
        if is_same_token(self.token.as_ref()?, given) {
            return Some(Caller::Owner);
        }
        let signed_out = self.sessions.find(given)?;
        Some(Caller::Session { token: given.to_owned(), signed_out })
    }

    /// Refuses a request that names another host, or that comes from another site's page.
    fn check_origin(&self, headers: &HeaderMap) -> Result<(), Failure> {
        let Some(own) = text(headers, header::HOST).and_then(|host| self.origin_of(host)) else {
            let why = "this server does not go by that name. Behind a proxy, start it with its public URL";
            return Err(Failure::new(ErrorCode::ForeignHost, why));
        };
        if text(headers, header::ORIGIN).is_some_and(|origin| origin != own) {
            return Err(Failure::new(ErrorCode::ForeignOrigin, "other sites may not call this server"));
        }
        Ok(())
    }
}

/// Checks the origin of every request, and gives every response the security headers.
pub async fn screen(app: AppState, request: Request, next: Next) -> Response {
    let mut response = match app.guard.check_origin(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Guards all calls but the directory's reads. It hands the [`Caller`] on to the handler.
pub async fn require_token(app: AppState, mut request: Request, next: Next) -> Result<Response, Failure> {
    let Some(caller) = app.guard.caller(request.headers()) else {
        let why = "this needs the token that `earnest serve` printed, as `Authorization: Bearer`, or the link with it";
        return Err(Failure::new(ErrorCode::Unauthorized, why));
    };
    // A call that needs the wallet says for itself what is wrong with it.
    app.open_wallet().ok();
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}
