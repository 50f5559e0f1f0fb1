//! Whole bounties on the sandbox's real mint and relays, with the three roles in one process.

#![allow(clippy::unwrap_used)]

mod cast;
mod delivery;
mod faults;
mod locks;
mod paying;
mod restarts;
