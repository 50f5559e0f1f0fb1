//! Who may ask what. Any page in the user's browser can send requests to loopback, so being there proves nothing.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use earnest_app::ErrorCode;
use tokio_util::sync::CancellationToken;
use url::{Host, Position, Url};

use crate::App;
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
    url: Url,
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
        let ip = Some(listening_on.ip()).filter(|ip| !ip.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into());
        let own =
            || format!("http://{}", SocketAddr::new(ip, listening_on.port())).parse().expect("an address is a host");
        Self { listening_on, url: public_url.unwrap_or_else(own), token, sessions: Sessions::default() }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The origin that a `Host` header stands for. A foreign name that is made to resolve to us has none.
    fn origin_of(&self, host: &str) -> Option<String> {
        if host.eq_ignore_ascii_case(&self.url[Position::BeforeHost..Position::AfterPort]) {
            return Some(self.url.origin().ascii_serialization());
        }
        let (url, own) = (Url::parse(&format!("http://{host}")).ok()?, self.listening_on.ip());
        let is_own = |ip: IpAddr| ip == own || own.is_unspecified();
        let is_ours = match url.host()? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(ip) => is_own(ip.into()),
            Host::Ipv6(ip) => is_own(ip.into()),
        };
        (is_ours && url.port_or_known_default() == Some(self.listening_on.port()))
            .then(|| url.origin().ascii_serialization())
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

    pub fn admits(&self, headers: &HeaderMap) -> bool {
        self.caller(headers).is_some()
    }
}

/// For every request.
pub async fn screen(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let refuse = |code, why| Failure::new(code, why).into_response();
    let mut response = match text(headers, header::HOST).and_then(|host| app.guard.origin_of(host)) {
        None => refuse(
            ErrorCode::ForeignHost,
            "this server does not go by that name. Behind a proxy, start it with its public URL",
        ),
        Some(own) if text(headers, header::ORIGIN).is_some_and(|origin| origin != own) => {
            refuse(ErrorCode::ForeignOrigin, "other sites may not call this server")
        }
        Some(_) => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// For all but the directory's reads. It hands the [`Caller`] on to the handler.
pub async fn require_token(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Result<Response, Failure> {
    let Some(caller) = app.guard.caller(request.headers()) else {
        let why = "this needs the token that `earnest serve` printed, as `Authorization: Bearer`, or the link with it";
        return Err(Failure::new(ErrorCode::Unauthorized, why));
    };
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}
