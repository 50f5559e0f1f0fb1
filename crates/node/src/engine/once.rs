//! Drives a bounty as far as it goes right now, with no waiting and no retries.

use std::collections::HashSet;
use std::sync::Arc;

use earnest_protocol::{BountyId, Effect, Input, Machine, Standing};

use super::{Engine, Role};
use crate::Error;

impl<R: Role> Engine<R> {
    /// Gives the last fault that held the bounty up, if any did. The caller has caught up on it.
    pub async fn drive_once(self: &Arc<Self>, id: BountyId) -> Result<Option<Error>, Error> {
        let (mut tried, mut fault) = (HashSet::from([Effect::Listen]), None);
        loop {
            let query = match self.step(id, Input::Time) {
                Ok(query) if query.machine.standing() != Standing::Forgotten => query,
                Ok(_) | Err(Error::NoSuchBounty(_)) => return Ok(None),
                Err(other) => return Err(other),
            };
            let Some(effect) = query.effects().into_iter().find(|effect| tried.insert(*effect)) else {
                return Ok(fault);
            };
            match self.attempt(id, effect, 0).await {
                Ok(()) | Err(Error::NotPossible(_) | Error::NoSuchBounty(_)) => {}
                Err(error) => fault = Some(error),
            }
        }
    }
}
