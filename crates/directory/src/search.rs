//! Which mints a list is to have.

use nostr::PublicKey;

use crate::names::search_form;
use crate::store::{Db, MintRow};
use crate::{MintInfo, MintKind, MintStatus};

const USUAL_LIMIT: usize = 50;
const HIDDEN_AFTER_OFFLINE_FOR: u64 = 7 * 24 * 60 * 60;

/// Which mints to list. The filters on units, NUTs and escrow go by a mint's live info, never by an announcement.
#[derive(Debug, Clone)]
pub struct MintSearch {
    /// Whose follows count most.
    pub viewer: Option<PublicKey>,
    /// Part of the id or the name, in any case and with or without accents, or a federation's invite code.
    pub search: Option<String>,
    pub kind: Option<MintKind>,
    pub unit: Option<String>,
    pub nuts: Vec<u16>,
    pub network: Option<String>,
    pub holds_escrow: bool,
    pub online: bool,
    /// Whether to list the mints that have been offline for over a week too.
    pub with_dead: bool,
    pub limit: usize,
}

impl Default for MintSearch {
    fn default() -> Self {
        Self { with_dead: false, limit: USUAL_LIMIT, ..Self::all() }
    }
}

impl MintSearch {
    /// A search that hides and cuts nothing.
    pub fn all() -> Self {
        Self {
            viewer: None,
            search: None,
            kind: None,
            unit: None,
            nuts: Vec::new(),
            network: None,
            holds_escrow: false,
            online: false,
            with_dead: true,
            limit: usize::MAX,
        }
    }

    pub(crate) fn needs_info(&self) -> bool {
        self.unit.is_some() || !self.nuts.is_empty() || self.holds_escrow || self.online
    }

    pub(crate) fn admits(&self, db: Db, text: Option<&SearchText>, mint: &MintRow) -> rusqlite::Result<bool> {
        let fits = |info: &MintInfo| {
            self.unit.iter().all(|unit| info.units.iter().any(|offered| offered.eq_ignore_ascii_case(unit)))
                && self.nuts.iter().all(|nut| info.nuts.contains(nut))
                && (!self.holds_escrow || info.holds_escrow())
        };
        // This goes by the last probe, not the clock: a mint that nobody has asked for a week is not known to be dead.
        let is_dead = mint.failing_since.is_some_and(|since| mint.checked_at > Some(since + HIDDEN_AFTER_OFFLINE_FOR));
        Ok(text.is_none_or(|text| text.finds(mint))
            && self.kind.is_none_or(|kind| kind == MintKind::of(&mint.id))
            && (!self.needs_info() || mint.info.as_ref().is_some_and(fits))
            && (!self.online || mint.status() == MintStatus::Online)
            && (self.with_dead || !is_dead)
            && self.network.as_ref().map_or(Ok(true), |network| db.is_on_network(mint, network))?)
    }
}

/// The text of a search, in the forms in which it is looked for.
pub(crate) struct SearchText {
    /// Part of a name or an id. No id ends in a slash, although a URL that is pasted often does.
    pub part: String,
    /// The mint that the whole text names, as an invite code does.
    pub id: Option<String>,
}

impl SearchText {
    pub fn new(text: &str) -> Self {
        Self { part: search_form(text.trim_end_matches('/')), id: crate::mint_id(text) }
    }

    fn finds(&self, mint: &MintRow) -> bool {
        self.id.as_ref() == Some(&mint.id)
            || mint.id.to_lowercase().contains(&self.part)
            || mint.name().is_some_and(|name| search_form(name).contains(&self.part))
    }
}
