//! The Oracles' part of a witness, in the form that the wallet takes.

use earnest_protocol::{Hash32, TokenText, Unlock};
use earnest_wallet::Release;

type SignaturesOn = dyn Fn(&[u8]) -> Vec<String> + Send + Sync;

/// What opens one token, besides the spender's own keys.
pub struct OraclesPart {
    preimage: Option<[u8; 32]>,
    signatures_on: Box<SignaturesOn>,
}

impl OraclesPart {
    pub fn new(token: &TokenText, unlock: &Unlock) -> Self {
        let (preimage, by_signer) = match unlock.clone() {
            Unlock::Preimage(preimage) => (Some(preimage.expose()), Vec::new()),
            Unlock::Signatures(by_signer) => (None, by_signer),
            Unlock::Share { signatures, .. } => (None, vec![signatures]),
        };
        let digests = token.digests();
        let signatures_on = move |secret: &[u8]| {
            let at = digests.iter().position(|digest| *digest == Hash32::of(secret));
            by_signer.iter().filter_map(|signatures| signatures.get(at?)).map(ToString::to_string).collect()
        };
        Self { preimage, signatures_on: Box::new(signatures_on) }
    }

    pub fn release(&self) -> Release<'_> {
        self.preimage.map_or(Release::Signatures(&*self.signatures_on), Release::Preimage)
    }
}
