//! What this home knows of Workers, by which its Requester chooses among them.

use nostr::PublicKey;

use crate::Node;

impl Node {
    /// Brings `records` up to date for a bounty with these Oracles.
    pub(crate) async fn learn_records(&self, _oracles: &[PublicKey]) {}
}
