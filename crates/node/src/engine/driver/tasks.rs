//! Carrying out an effect: trying it, backing off, and stepping with what came of it.

use std::collections::HashSet;

use earnest_protocol::{BountyId, Effect, Input, Machine, Standing, retry_delay};
use earnest_store::lock;

use super::{Driver, DriverIo, Drives};
use crate::engine::CLOCK_TICK;
use crate::{Error, Result};

impl<M: Machine> Driver<M> {
    /// The task of one effect, which tries it until what came of it is stored.
    pub async fn see_through(&self, io: &impl DriverIo<M>, id: BountyId, effect: Effect<M::Task>) {
        let mut failures = 0;
        while let Err(error) = self.attempt(io, id, effect, failures).await {
            match error {
                // Another process has deleted the bounty.
                Error::NoSuchBounty(_) => return drop(lock(&self.running).tasks.remove(&id)),
                Error::NotPossible(_) => tracing::debug!("{id}: {error}"),
                _ => tracing::warn!(bounty = %format_args!("{:.8}", id), "{error}; trying again"),
            }
            // A rate limit says when to come back, and is no failure of the task.
            if let Some(pause) = error.retry_after() {
                io.sleep(pause).await;
            } else {
                io.sleep(retry_delay(failures)).await;
                failures += 1;
            }
        }
    }

    /// Drives a bounty as far as it goes right now, with no waiting and no retries, and gives the last fault that held
    /// it up. The caller has caught up on it.
    pub async fn drive_once(&self, io: &impl DriverIo<M>, id: BountyId) -> Result<Option<Error>> {
        let mut tried = HashSet::from([Effect::Listen]);
        let mut fault = None;
        loop {
            let state = match self.step(io, id, Input::Time) {
                Ok(state) if state.machine.standing() != Standing::Forgotten => state,
                Ok(_) | Err(Error::NoSuchBounty(_)) => return Ok(None),
                Err(other) => return Err(other),
            };
            let Some(effect) = state.effects().into_iter().find(|effect| tried.insert(*effect)) else {
                return Ok(fault);
            };
            match self.attempt(io, id, effect, 0).await {
                Ok(()) | Err(Error::NotPossible(_) | Error::NoSuchBounty(_)) => {}
                Err(error) => fault = Some(error),
            }
        }
    }

    async fn attempt(&self, io: &impl DriverIo<M>, id: BountyId, effect: Effect<M::Task>, failures: u32) -> Result<()> {
        // Read anew, so that only what is committed is acted on, also after another process's step.
        let turn = self.turn.lock().await;
        let state = self.load(id)?;
        drop(turn);
        let input = match effect {
            _ if !state.effects().contains(&effect) => Input::Time,
            Effect::Listen => {
                io.listen(&state.machine).await;
                return Err(Error::withdrawn());
            }
            Effect::Send(event) => {
                let outgoing = state.outbox.get(event).ok_or_else(Error::withdrawn)?;
                match io.send(&state.machine, outgoing).await {
                    Ok(()) => Input::Acknowledged(event),
                    // A resend is tried only once.
                    Err(_) if outgoing.until.is_none() => Input::GaveUp(event),
                    Err(error) => return Err(error),
                }
            }
            Effect::Do(task) => Input::Outcome(io.perform(&state.machine, task, failures).await?),
        };
        // The input would run the bounty's clock, so it is held back until missed events have been heard.
        loop {
            let turn = self.turn.lock().await;
            if self.drives == Drives::Nothing || !self.is_behind(io, id)? {
                return self.step_ending(io, id, input, Some(effect)).map(drop);
            }
            drop(turn);
            io.sleep(CLOCK_TICK).await;
        }
    }
}
