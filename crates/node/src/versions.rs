//! The approved evidence of a bounty, and how far its Oracles agree on it.

use earnest_evidence::{Body, Check, Examination, Findings};
use nostr::PublicKey;

/// Evidence that some Oracles approved, and what our own check of it finds.
#[derive(Debug, Clone)]
pub struct Version {
    pub oracles: Vec<PublicKey>,
    pub found: Examination,
    pub checks: Vec<Check>,
    /// For photos that this home paid for: when they passed. That finding is stored, and is not made again.
    pub checked_at: Option<nostr::Timestamp>,
}

/// All versions of a bounty's approved evidence.
#[derive(Debug, Clone)]
pub struct Versions {
    /// One version for each presentation or result that could be had.
    pub versions: Vec<Version>,
    /// How many Oracles it takes to be believed.
    pub needed: usize,
}

impl Version {
    /// Two sessions with one site never have the same bytes, so only what was asked for is compared: the status, and
    /// the picked values or else the body, with the type and the text that the headers make of it.
    fn says_the_same_as(&self, other: &Self) -> bool {
        match (self.proven_page(), other.proven_page()) {
            (None, None) => self.found.evidence == other.found.evidence,
            (Some(ours), Some(theirs)) => {
                // A pick that matches nothing fails, so a page that passes has values exactly if there are picks.
                let has_picks = !ours.values.is_empty();
                ours.status == theirs.status && ours.values == theirs.values && (has_picks || ours.body == theirs.body)
            }
            _ => false,
        }
    }

    fn proven_page(&self) -> Option<&Findings> {
        if self.found.accepted() { self.found.web.as_ref() } else { None }
    }
}

impl Versions {
    /// What enough Oracles agree on, and passes here. Fewer than that may be the dishonest ones, so their version is
    /// never given as the answer. With picks they agree only on the status and the values: see [`Self::agreed_body`].
    pub fn proven(&self) -> Option<&Examination> {
        self.agreed().map(|version| &version.found)
    }

    /// The body of [`Self::proven`], if enough Oracles saw just that body too.
    pub fn agreed_body(&self) -> Option<&Body> {
        let agreed = self.agreed()?;
        if self.backers_of_body(agreed) < self.needed {
            return None;
        }
        agreed.found.proven_body()
    }

    pub fn is_agreed(&self, version: &Version) -> bool {
        version.found.accepted() && self.agreed().is_some_and(|agreed| agreed.says_the_same_as(version))
    }

    fn agreed(&self) -> Option<&Version> {
        let backers = |version: &Version| self.count(|other| other.found.accepted() && other.says_the_same_as(version));
        let passing = self.versions.iter().filter(|version| version.found.accepted());
        let best = passing.max_by_key(|version| (backers(version), self.backers_of_body(version)))?;
        let has_a_rival = |other: &Version| !other.says_the_same_as(best) && backers(other) == backers(best);
        (backers(best) >= self.needed && !self.versions.iter().any(has_a_rival)).then_some(best)
    }

    fn backers_of_body(&self, version: &Version) -> usize {
        self.count(|other| other.says_the_same_as(version) && other.found.proven_body() == version.found.proven_body())
    }

    /// Whether the evidence of enough Oracles passes here, be it the same or not. Then the conditions were met.
    pub fn is_accepted(&self) -> bool {
        self.count(|version| version.found.accepted()) >= self.needed
    }

    pub fn differs(&self) -> bool {
        self.versions.windows(2).any(|pair| !pair[0].says_the_same_as(&pair[1]))
    }

    fn count(&self, counts: impl Fn(&Version) -> bool) -> usize {
        self.versions.iter().filter(|version| counts(version)).map(|version| version.oracles.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(content_type: &str, bytes: &[u8]) -> Version {
        let body = Body::new(bytes.to_vec(), Some(content_type));
        let web = Findings { valid: true, body: Some(body), ..Findings::default() };
        let found =
            Examination { evidence: Default::default(), web: Some(web), photos: Vec::new(), failures: Vec::new() };
        Version { oracles: vec![nostr::Keys::generate().public_key()], found, checks: Vec::new(), checked_at: None }
    }

    #[test]
    fn versions_agree_only_if_their_bytes_and_their_texts_do() {
        const PNG: &str = "image/png";
        const UTF_8: &str = "text/html; charset=utf-8";
        for (versions, agree) in [
            ([version(PNG, b"\x89\xf0"), version(PNG, b"\x89\xf0")], true),
            ([version(PNG, b"\x89\xf0"), version(PNG, b"\x89\xf1")], false),
            ([version(UTF_8, b"\xf6"), version(UTF_8, b"\xfc")], false),
            ([version(UTF_8, b"\xc3\xb6"), version("text/html; charset=latin1", b"\xc3\xb6")], false),
        ] {
            let answer = Versions { versions: versions.into(), needed: 2 };
            assert_eq!(answer.proven().is_some(), agree);
            assert_eq!(answer.differs(), !agree);
        }
    }

    fn picked(status: u16, price: Option<&str>, body: &str) -> Version {
        let mut version = version("text/html", body.as_bytes());
        let page = version.found.web.as_mut().unwrap();
        page.status = Some(status);
        page.values.extend(price.map(|price| ("price".to_owned(), price.to_owned())));
        version
    }

    #[test]
    fn with_picks_a_quorum_agrees_on_the_status_and_the_values_and_gives_only_a_body_that_it_shares() {
        let (cheap, dear) = (Some("5"), Some("6"));
        for (versions, is_proven, body) in [
            (vec![picked(200, cheap, "noon"), picked(200, cheap, "night")], true, None),
            (vec![picked(200, cheap, "noon"), picked(200, dear, "noon")], false, None),
            (vec![picked(200, cheap, "noon"), picked(404, cheap, "noon")], false, None),
            (vec![picked(200, None, "noon"), picked(404, None, "noon")], false, None),
            (
                vec![picked(200, cheap, "noon"), picked(200, cheap, "noon"), picked(200, cheap, "lie")],
                true,
                Some("noon"),
            ),
        ] {
            let answer = Versions { versions, needed: 2 };
            assert_eq!(answer.proven().is_some(), is_proven);
            assert_eq!(answer.agreed_body().and_then(Body::text), body);
        }
    }
}
