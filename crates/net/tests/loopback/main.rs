//! The network layer against servers on loopback.

#![allow(clippy::unwrap_used)]

mod http;
mod limits;
mod proxies;
mod relays;
mod transfers;
