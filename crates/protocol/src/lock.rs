//! The spending conditions of escrow and fee proofs. A secret is compared as text, so there is one way to write each.

use std::slice::from_ref;

use cashu::PublicKey;
use itertools::Itertools;
use nostr::Timestamp;
use serde_json::json;

use crate::Hash32;
use crate::escrow::MAX_PROOFS;

/// A `sign_request` holds a nonce commitment for each signer and proof, and this many fit into one event.
const MAX_NONCE_COMMITMENTS: usize = 220;

/// Who can spend a proof: the spenders, or after the locktime the holder of the refund key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lock {
    pub spenders: Spenders,
    /// The Requester's keys, which stand in for the Worker's when the Oracles return the escrow.
    pub return_keys: Vec<PublicKey>,
    /// How each nonce begins. An Oracle's key serves more than one try, and this keeps its signatures to one of them.
    pub nonce_prefix: Vec<u8>,
    pub locktime: Timestamp,
    pub refund: PublicKey,
}

/// Who can spend a proof before its locktime.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Spenders {
    /// An Oracle, which takes its fee.
    Payee(PublicKey),
    /// The Worker with the preimage.
    Htlc { hash: Hash32, worker: PublicKey },
    /// The Worker with t of m Oracles. NUT-11 has only a flat threshold, so the Worker holds m − t + 1 keys and m + 1
    /// have to sign: all Oracles together are one short, and the Worker is t short. The t return keys are m − t + 1 short.
    Quorum { worker: Vec<PublicKey>, oracles: Vec<PublicKey> },
    /// The Worker with a FROST group.
    Group { worker: PublicKey, key: PublicKey, threshold: usize },
}

impl Lock {
    /// The NUT-10 secret of one proof under this lock.
    pub fn secret(&self, random: &[u8; 32]) -> String {
        let mut nonce = *random;
        nonce[..self.nonce_prefix.len()].copy_from_slice(&self.nonce_prefix);
        let mut keys: Vec<_> = self.keys().iter().map(PublicKey::to_hex).collect();
        let (kind, data) = match &self.spenders {
            Spenders::Htlc { hash, .. } => ("HTLC", hex::encode(hash.0)),
            _ => ("P2PK", keys.remove(0)),
        };
        let mut tags = Vec::new();
        if !keys.is_empty() {
            keys.insert(0, "pubkeys".into());
            tags.push(json!(keys));
        }
        tags.push(json!(["locktime", self.locktime.to_string()]));
        match &self.spenders {
            Spenders::Payee(_) | Spenders::Htlc { .. } => {}
            Spenders::Quorum { oracles, .. } => tags.push(json!(["n_sigs", (oracles.len() + 1).to_string()])),
            Spenders::Group { .. } => tags.push(json!(["n_sigs", "2"])),
        }
        tags.push(json!(["refund", self.refund.to_hex()]));
        tags.push(json!(["sigflag", "SIG_INPUTS"]));
        format!(r#"["{kind}",{{"nonce":"{}","data":"{data}","tags":{}}}]"#, hex::encode(nonce), json!(tags))
    }

    /// Whether `secret` is exactly what [`Self::secret`] writes for its nonce.
    pub fn wrote(&self, secret: &[u8]) -> bool {
        const NONCE_AT: usize = r#"["HTLC",{"nonce":""#.len();
        let nonce = secret.get(NONCE_AT..NONCE_AT + 64).and_then(|digits| hex::FromHex::from_hex(digits).ok());
        nonce.is_some_and(|nonce| self.secret(&nonce).as_bytes() == secret)
    }

    /// Whether no key stands twice. Schnorr keys with one x-coordinate are one key, whatever their first byte.
    pub fn has_distinct_keys(&self) -> bool {
        self.keys().iter().chain([&self.refund]).map(|key| key.x_only_public_key()).all_unique()
    }

    pub fn most_proofs(&self) -> usize {
        match self.spenders {
            Spenders::Group { threshold, .. } => MAX_PROOFS.min(MAX_NONCE_COMMITMENTS / threshold),
            _ => MAX_PROOFS,
        }
    }

    fn keys(&self) -> Vec<PublicKey> {
        let (payee, oracles) = match &self.spenders {
            Spenders::Payee(key) | Spenders::Htlc { worker: key, .. } => (from_ref(key), &[][..]),
            Spenders::Quorum { worker, oracles } => (&worker[..], &oracles[..]),
            Spenders::Group { worker, key, .. } => (from_ref(worker), from_ref(key)),
        };
        [payee, &self.return_keys, oracles].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(byte: u8) -> PublicKey {
        cashu::SecretKey::from_slice(&[byte; 32]).unwrap().public_key()
    }

    fn lock(spenders: Spenders, return_keys: impl IntoIterator<Item = u8>) -> Lock {
        let return_keys = return_keys.into_iter().map(key).collect();
        Lock { spenders, return_keys, nonce_prefix: vec![0xcc; 24], locktime: 1_800_000_000.into(), refund: key(9) }
    }

    #[test]
    fn secrets_are_the_strings_of_the_protocol() {
        let cases = [
            (
                lock(Spenders::Htlc { hash: Hash32([0xbb; 32]), worker: key(1) }, [6]),
                r#"["HTLC",{"nonce":"<N>","data":"<H>","tags":[["pubkeys","<1>","<6>"],["locktime","1800000000"],["refund","<9>"],["sigflag","SIG_INPUTS"]]}]"#,
            ),
            (
                lock(Spenders::Payee(key(1)), []),
                r#"["P2PK",{"nonce":"<N>","data":"<1>","tags":[["locktime","1800000000"],["refund","<9>"],["sigflag","SIG_INPUTS"]]}]"#,
            ),
            (
                lock(Spenders::Quorum { worker: vec![key(1), key(2)], oracles: vec![key(3), key(4), key(5)] }, [6, 7]),
                r#"["P2PK",{"nonce":"<N>","data":"<1>","tags":[["pubkeys","<2>","<6>","<7>","<3>","<4>","<5>"],["locktime","1800000000"],["n_sigs","4"],["refund","<9>"],["sigflag","SIG_INPUTS"]]}]"#,
            ),
            (
                lock(Spenders::Group { worker: key(1), key: key(2), threshold: 2 }, [6]),
                r#"["P2PK",{"nonce":"<N>","data":"<1>","tags":[["pubkeys","<6>","<2>"],["locktime","1800000000"],["n_sigs","2"],["refund","<9>"],["sigflag","SIG_INPUTS"]]}]"#,
            ),
        ];
        let fill = |template: &str| {
            let text = template.replace("<N>", &("cc".repeat(24) + &"aa".repeat(8))).replace("<H>", &"bb".repeat(32));
            (1..=9).fold(text, |text, byte| text.replace(&format!("<{byte}>"), &key(byte).to_hex()))
        };
        for (lock, template) in &cases {
            assert_eq!(lock.secret(&[0xaa; 32]), fill(template));
            for (_, other) in &cases {
                assert_eq!(lock.wrote(fill(other).as_bytes()), other == template);
            }
            let of_another_try = fill(&template.replace("<N>", &"aa".repeat(32)));
            assert!(!lock.wrote(of_another_try.as_bytes()));
        }
    }

    #[test]
    fn the_secret_of_the_largest_panel_fits_nutshells_1024_bytes() {
        let spenders = Spenders::Quorum { worker: (1..=3).map(key).collect(), oracles: (11..=15).map(key).collect() };
        assert_eq!(lock(spenders, 21..=23).secret(&[0; 32]).len(), 1018);
    }
}
