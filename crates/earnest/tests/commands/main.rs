//! The `earnest` binary, with each role in a process of its own.

#![allow(clippy::unwrap_used)]

mod bounties;
mod crashes;
mod home;
mod mints;
mod people;
mod photos;
mod proofs;
mod stored;
mod usage;
mod wallet;
