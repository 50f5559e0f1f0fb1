//! Fetches and their proofs, with real TLS handshakes in memory.

#![allow(clippy::unwrap_used)]

mod edit;
mod navigation;
mod proof;
mod vectors;
mod web;
