//! The approved evidence of a query, and how far its Oracles agree on it.

use earnest_evidence::{Check, Examination};
use nostr::PublicKey;

/// Evidence that some Oracles approved, and what our own check of it finds.
#[derive(Debug, Clone)]
pub struct Version {
    pub oracles: Vec<PublicKey>,
    pub found: Examination,
    pub checks: Vec<Check>,
}

#[derive(Debug, Clone)]
pub struct Answer {
    /// One for each presentation or result that could be had.
    pub versions: Vec<Version>,
    /// How many Oracles it takes to be believed.
    pub needed: usize,
}

impl Version {
    /// Two sessions with one site never have the same bytes, so only what the site said is compared.
    fn says_the_same_as(&self, other: &Self) -> bool {
        match (self.found.body(), other.found.body()) {
            (None, None) => self.found.evidence == other.found.evidence,
            (ours, theirs) => ours == theirs,
        }
    }
}

impl Answer {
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
