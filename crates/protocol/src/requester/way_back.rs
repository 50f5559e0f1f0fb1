//! Getting the escrow of a failed try back before its locktime, by the Oracles' returns.

use std::collections::{BTreeMap, BTreeSet};

use nostr::secp256k1::schnorr::Signature;
use nostr::{PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use crate::message::Return;
use crate::releases::{Claimant, Releases};
use crate::{Amount, START_WITHIN, Step, Unlock};

/// How long the user waits for the returns. An Oracle that has heard nothing drops the Worker in less.
const PATIENCE_FOR_ORACLES: u64 = START_WITHIN + 2;
/// How long the user then waits for the mint, which outlasts the silence that clears a rate limit.
const PATIENCE_FOR_THE_MINT: u64 = 90;
const FIRST_POLL_PAUSE: u64 = 2;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WayBack {
    releases: Releases,
    returned_by: BTreeSet<PublicKey>,
    /// The signatures on the fee tokens of the Oracles that have given those back too.
    fee_signatures: BTreeMap<PublicKey, Vec<Signature>>,
    progress: Progress,
    /// Until when the user is kept waiting for the money. It is still taken if it comes later.
    awaited_until: Option<Timestamp>,
    next_poll_at: Option<Timestamp>,
    poll_pause: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Progress {
    /// Too few Oracles have returned the escrow.
    #[default]
    Collecting,
    /// The wallet is taking it back.
    Unlocked(Unlock),
    /// It is back, and netted this with the fees that came along.
    Taken { netted: Amount, at: Timestamp },
    /// The escrow was spent, or the mint now takes only the refund key.
    Closed,
}

impl WayBack {
    pub fn is_collecting(&self) -> bool {
        self.progress == Progress::Collecting
    }

    pub fn unlock(&self) -> Option<&Unlock> {
        if let Progress::Unlocked(unlock) = &self.progress { Some(unlock) } else { None }
    }

    pub fn fee_signatures(&self) -> &BTreeMap<PublicKey, Vec<Signature>> {
        &self.fee_signatures
    }

    pub fn netted(&self) -> Option<Amount> {
        if let Progress::Taken { netted, .. } = self.progress { Some(netted) } else { None }
    }

    pub fn taken_at(&self) -> Option<Timestamp> {
        if let Progress::Taken { at, .. } = self.progress { Some(at) } else { None }
    }

    pub fn returned_by(&self) -> &BTreeSet<PublicKey> {
        &self.returned_by
    }

    /// Whether the user is kept waiting for the money.
    pub fn is_awaited(&self) -> bool {
        self.awaited_until.is_some()
    }

    /// Takes an Oracle's return. One that does not hold against the lock still shows that this Oracle has decided.
    pub fn on_return(&mut self, oracle: PublicKey, message: Return, by: Claimant, step: &mut Step) {
        self.returned_by.insert(oracle);
        if !self.is_collecting() {
            return;
        }
        if let Some((token, commitment)) =
            by.sealed.tokens.fees.get(&oracle).zip(by.sealed.selection.commitment(oracle))
            && token.is_signed(commitment.fee_key, &message.fee_signatures)
        {
            self.fee_signatures.insert(oracle, message.fee_signatures);
        }
        if let Ok(Some(unlock)) = self.releases.take(oracle, message.release, by, step) {
            self.progress = Progress::Unlocked(unlock);
            self.awaited_until = Some(step.env.now + PATIENCE_FOR_THE_MINT);
            self.next_poll_at = None;
        }
    }

    /// Begins to wait for the returns, as the try has just failed.
    pub fn await_returns(&mut self, now: Timestamp) {
        if self.is_collecting() {
            self.awaited_until = Some(now + PATIENCE_FOR_ORACLES);
            self.poll_from(now + FIRST_POLL_PAUSE);
        }
    }

    /// Has the Oracles asked for their decisions at this time, and then after ever longer pauses.
    pub fn poll_from(&mut self, time: Timestamp) {
        self.next_poll_at = Some(time);
        self.poll_pause = FIRST_POLL_PAUSE;
    }

    pub fn is_poll_due(&self, now: Timestamp) -> bool {
        self.next_poll_at.is_some_and(|time| time <= now)
    }

    pub fn is_first_poll(&self) -> bool {
        self.poll_pause == FIRST_POLL_PAUSE
    }

    pub fn poll(&mut self, by: Claimant, step: &mut Step) {
        let mut awaited: Vec<_> = by.sealed.selection.oracles().collect();
        awaited.retain(|oracle| !self.releases.has_all_from(*oracle));
        self.releases.poll(&awaited, by, step);
        self.next_poll_at = Some(step.env.now + self.poll_pause).filter(|next| *next < by.sealed.selection.locktime);
        self.poll_pause *= 2;
    }

    pub fn stop_waiting_if_due(&mut self, now: Timestamp) {
        self.awaited_until.take_if(|until| *until <= now);
    }

    pub fn note_taken(&mut self, netted: Amount, now: Timestamp) {
        self.close();
        self.progress = Progress::Taken { netted, at: now };
    }

    /// Drops all but what has come back, and who has returned it.
    pub fn close(&mut self) {
        let progress = if self.netted().is_some() { self.progress.clone() } else { Progress::Closed };
        *self = Self { progress, returned_by: std::mem::take(&mut self.returned_by), ..Self::default() };
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        self.awaited_until.into_iter().chain(self.next_poll_at).min()
    }
}
