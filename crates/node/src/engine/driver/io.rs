//! All that a [`super::Driver`] needs from the world outside its store.

use std::time::Duration;

use earnest_protocol::{BountyId, Effect, Env, Machine, Outgoing, RoleState};
use nostr::Timestamp;
use tokio_util::sync::DropGuard;

use crate::Result;

/// A driver's clock, tasks and network. The engine supplies the real ones, and the simulation its own.
#[expect(async_fn_in_trait, reason = "the engine's futures are `Send`, and the simulation's are not")]
pub trait DriverIo<M: Machine> {
    /// Whether any bounty of this role can need a subscription of its own.
    const WATCHES: bool;

    fn now(&self) -> Timestamp;
    fn with_env<T>(&self, step: impl FnOnce(&mut Env) -> T) -> T;
    async fn sleep(&self, time: Duration);

    /// Whether a driver of all bounties drives this one.
    fn drives(&self, machine: &M) -> bool;
    /// Whether this bounty needs a subscription of its own while it awaits events.
    fn subscribes(&self, machine: &M) -> bool;
    /// Whether the bounty's status is to be reported although another process has brought it about.
    fn is_decided_elsewhere(machine: &M) -> bool;
    /// Makes a bounty's new status known.
    fn report(&self, machine: &M);
    /// Hears of each state of a driven bounty, before its tasks are started and withdrawn.
    fn on_change(&self, state: &RoleState<M>);

    /// Runs [`super::Driver::see_through`] in the background, until the guard is dropped.
    fn start_task(&self, id: BountyId, effect: Effect<M::Task>) -> DropGuard;
    /// Runs [`super::Driver::catch_up_patiently`] in the background.
    fn start_catching_up(&self, ids: Vec<BountyId>);

    /// Passes the bounty's events to [`super::Driver::receive`] as they come, until the call is dropped.
    async fn listen(&self, machine: &M);
    /// Passes on what the relays store about these bounties. `false` if there are relays and none could be read.
    async fn fetch_missed(&self, ids: &[BountyId]) -> bool;
    /// Sends an event of the outbox, and succeeds once it is acknowledged.
    async fn send(&self, machine: &M, outgoing: &Outgoing) -> Result<()>;
    /// Tries a task once. `failures` counts the earlier tries that failed.
    async fn perform(&self, machine: &M, task: M::Task, failures: u32) -> Result<M::Outcome>;
}
