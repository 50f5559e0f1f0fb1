//! Finding, from the seed alone, the escrows that a lost home had open as a Requester or as a Worker.
//!
//! An escrow's tokens are in its selection, and all keys that open and spend those come from the seed. So a restore
//! finds the selections, asks the mint which are unspent, and stores a role state for each. The machines do the rest.

mod own_requests;
mod own_work;
mod search;

use std::collections::HashMap;

use earnest_protocol::message::{Request, Sealed};
use earnest_protocol::requester::Requester;
use earnest_protocol::worker::Worker;
use earnest_protocol::{Machine, MintUrl, RoleState, Signed};
use earnest_wallet::RestoreProgress;
use itertools::Itertools;
use nostr::PublicKey;

use self::search::Search;
use crate::node::token;
use crate::{Node, RecoveredBounty, RecoveryReport, Result};

/// A bounty's last selection that could be found.
struct Found {
    request: Signed<Request>,
    sealed: Sealed,
}

impl Node {
    /// Looks for the home's unspent escrows on its relays and at Oracles: these, and those that it finds named. It
    /// takes up each that the home does not know of, and then goes through all that is unfinished as [`Self::recover`]
    /// does. It waits out a mint's rate limit, and is safe to repeat.
    pub async fn restore_bounties(
        &self,
        oracles: &[PublicKey],
        tell: impl Fn(&MintUrl, RestoreProgress),
    ) -> Result<RecoveryReport> {
        let search = Search::new(self);
        let mailboxes = self.mailboxes_of(oracles).await;
        let requesters = own_requests::find(&search, &mailboxes).await?;
        let workers = own_work::find(&search, &mailboxes).await?;

        let mut restored = Vec::new();
        for requester in self.keep_unspent(requesters, requesters_escrow, &search, &tell).await? {
            restored.extend(self.take_up(&requester, |stored| stored.is_behind(&requester.machine), &search));
        }
        for worker in self.keep_unspent(workers, workers_escrow, &search, &tell).await? {
            restored.extend(self.take_up(&worker, |stored| stored.is_behind(&worker.machine, self.now()), &search));
        }

        let mut report = if restored.is_empty() { RecoveryReport::default() } else { self.recover().await? };
        report.bounties.retain(|known| !restored.iter().any(|new| (new.id, new.role) == (known.id, known.role)));
        report.bounties.extend(restored);
        report.problems.extend(search.into_problems());
        Ok(report)
    }

    /// Those of the bounties whose escrow is unspent. Each mint is asked about all of its escrows together.
    async fn keep_unspent<M: Machine>(
        &self,
        states: Vec<RoleState<M>>,
        escrow_of: fn(&M) -> Option<&Sealed>,
        search: &Search<'_>,
        tell: &impl Fn(&MintUrl, RestoreProgress),
    ) -> Result<Vec<RoleState<M>>> {
        let with_token = |state: RoleState<M>| Some((token(&escrow_of(&state.machine)?.tokens.escrow).ok()?, state));
        let by_mint = states.into_iter().filter_map(with_token).into_group_map_by(|(escrow, _)| escrow.mint().clone());
        let mut unspent = Vec::new();
        for (mint, bounties) in by_mint {
            let (escrows, states): (Vec<_>, Vec<_>) = bounties.into_iter().unzip();
            match self.wallet.are_spent(&mint, &escrows, |progress| tell(&mint, progress)).await {
                Ok(are_spent) => unspent.extend(states.into_iter().zip(are_spent).filter(|(_, is_spent)| !is_spent)),
                Err(error) => search.note_unchecked(&mint, &error),
            }
        }
        Ok(unspent.into_iter().map(|(state, _)| state).collect())
    }

    /// Stores a restored state, unless the home has one that is as far. One from an old backup may not be.
    fn take_up<M: Machine>(
        &self,
        state: &RoleState<M>,
        is_behind: impl FnOnce(&M) -> bool,
        search: &Search<'_>,
    ) -> Option<RecoveredBounty> {
        let id = state.machine.id();
        let newer = |stored: &RoleState<M>| Ok(if is_behind(&stored.machine) { state } else { stored }.clone());
        let change = match self.store.insert(state, self.now()) {
            Ok(None) => self.store.update(id, self.now(), None, newer).map(|change| change.number),
            inserted => inserted,
        };
        change.inspect_err(|error| search.note(format!("bounty {id:.8}: {error}"))).ok()??;
        Some(RecoveredBounty { id, role: state.machine.status().into().role(), has_moved: true })
    }
}

fn requesters_escrow(requester: &Requester) -> Option<&Sealed> {
    requester.funded()?.sealed()
}

fn workers_escrow(worker: &Worker) -> Option<&Sealed> {
    Some(&worker.hired()?.sealed)
}

/// The last try of each bounty. A further try begins only once the escrow before it is spent.
fn last_tries(found: impl IntoIterator<Item = Found>) -> Vec<Found> {
    let in_order = found.into_iter().sorted_by_key(|one| one.sealed.selection.try_number);
    HashMap::<_, _>::from_iter(in_order.map(|one| (one.request.id(), one))).into_values().collect()
}
