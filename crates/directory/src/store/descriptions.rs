//! What announcers say that a mint is. Anyone can announce any mint at any date, so the newest has no special say.

use earnest_store::Sql;
use nostr::PublicKey;

use super::{Db, MintRow};
use crate::parse::{Content, MintAnnouncement};
use crate::{Error, MintInfo};

const SIGNERS_HEARD: usize = 16;

impl Db<'_> {
    /// A signer who announced the mint, and whom this info of it names.
    pub fn operator(self, mint: &MintRow, info: Option<&MintInfo>) -> Result<Option<PublicKey>, Error> {
        for key in info.into_iter().flat_map(MintInfo::named_keys) {
            if self.has_listed(mint, key)? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// Takes the name and the network from the operator if there is one, else from most of the signers.
    pub(super) fn describe(self, mint: &mut MintRow) -> Result<(), Error> {
        let sql = format!(
            "SELECT DISTINCT author FROM mentions WHERE mint = ? AND is_review = 0 ORDER BY author LIMIT {SIGNERS_HEARD}"
        );
        let signers = match self.operator(mint, mint.info.as_ref())? {
            Some(operator) => vec![operator],
            None => self.0.all(&sql, [mint.row], |row| row.get(0).map(PublicKey::from_byte_array))?,
        };
        let mut said = Vec::<MintAnnouncement>::new();
        for signer in signers {
            if let Some(Content::Announcement(announcement)) =
                self.mention_by(mint, false, signer)?.map(|event| event.body)
            {
                said.push(announcement);
            }
        }
        let most_common = |field: fn(&MintAnnouncement) -> &Option<String>| {
            let values = || said.iter().filter_map(|announcement| field(announcement).as_ref());
            values().max_by_key(|value| values().filter(|other| other == value).count()).cloned()
        };
        (mint.announced_name, mint.network) = (most_common(|said| &said.name), most_common(|said| &said.network));
        Ok(())
    }

    /// Without an operator any signer's word will do, so that nobody can hide a mint from a filter.
    pub fn is_on_network(self, mint: &MintRow, network: &str) -> Result<bool, Error> {
        let network = network.to_lowercase();
        if mint.network.as_ref() == Some(&network) {
            return Ok(true);
        }
        let sql = "SELECT 1 FROM mentions JOIN events ON row = event
            WHERE mint = ? AND is_review = 0 AND body ->> '$.announcement.network' = ? LIMIT 1";
        Ok(mint.listers > 1
            && self.operator(mint, mint.info.as_ref())?.is_none()
            && self.0.one(sql, (mint.row, network), |_| Ok(()))?.is_some())
    }
}
