//! Mints' names: which of them look the same, and how they are searched. Anyone can take any name.

use serde::Serialize;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_security::skeleton;

/// One sync meets old and new mints in any order, so a lead of fewer seconds than this says nothing.
const TELLING_LEAD: u64 = 10 * 60;

/// The warning that other mints have a name that looks like this one's. Every one of them gets it, whatever its rank.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct SharedName {
    /// How many other mints have the name.
    pub others: u64,
    /// The mint that this directory saw with the name first, which may be this one. `None` if several came together, or
    /// the user has long known one that is not listed.
    pub seen_first: Option<String>,
    /// The user's own that are not listed, and then the first few that were seen with the name. This mint may be among them.
    pub earliest: Vec<Namesake>,
}

/// One of the mints that share a name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Namesake {
    pub id: String,
    /// When this directory first saw it with the name, by its own clock, since an event's date can be made up.
    /// `None` if that was before it kept such times, or it is not listed with the name.
    pub seen_at: Option<u64>,
}

/// A mint that the user knows under a name, whether or not anyone has listed it so.
pub(crate) struct KnownMint {
    pub id: String,
    pub name_key: String,
}

/// All mints that have one name.
pub(crate) struct Namesakes {
    pub listed: u64,
    pub earliest: Vec<Namesake>,
    /// Those that the user knows under it, and that are not listed under it.
    pub unlisted: Vec<String>,
}

impl Namesakes {
    /// The warning for a mint with this name.
    pub fn warning(&self, mint: &str, is_listed_under_it: bool) -> Option<SharedName> {
        let is_one_of_them = is_listed_under_it || self.unlisted.iter().any(|id| id == mint);
        let others = (self.listed + self.unlisted.len() as u64).saturating_sub(is_one_of_them.into());
        let unlisted = self.unlisted.iter().map(|id| Namesake { id: id.clone(), seen_at: None });
        let earliest = unlisted.chain(self.earliest.iter().cloned()).collect();
        (others > 0).then(|| SharedName { others, seen_first: self.seen_first(), earliest })
    }

    fn seen_first(&self) -> Option<String> {
        // The directory has no time for these, and a copy must not pass for the older one by that.
        if !self.unlisted.is_empty() {
            return None;
        }
        let (first, later) = self.earliest.split_first()?;
        let seen_at = |mint: &Namesake| mint.seen_at.unwrap_or(0);
        later.iter().all(|mint| seen_at(mint) >= seen_at(first) + TELLING_LEAD).then(|| first.id.clone())
    }
}

/// A text that is equal for names that differ only by case, spacing, punctuation, accents, invisible characters or
/// letters that look alike. `None` for a name of which nothing is visible.
pub(crate) fn name_key(name: &str) -> Option<String> {
    let latin = name.nfkd().map(latin_lookalike).collect::<String>().to_lowercase();
    // Lowering the case brings new lookalikes, as `m` is to `rn`. An `I` has become an `l`, so an `i` has to as well.
    let shapes: String = skeleton(&latin).filter(|shape| !shape.is_whitespace()).collect();
    let mut key = shapes.replace('i', "l");
    if key.contains(char::is_alphanumeric) {
        key.retain(char::is_alphanumeric);
    }
    (!key.is_empty()).then_some(key)
}

/// The Latin letters that a character looks like, in its own case or else in the other: `м` counts as `М` does.
fn latin_lookalike(character: char) -> String {
    let cases = [character.to_string(), character.to_uppercase().collect(), character.to_lowercase().collect()];
    let mut shapes = cases.iter().map(|case| skeleton(case).collect::<String>());
    shapes.find(|shape| shape.is_ascii()).unwrap_or_else(|| character.to_string())
}

/// A name or a search without its case and accents, so that `cafe` finds `Café`.
pub(crate) fn search_form(text: &str) -> String {
    text.nfkd().filter(|character| !is_combining_mark(*character)).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_look_alike_have_one_key() {
        let copies = [
            "MINIBITS MINT",
            " minibits\u{a0} mint",
            "MinibitsMint",
            "Mini\u{200b}bits mint\u{3164}",
            "M\u{456}nibits mint",
            "\u{41c}INI\u{412}I\u{422}S MINT",
            "Minibits rnint",
            "MlNlBlTS MlNT",
            "Ｍinibíts-mint ⚡",
        ];
        for copy in copies {
            assert_eq!(name_key(copy), name_key("Minibits mint"), "{copy}");
        }
        assert_eq!(name_key("Монетный двор"), name_key("МОНЕТНЫЙ ДВОР"));
        assert_eq!(name_key("C0inos"), name_key("coinos"));
    }

    #[test]
    fn other_names_have_other_keys_and_an_invisible_one_has_none() {
        for [one, other] in [["Mint 2", "Mint 3"], ["Minibits", "Minibats"], ["🥜", "⚡"], ["造幣局", "銀行"]] {
            assert_ne!(name_key(one), name_key(other));
        }
        assert_eq!(name_key("\u{200b} \u{2060}"), None);
    }
}
