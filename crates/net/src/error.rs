use url::{Position, Url};

use crate::Forbidden;

/// A call that brought no usable answer. It names the host and never the path, which can hold a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{host} {fault}")]
pub struct NetError {
    pub host: String,
    pub fault: Fault,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("was not dialled: {0}")]
    Forbidden(#[from] Forbidden),
    /// The proxy itself is down or refuses us, which says nothing about the host.
    #[error("was not dialled: {0}")]
    Proxy(String),
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("did not answer in time")]
    TimedOut,
    #[error("broke off: {0}")]
    Broken(String),
    #[error("sent more than {0} bytes")]
    TooLarge(usize),
    #[error("redirects too often")]
    TooManyRedirects,
    #[error("answered with status {0}")]
    Status(u16),
    #[error("refused: {0}")]
    Refused(String),
}

impl NetError {
    pub fn new(url: &Url, fault: impl Into<Fault>) -> Self {
        Self { host: crate::printable(&url[Position::BeforeHost..Position::AfterPort], 100), fault: fault.into() }
    }

    /// Whether the other side certainly got nothing. After any other fault it may have acted on the request.
    pub fn never_sent(&self) -> bool {
        matches!(self.fault, Fault::Forbidden(_) | Fault::Proxy(_) | Fault::Unreachable(_))
    }
}

/// The innermost error, which is the one that names the cause.
fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error)
}

pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    match root_cause(error).to_string() {
        // rustls's words for a server that answers in plain HTTP.
        text if text.contains("InvalidContentType") => "it does not speak TLS".into(),
        text if text.starts_with("failed to lookup address") => "its name could not be looked up".into(),
        text => crate::printable(&crate::without_error_number(&text), 200),
    }
}
