//! The three role machines against each other, with a given clock and a mint that is only its keys.

#![allow(clippy::unwrap_used)]

mod batches;
mod choosing;
mod escrow_check;
mod failover;
mod fuzz;
mod garble;
mod groups;
mod limits;
mod market;
mod messages;
mod pages;
mod people;
mod privacy;
mod quorums;
mod releasing;
mod repute;
mod returns;
mod routes;
mod vectors;
mod versions;
mod world;
