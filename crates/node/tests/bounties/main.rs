//! Whole bounties on the sandbox's real mint and relays, with the three roles in one process.

#![allow(clippy::unwrap_used)]

mod blobs;
mod cast;
mod delivery;
mod faults;
mod judging;
mod locks;
mod paying;
mod photos;
mod restarts;
mod secrets;
