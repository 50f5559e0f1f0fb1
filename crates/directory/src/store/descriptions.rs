//! What announcers say that a mint is. Anyone can announce any mint at any date, so the newest has no special say.

use earnest_store::Sql;
use nostr::PublicKey;
use rusqlite::Result;

use super::{Db, MentionKind, MintRow};
use crate::MintInfo;
use crate::parse::{Content, MintAnnouncement};

const SIGNERS_HEARD: usize = 16;

impl Db<'_> {
    /// A signer who announced the mint, and whom this info of it names.
    pub fn operator(self, mint: &MintRow, info: Option<&MintInfo>) -> Result<Option<PublicKey>> {
        for key in info.into_iter().flat_map(MintInfo::named_keys) {
            if self.has_listed(mint, key)? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// Takes the name and the network from the operator if there is one, else from most of the signers.
    pub(super) fn describe(self, mint: &mut MintRow, now: u64) -> Result<()> {
        let sql = "SELECT DISTINCT author FROM mentions WHERE mint = ? AND is_review = 0 ORDER BY author LIMIT ?";
        let signers = match self.operator(mint, mint.info.as_ref())? {
            Some(operator) => vec![operator],
            None => self.all(sql, (mint.row, SIGNERS_HEARD), |row| row.get(0).map(PublicKey::from_byte_array))?,
        };
        let mut said = Vec::<MintAnnouncement>::new();
        for signer in signers {
            let Some(event) = self.mention_by(mint, MentionKind::Announcement, signer)? else { continue };
            if let Content::Announcement(announcement) = self.body(event.row)? {
                said.push(announcement);
            }
        }
        let most_common = |field: fn(&MintAnnouncement) -> &Option<String>| {
            let values = || said.iter().filter_map(|announcement| field(announcement).as_ref());
            values().max_by_key(|value| values().filter(|other| other == value).count()).cloned()
        };
        mint.announced_name = most_common(|said| &said.name);
        mint.network = most_common(|said| &said.network);
        self.note_name(mint, now)
    }

    /// Whether a mint is on a network. Without an operator any signer's word will do, so nobody can hide it.
    pub fn is_on_network(self, mint: &MintRow, network: &str) -> Result<bool> {
        let network = network.to_lowercase();
        if mint.network.as_ref() == Some(&network) {
            return Ok(true);
        }
        let sql = "SELECT 1 FROM mentions JOIN events ON row = event
            WHERE mint = ? AND is_review = 0 AND body ->> '$.announcement.network' = ? LIMIT 1";
        let is_disputed = mint.listers > 1 && self.operator(mint, mint.info.as_ref())?.is_none();
        Ok(is_disputed && self.exists(sql, (mint.row, network))?)
    }
}
