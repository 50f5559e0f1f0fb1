//! The directory's uses: reading it, and publishing to it.

use std::collections::BTreeSet;

use earnest_directory::publish::{BadDraft, EventDraft, review_filter};
use earnest_directory::{
    Detail, Directory, Entry, InfoFetcher, Invite, MintInfo, MintKind, MintSearch, Scheduler, SharedName, SyncOptions,
    Xray,
};
use earnest_net::Address;
use earnest_net::relay::Relays;
use earnest_wallet::{MintUrl, Wallet, parse_mint_url};
use nostr::PublicKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Error, ErrorCode, Home, Result, TrustedMint, input};

/// The most mints in one list for someone who is not the home's owner.
const MOST_MINTS_FOR_A_STRANGER: usize = 1000;

/// Which mints to list.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MintFilter {
    /// Part of the name or the URL, or a federation's invite code.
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
    /// The ids of those among them that the caller's wallet trusts.
    pub trusted: Vec<String>,
    /// Whether the limit has left some out.
    pub is_at_its_limit: bool,
    /// The most that this caller gets in one list, whatever limit it asks for.
    pub highest_limit: Option<usize>,
    /// Whether the directory has no mint at all.
    #[serde(skip)]
    pub is_directory_empty: bool,
    /// Whether the settings name a viewer of whom no follow list is known, so that the scores are the common ones.
    #[serde(skip)]
    pub is_viewer_unknown: bool,
}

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

