//! Each bounty's Requester key, which comes from the seed so that a restored home can find its requests.
//!
//! The count begins anew each week. Relays drop old requests, so a single count would leave a restore looking for its
//! first keys, finding none, and giving up before it came to those in use.

use earnest_protocol::KeySecret;
use earnest_wallet::Wallet;
use nostr::Timestamp;

/// Account 0 is the home's identity, and account 1 its notary's key.
const REQUESTER_ACCOUNT: u16 = 2;
const WEEK: u64 = 7 * 24 * 60 * 60;

/// The root of a home's Requester keys. Without it, nobody can tell that two of them belong together.
pub struct RequesterKeys(KeySecret);

impl RequesterKeys {
    pub fn of(wallet: &Wallet) -> Self {
        Self(wallet.seed().account_key(REQUESTER_ACCOUNT).into())
    }

    pub fn key(&self, week: u64, number: u64) -> KeySecret {
        self.0.derive(&format!("earnest-v2 requester key {week} {number}"))
    }
}

/// The number of whole weeks since 1970.
pub fn week_of(time: Timestamp) -> u64 {
    time.as_secs() / WEEK
}
