//! An Oracle's signed counts for the Workers that it has judged. They say nothing of any bounty or Requester.

use std::collections::BTreeMap;

use nostr::{Event, Kind, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::addressable::Addressable;
use super::payload;
use crate::{Count, Env, Ignored, Result, Signed};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerCounts {
    pub workers: BTreeMap<PublicKey, Count>,
}

impl WorkerCounts {
    pub const KIND: Kind = Kind::Custom(30090);
    /// The seconds for which counts hold.
    pub const LIFETIME: u64 = 7 * 24 * 60 * 60;
    /// As many as fit into a message of 16 KiB, past which some relays take none.
    pub const MAX_WORKERS: usize = 120;
    const FORM: Addressable = Addressable { kind: Self::KIND, lifetime: Self::LIFETIME, max_bytes: 16_000 };

    /// Signs the counts, and fails for just the reasons that would make others ignore them.
    pub fn sign(&self, env: &mut Env) -> Result<Signed<Self>> {
        Self::read(Self::FORM.sign(payload::encode(self), env), env.now)
    }

    /// Reads counts that hold at this time.
    pub fn read(event: Event, now: Timestamp) -> Result<Signed<Self>> {
        let body: Self = Self::FORM.read(&event, now)?;
        ensure!(body.workers.len() <= Self::MAX_WORKERS, Ignored::content("names too many Workers"));
        Ok(Signed { event, body })
    }
}
