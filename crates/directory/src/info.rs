//! A mint's `/v1/info`. Real ones differ from NUT-06 and from each other, so whatever cannot be read is left out.

use earnest_mints::Features;
use itertools::Itertools;
use nostr::nips::nip19::Nip19Profile;
use nostr::{FromBech32, PublicKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::parse::{MAX_NAME, MAX_TEXT, MAX_URLS, text};

const MAX_CONTACTS: usize = 4;

/// What a mint says of itself. All of it is the mint's own word.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct MintInfo {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub motd: Option<String>,
    /// The x-coordinate of its `pubkey`.
    #[schemars(with = "Option<String>")]
    pub pubkey: Option<PublicKey>,
    /// The keys that the mint gives as `nostr` contacts.
    #[schemars(with = "Vec<String>")]
    pub contacts: Vec<PublicKey>,
    pub urls: Vec<String>,
    pub nuts: Vec<u16>,
    pub units: Vec<String>,
    pub deposits_disabled: bool,
    pub withdrawals_disabled: bool,
    /// The fee of its cheapest active keyset in `/v1/keysets`, among those in sats if it has any.
    pub fee_ppk: Option<u64>,
}

impl MintInfo {
    /// Reads an info. `None` unless the body is a JSON object with something of a mint in it.
    pub fn parse(body: &Value) -> Option<Self> {
        let nuts = body.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case("nuts"));
        let nuts = nuts.map_or(&Value::Null, |(_, nuts)| nuts);
        if nuts.is_null() && ["name", "pubkey", "version"].iter().all(|key| body[key].is_null()) {
            return None;
        }
        let is_on = |setting: &Value| setting["supported"] != false && setting["disabled"] != true && *setting != false;
        let listed = nuts.as_object().into_iter().flatten().filter(|(_, setting)| is_on(setting));
        let methods = ["4", "5"].into_iter().flat_map(|nut| items(&nuts[nut]["methods"]));
        let units = methods.take(64).filter_map(|method| text(field(method, "unit", 1), 20));
        let urls = items(&body["urls"]).filter_map(|url| earnest_net::base_url(&text(url, 512)?));
        let key = body["pubkey"].as_str().unwrap_or_default();
        // A compressed key has one byte before its x-coordinate.
        let x = if key.len() == 66 { key.get(2..) } else { Some(key) };
        Some(Self {
            name: text(&body["name"], MAX_NAME),
            version: text(&body["version"], MAX_NAME),
            description: text(&body["description"], MAX_TEXT),
            motd: text(&body["motd"], MAX_TEXT),
            pubkey: x.and_then(|x| PublicKey::from_hex(x).ok()),
            contacts: nostr_contacts(&body["contact"]),
            urls: urls.take(MAX_URLS).collect(),
            nuts: listed.filter_map(|(number, _)| number.parse().ok()).take(100).sorted().collect(),
            units: units.map(|unit| unit.to_lowercase()).unique().collect(),
            deposits_disabled: nuts["4"]["disabled"] == true,
            withdrawals_disabled: nuts["5"]["disabled"] == true,
            fee_ppk: None,
        })
    }

    pub(crate) fn add_keysets(&mut self, body: &Value) {
        let active = items(&body["keysets"]).filter(|keyset| keyset["active"] == true);
        let fees = active.map(|keyset| (keyset["unit"] != "sat", keyset["input_fee_ppk"].as_u64().unwrap_or(0)));
        self.fee_ppk = fees.min().map(|(_, ppk)| ppk);
    }

    /// The keys that the mint names as its own.
    pub fn named_keys(&self) -> Vec<PublicKey> {
        self.pubkey.iter().chain(&self.contacts).copied().unique().collect()
    }

    pub fn needs_login(&self) -> bool {
        self.features().needs_login()
    }

    pub fn holds_escrow(&self) -> bool {
        self.features().holds_escrow()
    }

    fn features(&self) -> Features {
        let issues_sats = self.units.iter().any(|unit| unit == "sat");
        Features::new(self.version.as_deref(), self.nuts.iter().copied(), issues_sats)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A field of an entry, which older mints write as a pair and newer ones as an object.
fn field<'a>(entry: &'a Value, name: &str, position: usize) -> &'a Value {
    if entry.is_array() { &entry[position] } else { &entry[name] }
}

pub(crate) fn nostr_contacts(contacts: &Value) -> Vec<PublicKey> {
    items(contacts).filter_map(nostr_key).take(MAX_CONTACTS).collect()
}

fn nostr_key(contact: &Value) -> Option<PublicKey> {
    if !field(contact, "method", 0).as_str()?.eq_ignore_ascii_case("nostr") {
        return None;
    }
    let text = field(contact, "info", 1).as_str()?.trim();
    let in_profile = || Some(Nip19Profile::from_bech32(text.trim_start_matches("nostr:")).ok()?.public_key);
    PublicKey::parse(text).ok().or_else(in_profile)
}
