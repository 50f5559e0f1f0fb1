//! The directory's uses: syncing it, reading it, and publishing to it.

use std::path::Path;

use earnest_directory::publish::{BadDraft, EventDraft};
use earnest_directory::{
    Counters, Detail, Directory, Entry, InfoFetcher, Invite, MintKind, MintSearch, RelayState, Scheduler, SyncOptions,
    Xray,
};
use earnest_net::Address;
use earnest_net::relay::Relays;
use earnest_wallet::MintUrl;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Error, ErrorCode, Home, Result, input};

const MAX_IMPORT: usize = 256 << 20;
/// The most mints in one list for someone who is not the home's owner.
const MOST_MINTS_FOR_A_STRANGER: usize = 1000;

/// Which mints to list.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MintFilter {
    /// Part of the name or the URL.
    pub search: Option<String>,
    /// Only Cashu mints, or only federations.
    pub kind: Option<MintKind>,
    /// Only those that issue this unit.
    pub unit: Option<String>,
    /// Only those that support these NUTs, as in `7,9,14`.
    pub nuts: Option<String>,
    /// Only those on this Bitcoin network.
    pub chain: Option<String>,
    /// Only those that can hold an escrow.
    pub escrow: bool,
    /// Only those that answered their last probe.
    pub online: bool,
    /// Also those that have been offline for a week, and with no limit unless one is given.
    pub all: bool,
    /// How many at most: by default 50, and for a stranger never over 1000.
    pub limit: Option<usize>,
}

/// A list of mints.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Mints {
    /// The mints and federations, best first.
    pub mints: Vec<Entry>,
    /// Whether the limit may have left some out.
    #[serde(skip)]
    pub is_at_its_limit: bool,
    /// Whether the directory has no mint at all.
    #[serde(skip)]
    pub is_directory_empty: bool,
    /// Whether the settings name a viewer of whom no follow list is known, so that the scores are the common ones.
    #[serde(skip)]
    pub is_viewer_unknown: bool,
}

/// How far the syncing of the directory has come.
#[derive(Debug, Serialize)]
pub struct Synced {
    /// What has come in since the sync began.
    #[serde(flatten)]
    pub counters: Counters,
    /// How far each relay has been read.
    pub relays: Vec<RelayState>,
}

/// Whether a sync also asks each mint about itself, which shows the mint our address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Probing {
    /// Each mint in the directory is asked.
    On,
    /// No mint is contacted.
    Off,
}

/// What a sync reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncScope {
    /// What is new on each relay.
    New,
    /// Each relay from its beginning.
    Everything,
    /// What is new, for a server that goes on without it if the settings name only mailboxes.
    NewIfAnyRelay,
}

/// A sync of the directory, which runs once or follows the relays until it is stopped or dropped.
pub struct MintSync(Scheduler);

/// A review or an announcement that a relay has taken.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Published {
    /// The event's id.
    pub id: String,
    /// The signed event.
    #[schemars(with = "serde_json::Value")]
    pub event: nostr::Event,
    /// The relays that took it.
    pub relays: Vec<Url>,
    /// Why the others did not.
    pub problems: Vec<String>,
    /// For the announcement of a Cashu mint, whether the mint's info fails to name this home's key.
    #[serde(skip)]
    pub is_by_a_third_party: bool,
}

impl MintSync {
    /// Reads the relays to their ends, and then probes the mints.
    pub async fn run_once(&self) -> Result<Synced> {
        let relays = self.0.sync_once().await?;
        Ok(Synced { counters: self.0.snapshot()?, relays })
    }

    /// Begins to take in events as they come.
    pub async fn follow(&self) {
        self.0.start().await;
    }

    /// Stops following, and stores what has come.
    pub async fn stop(&self) {
        self.0.stop().await;
    }

    /// How far it has come by now.
    pub fn progress(&self) -> Result<Synced> {
        Ok(Synced { counters: self.0.snapshot()?, relays: self.0.relays()? })
    }
}

impl Home {
    /// Prepares a sync of the directory with the home's relays.
    pub fn sync_mints(&self, scope: SyncScope, probing: Probing) -> Result<MintSync> {
        self.relays()?;
        let relays = match scope {
            SyncScope::NewIfAnyRelay => self.nostr_relays().unwrap_or_default(),
            SyncScope::New | SyncScope::Everything => self.nostr_relays()?,
        };
        let options = SyncOptions {
            viewer: self.viewer()?,
            probe: probing == Probing::On,
            in_full: scope == SyncScope::Everything,
            ..SyncOptions::from_relays(relays)
        };
        Ok(MintSync(Scheduler::new(self.directory()?, self.net()?, options)?))
    }

    /// Takes in the events of a file of JSON, or of stdin for `-`.
    pub fn import_events(&self, file: &Path) -> Result<Counters> {
        let counters = self.directory()?.import(&input::read_text(file, MAX_IMPORT)?)?;
        if counters.received == counters.refused_by_reason.get("unreadable").copied().unwrap_or(0) {
            return Err(Error::new(ErrorCode::NoEvents, format!("{} holds no Nostr events as JSON", file.display())));
        }
        Ok(counters)
    }

