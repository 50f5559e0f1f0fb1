//! This home's FROST groups: making their keys, and having the shares at hand.

use std::{convert::Infallible, sync::Arc};

use earnest_protocol::frost::{Ceremony, CeremonyStatus, Group, Keyring, Outcome};
use earnest_protocol::{BountyId, Input, Machine};
use serde::Serialize;

use crate::engine::{Drives, Engine, Role};
use crate::store::Store;
use crate::{Error, Node, Result, Service, Update};

/// A home's part in one group.
#[derive(Debug, Clone, Serialize)]
pub struct Membership {
    pub group_id: BountyId,
    #[serde(flatten)]
    pub group: Group,
    #[serde(flatten)]
    pub status: CeremonyStatus,
}

pub(crate) struct MemberRole;

impl Role for MemberRole {
    type Machine = Ceremony;

    fn parties(ceremony: &Ceremony) -> Vec<nostr::PublicKey> {
        ceremony.group().members().to_vec()
    }

    async fn perform(_: &Arc<Engine<Self>>, _: &Ceremony, task: Infallible, _: u32) -> Result<Outcome> {
        match task {}
    }
}

fn ceremonies(store: &Store) -> Result<Vec<Ceremony>> {
    let newest_first = store.newest::<Ceremony>(u32::MAX)?;
    let mut ceremonies = Vec::new();
    for id in newest_first.into_iter().rev() {
        match store.load(id) {
            Err(Error::DamagedBounty(newer @ crate::UnreadableState::Newer(_))) => tracing::error!("{newer}"),
            Err(Error::DamagedBounty(_)) => {
                tracing::error!("group {:.8} in bounties.db is damaged, and was passed over", id)
            }
            state => ceremonies.extend(state?.map(|state| state.machine)),
        }
    }
    Ok(ceremonies)
}

pub(crate) fn keyring(store: &Store) -> Result<Arc<Keyring>> {
    let shares = ceremonies(store)?.iter().filter_map(Ceremony::share).cloned().collect();
    Ok(Keyring { shares, run: store.oracle_run()? }.into())
}

impl Node {
    /// This home's groups, oldest first.
    pub fn groups(&self) -> Result<Vec<Membership>> {
        Ok(ceremonies(&self.store)?.iter().map(Membership::from).collect())
    }

    /// Begins the key generation, or takes it up again, and sees it through for as long as `wait` says so. Every
    /// member has to ask for the same group. This home's Oracle carries on with one that is left unfinished.
    pub async fn join_group(&self, group: Group, mut wait: impl FnMut(&CeremonyStatus) -> bool) -> Result<Membership> {
        let id = group.id();
        let ceremony = self.with_env(|env| Ceremony::open(group, self.settings.relays.clone(), env))?;
        if self.store.insert(&ceremony, self.now())?.is_none() {
            self.change_group(id, Outcome::Resume(self.settings.relays.clone()))?;
        }
        let (engine, mut service): (_, Service<CeremonyStatus>) = Engine::start(self, MemberRole, Drives::One(id));
        let mut shown = None;
        while let Some(Update { status: status @ CeremonyStatus::Waiting { .. }, .. }) = service.next().await {
            if shown.as_ref() != Some(&status) && !wait(&status) {
                break;
            }
            shown = Some(status);
        }
        engine.flush(id).await?;
        Ok((&engine.load(id)?.machine).into())
    }

    /// Takes no more bounties with a group's key. An older group of the same members and threshold is then used again.
    pub fn retire_group(&self, id: BountyId) -> Result<Membership> {
        self.change_group(id, Outcome::Retire)
    }

    fn change_group(&self, id: BountyId, outcome: Outcome) -> Result<Membership> {
        let (engine, _service) = Engine::start(self, MemberRole, Drives::Nothing);
        Ok((&engine.step(id, Input::Outcome(outcome))?.machine).into())
    }

    /// Reads the shares anew, since another process may have made a group.
    pub(crate) fn reload_keyring(&self) -> Result<Arc<Keyring>> {
        let current = keyring(&self.store)?;
        *self.keyring.lock() = current.clone();
        Ok(current)
    }
}

impl From<&Ceremony> for Membership {
    fn from(ceremony: &Ceremony) -> Self {
        Self { group_id: ceremony.id(), group: ceremony.group().clone(), status: ceremony.status() }
    }
}
