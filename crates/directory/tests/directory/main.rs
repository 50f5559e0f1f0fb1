//! The directory through its public interface, against relays and mints on loopback.

#![allow(clippy::unwrap_used)]

mod binding;
mod cache;
mod events;
mod fetcher;
mod limits;
mod mints;
mod names;
mod orders;
mod ranking;
mod rig;
mod samples;
mod scheduler;
mod size_limit;
mod syncing;
mod uptime;
