//! How a message names a hop.

use std::fmt;

use url::Url;

/// The most of a URL that a message quotes.
const MAX_QUOTED_URL: usize = 200;

/// A hop as messages name it, such as `hop 2 (https://shop.example/tea)`.
#[derive(Clone, derive_more::Debug)]
#[debug("HopName({number})")]
pub struct HopName {
    number: usize,
    url: Url,
    plain_url: Option<Url>,
    paths: Paths,
}

/// Whether a message may quote the paths of a fetch. Behind a login they are part of what the Worker must not see.
#[derive(Clone, Copy)]
pub(crate) enum Paths {
    Shown,
    Withheld,
}

impl HopName {
    pub(crate) fn new(number: usize, url: &Url, paths: Paths) -> Self {
        Self { number, url: url.clone(), plain_url: None, paths }
    }

    /// Says that the hop stands in for a URL of plain HTTP, if it does.
    pub(super) fn twin_of(self, plain_url: Option<Url>) -> Self {
        Self { plain_url, ..self }
    }
}

impl fmt::Display for HopName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.number;
        match &self.plain_url {
            Some(plain_url) => write!(formatter, "hop {number} (the https twin of {})", self.paths.quote(plain_url)),
            None => write!(formatter, "hop {number} ({})", self.paths.quote(&self.url)),
        }
    }
}

impl Paths {
    /// As much of a URL as a message may hold.
    pub fn quote(self, url: &Url) -> String {
        let text = match self {
            Self::Shown => url.to_string(),
            Self::Withheld => url.origin().ascii_serialization(),
        };
        match text.char_indices().nth(MAX_QUOTED_URL) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }
}