    /// Lists the directory's mints, best first.
    pub async fn mints(&self, filter: MintFilter) -> Result<Mints> {
        let nuts = filter.nuts.unwrap_or_default();
        let nuts: Result<_, _> = nuts.split([',', ' ']).filter(|nut| !nut.is_empty()).map(str::parse).collect();
        let mut limit = filter.limit.unwrap_or(if filter.all { usize::MAX } else { MintSearch::default().limit });
        if !self.has_wallet_access() {
            limit = limit.min(MOST_MINTS_FOR_A_STRANGER);
        }
        let search = MintSearch {
            viewer: None,
            search: filter.search.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()),
            kind: filter.kind,
            unit: filter.unit,
            nuts: nuts.map_err(|_| Error::usage("`nuts` is a list of numbers, as in 7,9,14"))?,
            network: filter.chain,
            holds_escrow: filter.escrow,
            online: filter.online,
            with_dead: filter.all,
            limit,
        };
        let named_viewer = self.config().viewer;
        self.read_directory(move |directory, viewer| {
            let mints = directory.list(&MintSearch { viewer, ..search })?;
            let is_directory_empty = mints.is_empty() && first_match(directory, None)?.is_none();
            let is_at_its_limit = mints.len() == limit;
            let knows_viewer = named_viewer.map(|viewer| directory.knows_follows_of(viewer)).transpose()?;
            Ok(Mints { mints, is_at_its_limit, is_directory_empty, is_viewer_unknown: knows_viewer == Some(false) })
        })
        .await
    }

    /// One mint with its reviews, probes and listers. `id` is its URL, or a federation's id or invite code.
    pub async fn mint(&self, id: &str) -> Result<Detail> {
        let id = mint_id(id)?;
        self.read_directory(move |directory, viewer| {
            if let Some(detail) = directory.detail(&id, viewer)? {
                return Ok(detail);
            }
            let mut message = format!("the directory has nothing on {id}");
            if let Some(similar) = first_match(directory, Some(id))? {
                message += &format!(". It does list {}", similar.id);
            }
            Err(Error::new(ErrorCode::UnknownMint, message))
        })
        .await
    }

    /// Asks a Cashu mint that is in the directory about itself.
    pub async fn probe_mint(&self, id: &str) -> Result<()> {
        let id = mint_id(id)?;
        let directory = self.directory()?;
        if directory.entry(&id, None)?.is_some_and(|entry| entry.kind == MintKind::Cashu) {
            Scheduler::new(directory, self.net()?, SyncOptions::from_relays(Vec::new()))?.probe(&id).await?;
        }
        Ok(())
    }

    /// The directory's counters, relays and filters, and the way that each kind of event takes.
    pub async fn xray(&self) -> Result<Xray> {
        // It is the same for everyone, so the wallet is not opened for a viewer.
        self.for_strangers().read_directory(|directory, _| Ok(directory.xray()?)).await
    }

    /// Publishes a review under the home's key, in place of any earlier one. A rating is from 1 to 5.
    pub async fn review_mint(&self, id: &str, rating: Option<u8>, text: &str) -> Result<Published> {
        self.publish(EventDraft::review(id, rating, text).map_err(Error::usage)?).await
    }

    /// Announces a mint by its URL, or a federation by its invite code, on that Bitcoin network.
    pub async fn announce_mint(&self, id: &str, chain: &str) -> Result<Published> {
        if Invite::decode(id).is_some() {
            return self.publish(EventDraft::fedimint_announcement(id, chain).map_err(Error::usage)?).await;
        }
        let address = Address::configured(input::url(id, "https")?);
        let own_key = self.public_key()?;
        let unreadable = |why| Error::new(ErrorCode::MintUnreachable, format!("its /v1/info cannot be read: {why}"));
        let info = InfoFetcher::fetch_now(&self.net()?, &address).await.map_err(unreadable)?.info;
        let draft = EventDraft::cashu_announcement(address.url.as_str(), &info, chain).map_err(Error::usage)?;
        Ok(Published { is_by_a_third_party: !info.named_keys().contains(&own_key), ..self.publish(draft).await? })
    }

    async fn publish(&self, draft: EventDraft) -> Result<Published> {
        let keys = self.keys()?;
        let transport = Relays::new(self.net()?, self.nostr_relays()?).logging_in_as(keys.clone());
        let sent = self.directory()?.publish(draft, &keys, &transport).await?;
        let relays = sent.taken_by();
        let problems = sent.problems();
        if relays.is_empty() {
            return Err(Error::new(ErrorCode::NotPublished, format!("no relay took it: {}", problems.join("; "))));
        }
        Ok(Published { id: sent.event.id.to_hex(), event: sent.event, relays, problems, is_by_a_third_party: false })
    }

    /// What the directory has on each of these mints. It makes no request, and no directory where there is none.
    pub(crate) fn directory_entries(&self, mints: &[MintUrl]) -> Result<Vec<Option<Entry>>> {
        if mints.is_empty() {
            return Ok(Vec::new());
        }
        let Some(directory) = Directory::open_existing(self.folder())? else { return Ok(vec![None; mints.len()]) };
        let viewer = self.viewer()?;
        mints.iter().map(|mint| Ok(directory.entry(&mint.to_string(), viewer)?)).collect()
    }
}

fn mint_id(text: &str) -> Result<String> {
    earnest_directory::mint_id(text).ok_or_else(|| Error::usage(BadDraft::Mint))
}

fn first_match(directory: &Directory, search: Option<String>) -> Result<Option<Entry>> {
    Ok(directory.list(&MintSearch { search, limit: 1, ..MintSearch::all() })?.pop())
}
