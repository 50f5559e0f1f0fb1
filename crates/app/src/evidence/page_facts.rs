//! What a site's answer has besides its body, and the way to it.

use std::collections::BTreeMap;

use earnest_evidence::{Findings, Place, Values};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

/// The status, the headers and the picked values of a site's answer, and the way that it came.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PageFacts {
    /// The HTTP status of the answer.
    pub status: Option<u16>,
    /// Its headers by their names in lower case. Repeated ones are joined by commas, and `set-cookie` by line feeds.
    pub headers: BTreeMap<String, String>,
    /// The hops before it, in order.
    pub redirects: Vec<Redirect>,
    /// The value of each pick under its name, in the order of the picks.
    #[schemars(with = "BTreeMap<String, String>")]
    pub values: Values,
    /// The country and the network of the Worker's address, if the Oracle knew them.
    pub place: Option<Place>,
}

/// A hop whose answer led to another.
#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Redirect {
    /// The URL that was asked.
    pub url: Url,
    /// The status with which it answered.
    pub status: u16,
}

impl PageFacts {
    pub(crate) fn new(found: &Findings) -> Self {
        let mut headers = BTreeMap::<String, String>::new();
        for header in &found.headers {
            let name = header.name.to_ascii_lowercase();
            // A cookie's date has a comma in it.
            let separator = if name == "set-cookie" { "\n" } else { ", " };
            let append = |joined: &mut String| joined.extend([separator, &header.value]);
            headers.entry(name).and_modify(append).or_insert_with(|| header.value.clone());
        }
        let redirects = found.redirects.iter().map(|hop| Redirect { url: hop.url.clone(), status: hop.status });
        Self {
            status: found.status,
            headers,
            redirects: redirects.collect(),
            values: found.values.clone(),
            place: found.place,
        }
    }
}

#[cfg(test)]
mod tests {
    use earnest_evidence::Header;

    use super::*;

    #[test]
    fn repeated_headers_are_joined_so_that_they_can_be_split_again() {
        let sent = [("Vary", "a"), ("set-cookie", "a=1; Expires=Fri, 1 Jan"), ("vary", "b"), ("set-cookie", "b=2")];
        let headers = sent.map(|(name, value)| Header { name: name.into(), value: value.into() }).into();
        let facts = PageFacts::new(&Findings { headers, ..Findings::default() });
        assert_eq!(facts.headers["vary"], "a, b");
        assert_eq!(facts.headers["set-cookie"], "a=1; Expires=Fri, 1 Jan\nb=2");
    }
}