impl Home {
    /// Lists the directory's mints, best first.
    pub async fn mints(&self, filter: MintFilter) -> Result<Mints> {
        let nuts = filter.nuts.unwrap_or_default();
        let nuts: Result<_, _> = nuts.split([',', ' ']).filter(|nut| !nut.is_empty()).map(str::parse).collect();
        let highest_limit = (!self.has_wallet_access()).then_some(MOST_MINTS_FOR_A_STRANGER);
        let limit = filter.limit.unwrap_or(if filter.all { usize::MAX } else { MintSearch::default().limit });
        let limit = limit.min(highest_limit.unwrap_or(usize::MAX));
        let search = MintSearch {
            viewer: None,
            search: filter.search.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()),
            kind: filter.kind,
            unit: filter.unit,
            nuts: nuts.map_err(|_| Error::usage("give the NUTs as numbers, as in 7,9,14").in_field("nuts"))?,
            network: filter.chain,
            holds_escrow: filter.escrow,
            online: filter.online,
            with_dead: filter.all,
            limit,
        };
        let named_viewer = self.config().viewer;
        let home = self.clone();
        self.read_directory(move |directory, viewer| {
            // One more is asked for, to learn whether there are more.
            let mut mints = directory.list(&MintSearch { viewer, limit: limit.saturating_add(1), ..search })?;
            let is_at_its_limit = mints.len() > limit;
            mints.truncate(limit);
            let mut trusted = home.trusted_mint_ids()?;
            trusted.retain(|id| mints.iter().any(|mint| mint.id == *id));
            let knows_viewer = named_viewer.map(|viewer| directory.knows_follows_of(viewer)).transpose()?;
            Ok(Mints {
                is_directory_empty: mints.is_empty() && first_match(directory, None)?.is_none(),
                is_viewer_unknown: knows_viewer == Some(false),
                mints,
                trusted,
                is_at_its_limit,
                highest_limit,
            })
        })
        .await
    }

    /// One mint with its reviews, probes and listers. `id` is its URL, or a federation's id or invite code. For the
    /// home's owner it can also be a trusted mint that nobody has listed.
    pub async fn mint(&self, id: &str) -> Result<Detail> {
        let id = mint_id(id)?;
        let home = self.clone();
        self.read_directory(move |directory, viewer| {
            if let Some(detail) = directory.detail_for(&id, viewer, &home.own_keys()?)? {
                return Ok(detail);
            }
            if home.trusted_mint_ids()?.contains(&id) {
                return Ok(directory.detail_of_unlisted(&id, home.info_in_wallet(&id)?)?);
            }
            let mut message = format!("the directory has nothing on {id}");
            if let Some(similar) = first_match(directory, Some(id))? {
                message += &format!(". It does list {}", similar.id);
            }
            Err(Error::new(ErrorCode::UnknownMint, message))
        })
        .await
    }

    /// The wallet, unless there is none or it is not the caller's. The directory works without one.
    fn wallet_if_any(&self) -> Result<Option<&Wallet>> {
        match self.wallet() {
            Err(error) if error.code == ErrorCode::NoWallet => Ok(None),
            wallet => Ok(Some(wallet?)),
        }
    }

    fn trusted_mint_ids(&self) -> Result<Vec<String>> {
        let Some(wallet) = self.wallet_if_any()? else { return Ok(Vec::new()) };
        Ok(wallet.trusted_mints()?.iter().map(ToString::to_string).collect())
    }

    /// A directory that also warns of the names of the caller's trusted mints, but for one that is only now being trusted.
    pub(crate) fn knowing_trusted_mints(&self, directory: Directory, newly_trusted: Option<&str>) -> Result<Directory> {
        if self.wallet_if_any()?.is_none() {
            return Ok(directory);
        }
        let trusted = self.trusted_mints()?.mints.into_iter().filter(|own| Some(own.mint.as_str()) != newly_trusted);
        Ok(directory.knowing(trusted.filter_map(|own| Some((own.mint, own.name?)))))
    }

    /// The keys whose reviews are the caller's. The viewer of a public directory is not its visitor.
    fn own_keys(&self) -> Result<Vec<PublicKey>> {
        let mut keys = Vec::from_iter(self.config().viewer.filter(|_| self.has_wallet_access()));
        if self.wallet_if_any()?.is_some() {
            keys.push(self.public_key()?);
        }
        Ok(keys)
    }

    /// What a trusted mint told the wallet when it was last reached.
    fn info_in_wallet(&self, mint: &str) -> Result<MintInfo> {
        let profile = self.wallet()?.profile(&parse_mint_url(mint)?)?.unwrap_or_default();
        let active = profile.keysets.iter().filter(|keyset| keyset.active);
        Ok(MintInfo {
            units: Vec::from_iter(BTreeSet::from_iter(active.map(|keyset| keyset.unit.to_string()))),
            nuts: profile.nuts.iter().map(|nut| u16::from(*nut)).collect(),
            fee_ppk: profile.sat_fee_ppk(),
            name: profile.name,
            version: profile.version,
            ..MintInfo::default()
        })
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
        let mut xray = self.for_strangers().read_directory(|directory, _| Ok(directory.xray()?)).await?;
        // A former relay's cursor stays stored, in case it comes back or another process still reads it.
        xray.relays.retain(|relay| self.config().node.relays.contains(&relay.url));
        Ok(xray)
    }

    /// Publishes a review under the home's key, in place of any earlier one. A rating is from 1 to 5. With a rating
    /// and no text, the text of the earlier review is kept.
    pub async fn review_mint(&self, id: &str, rating: Option<u8>, text: Option<&str>) -> Result<Published> {
        let text = match text {
            None if rating.is_some() => self.own_review_text(mint_id(id)?).await?,
            given => given.unwrap_or_default().to_owned(),
        };
        let draft = EventDraft::review(id, rating, &text).map_err(|fault| match fault {
            BadDraft::Mint => Error::usage(fault),
            BadDraft::Rating | BadDraft::Empty => Error::usage(fault).in_field("rating"),
            BadDraft::Text => Error::usage(fault).in_field("text"),
        })?;
        self.publish(draft).await
    }

    async fn own_review_text(&self, id: String) -> Result<String> {
        let own_key = self.public_key()?;
        // The directory lacks a review that another home with the same words has published.
        let relays = self.nostr_relays()?;
        let transport = Relays::new(self.net()?, relays.clone()).logging_in_as(self.keys()?);
        let published = earnest_node::fetch_newest(&transport, &relays, review_filter(own_key, &id)).await;
        let published = published.map_err(|error| Error::new(ErrorCode::NotPublished, error))?;
        let read = move |directory: &Directory, _| {
            directory.add(published)?;
            Ok(directory.detail_for(&id, None, &[own_key])?)
        };
        let detail = self.read_directory(read).await?;
        let own = detail.into_iter().flat_map(|detail| detail.opinions).find(|opinion| opinion.is_own);
        Ok(own.map(|opinion| opinion.text).unwrap_or_default())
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
        let directory = self.knowing_trusted_mints(directory, None)?;
        let viewer = self.viewer()?;
        mints.iter().map(|mint| Ok(directory.entry(&mint.to_string(), viewer)?)).collect()
    }

    /// The mints whose name looks like the one that a mint has given the wallet. It makes no directory either.
    pub(crate) fn namesakes_of(&self, mint: &TrustedMint, is_newly_trusted: bool) -> Result<Option<SharedName>> {
        let Some(name) = &mint.name else { return Ok(None) };
        let Some(directory) = Directory::open_existing(self.folder())? else { return Ok(None) };
        let directory = self.knowing_trusted_mints(directory, is_newly_trusted.then_some(&mint.mint))?;
        Ok(directory.shared_name(&mint.mint, name)?)
    }
}

fn mint_id(text: &str) -> Result<String> {
    earnest_directory::mint_id(text).ok_or_else(|| Error::usage(BadDraft::Mint))
}

fn first_match(directory: &Directory, search: Option<String>) -> Result<Option<Entry>> {
    Ok(directory.list(&MintSearch { search, limit: 1, ..MintSearch::all() })?.pop())
}
