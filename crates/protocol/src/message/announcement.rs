//! An Oracle's advertisement of itself. It proves that the key signed it, and nothing else.

use nostr::{Event, JsonUtil, Kind, PublicKey};
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::{EventDraft, Tags};
use super::{EscrowType, Factor, MAX_URLS, TOPIC, payload};
use crate::{Amount, Env, Ignored, Result, Signed};

pub const ANNOUNCEMENT_KIND: Kind = Kind::Custom(30088);
pub const ORACLE_TOPIC: &str = "earnest-oracle";
const MAX_ANNOUNCEMENT: usize = 16 << 10;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announcement {
    pub name: String,
    pub description: Option<String>,
    pub fee_ppm: u32,
    pub supported_factors: Vec<Factor>,
    #[serde(deserialize_with = "known_escrow_types")]
    pub supported_escrow_types: Vec<EscrowType>,
    pub min_bounty_sats: Option<Amount>,
    pub max_bounty_sats: Option<Amount>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mints: Vec<crate::MintUrl>,
    /// The Oracle's inboxes.
    pub relays: Vec<Url>,
    pub endpoint: Option<Url>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blossom_servers: Vec<Url>,
    /// The FROST groups in which it holds a share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<AnnouncedGroup>,
    /// What it can tell of a Worker's address, if it says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub places: Option<earnest_evidence::PlaceCoverage>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AnnouncedGroup {
    #[schemars(with = "Vec<String>")]
    pub members: Vec<PublicKey>,
    pub threshold: usize,
    #[schemars(with = "String")]
    pub key: cashu::PublicKey,
}

/// Skips unknown escrow types: an Oracle that also offers those of a later version is still of use.
fn known_escrow_types<'de, D: serde::Deserializer<'de>>(names: D) -> Result<Vec<EscrowType>, D::Error> {
    Ok(Vec::<String>::deserialize(names)?.iter().filter_map(|name| name.parse().ok()).collect())
}

impl Announcement {
    /// Signs the announcement, and fails for just the reasons that would make others ignore it.
    pub fn sign(&self, env: &mut Env) -> Result<Signed<Self>> {
        let mut draft = EventDraft::new(ANNOUNCEMENT_KIND).tag(["d", TOPIC]).tag(["t", ORACLE_TOPIC]);
        for factor in self.supported_factors.iter().map(<&str>::from) {
            draft = draft.tag(["t", &format!("{ORACLE_TOPIC}-{factor}")]);
        }
        Self::read(draft.sign(payload::encode(self), env.identity, env))
    }

    pub fn read(event: Event) -> Result<Signed<Self>> {
        ensure!(event.as_json().len() <= MAX_ANNOUNCEMENT, Ignored::TooLarge);
        ensure!(event.kind == ANNOUNCEMENT_KIND && Tags(&event).value("d") == Ok(TOPIC), Ignored::Foreign);
        event.verify().map_err(|_| Ignored::Forged)?;
        let mut body: Self = payload::decode(&event.content)?;
        let longest_list = body.relays.len().max(body.blossom_servers.len()).max(body.mints.len());
        ensure!(longest_list <= MAX_URLS, Ignored::content("lists too many servers"));
        body.supported_factors.retain(|factor| *factor != Factor::Other);
        Ok(Signed { event, body })
    }
}
