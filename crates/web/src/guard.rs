//! Who may ask what. Any page in the user's browser can send requests to loopback, so being there proves nothing.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use subtle::ConstantTimeEq;
use url::{Host, Position, Url};

use crate::App;
use crate::failure::Failure;

/// Trusted types with no policy make every way of turning a string into markup throw.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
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
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Guard {
    pub fn new(listening_on: SocketAddr, public_url: Option<Url>, token: Option<String>) -> Self {
        let ip = Some(listening_on.ip()).filter(|ip| !ip.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into());
        let own =
            || format!("http://{}", SocketAddr::new(ip, listening_on.port())).parse().expect("an address is a host");
        Self { listening_on, url: public_url.unwrap_or_else(own), token }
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

    /// Browsers keep one jar for all ports of a host, so two servers on it need two names.
    fn cookie_name(&self) -> String {
        format!("earnest-{}", self.listening_on.port())
    }

    fn is_token(&self, given: &str) -> bool {
        self.token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(given.as_bytes()).into())
    }

    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let bearer = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        // A page on another port of this host is the same site, so `SameSite` does not keep the cookie from it.
        let is_own_page = text(headers, HeaderName::from_static("sec-fetch-site"))
            .is_none_or(|site| ["same-origin", "none"].contains(&site));
        let cookies = headers
            .get_all(header::COOKIE)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|all| all.split(';'));
        let name = self.cookie_name();
        let cookies = cookies.filter_map(|cookie| cookie.trim().strip_prefix(&name)?.strip_prefix('='));
        bearer.into_iter().chain(cookies.filter(|_| is_own_page)).any(|given| self.is_token(given))
    }

    /// Trades the link's token for a cookie, and takes it out of the address bar.
    pub fn sign_in(&self, given: &str) -> Response {
        let secure = if self.url.scheme() == "https" { "; Secure" } else { "" };
        let cookie = self.is_token(given).then(|| {
            [(
                header::SET_COOKIE,
                format!("{}={given}; Path=/api/v1; HttpOnly; SameSite=Strict{secure}", self.cookie_name()),
            )]
        });
        let page = if cookie.is_some() { "/" } else { "/#/wallet" };
        (cookie, Redirect::to(page)).into_response()
    }
}

/// For every request.
pub async fn screen(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (headers, refuse) =
        (request.headers(), |code, why| Failure::new(StatusCode::FORBIDDEN, code, why).into_response());
    let mut response = match text(headers, header::HOST).and_then(|host| app.guard.origin_of(host)) {
        None => {
            refuse("foreign_host", "this server does not go by that name. Behind a proxy, start it with its public URL")
        }
        Some(own) if text(headers, header::ORIGIN).is_some_and(|origin| origin != own) => {
            refuse("foreign_origin", "other sites may not call this server")
        }
        Some(_) => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// For all but the directory's reads.
pub async fn require_token(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response, Failure> {
    let why = "this needs the token that `earnest serve` printed, as `Authorization: Bearer`, or the link with it";
    match app.guard.admits(request.headers()) {
        true => Ok(next.run(request).await),
        false => Err(Failure::new(StatusCode::UNAUTHORIZED, "unauthorized", why)),
    }
}
