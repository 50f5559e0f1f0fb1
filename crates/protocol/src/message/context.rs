//! The credentials of a private request, from the Requester to the selected Worker alone.

use earnest_evidence::Credentials;
use nostr::{Keys, PublicKey};
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};
use url::Url;

use super::payload::{self, Cipher};
use crate::Ignored;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    pub target_url: Url,
    pub headers: Credentials,
}

crate::secret::redacted!(Context);

impl Context {
    pub(crate) fn encrypt(&self, requester: &Keys, worker: PublicKey, rng: &mut StdRng) -> Result<String, Ignored> {
        Cipher::between(requester, worker).encrypt(&payload::encode(self), rng)
    }
}
