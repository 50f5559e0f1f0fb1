//! The approved evidence of a bounty, and how far its Oracles agree on it.

use earnest_evidence::{Check, Examination};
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
    /// Two sessions with one site never have the same bytes, so only the bodies are compared: their bytes, and
    /// the type and the text that the headers make of them.
    fn says_the_same_as(&self, other: &Self) -> bool {
        match (self.found.proven_body(), other.found.proven_body()) {
            (None, None) => self.found.evidence == other.found.evidence,
            (ours, theirs) => ours == theirs,
        }
    }
}

impl Versions {
    /// What enough Oracles agree on, and passes here. Fewer than that may be the dishonest ones, so their version is
    /// never given as the answer.
    pub fn proven(&self) -> Option<&Examination> {
        self.agreed().map(|version| &version.found)
    }

    pub fn is_agreed(&self, version: &Version) -> bool {
        version.found.accepted() && self.agreed().is_some_and(|agreed| agreed.says_the_same_as(version))
    }

    fn agreed(&self) -> Option<&Version> {
        let backers = |version: &Version| self.count(|other| other.found.accepted() && other.says_the_same_as(version));
        let best =
            self.versions.iter().filter(|version| version.found.accepted()).max_by_key(|version| backers(version))?;
        let has_a_rival = |other: &Version| !other.says_the_same_as(best) && backers(other) == backers(best);
        (backers(best) >= self.needed && !self.versions.iter().any(has_a_rival)).then_some(best)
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
    use earnest_evidence::{Body, Findings};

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
}
