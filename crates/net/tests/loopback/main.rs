//! The network layer against servers on loopback.

#![allow(clippy::unwrap_used)]

mod binding;
mod connections;
mod http;
mod limits;
mod pacing;
mod paging;
mod proxies;
mod refusals;
mod relays;
mod transfers;
