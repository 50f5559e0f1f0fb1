//! The spending conditions of escrow and fee proofs. A secret is compared as text, so there is one way to write each.

use cashu::PublicKey;
use nostr::Timestamp;

use crate::Hash32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lock {
    /// With a hash this is a NUT-14 escrow; without, a NUT-11 fee.
    pub hash: Option<Hash32>,
    pub payee: PublicKey,
    pub locktime: Timestamp,
    pub refund: PublicKey,
}

impl Lock {
    /// The secret of one proof.
    pub fn secret(&self, nonce: &[u8; 32]) -> String {
        let Self { hash, payee, locktime, refund } = self;
        let (kind, data, first_tag) = match hash {
            Some(hash) => ("HTLC", hex::encode(hash.0), format!(r#"["pubkeys","{payee}"],"#)),
            None => ("P2PK", payee.to_hex(), String::new()),
        };
        let tags = format!(r#"{first_tag}["locktime","{locktime}"],["refund","{refund}"],["sigflag","SIG_INPUTS"]"#);
        format!(r#"["{kind}",{{"nonce":"{}","data":"{data}","tags":[{tags}]}}]"#, hex::encode(nonce))
    }

    /// Whether `secret` is exactly what [`Self::secret`] writes for its nonce.
    pub fn wrote(&self, secret: &[u8]) -> bool {
        const NONCE_AT: usize = r#"["HTLC",{"nonce":""#.len();
        let nonce = secret.get(NONCE_AT..NONCE_AT + 64).and_then(|digits| hex::FromHex::from_hex(digits).ok());
        nonce.is_some_and(|nonce| self.secret(&nonce).as_bytes() == secret)
    }

    /// Schnorr keys with one x-coordinate are one key, whatever their first byte.
    pub fn has_distinct_keys(&self) -> bool {
        self.payee.x_only_public_key() != self.refund.x_only_public_key()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_the_strings_of_the_protocol() {
        let key = |byte| cashu::SecretKey::from_slice(&[byte; 32]).unwrap().public_key();
        let fee = Lock { hash: None, payee: key(1), locktime: 1_800_000_000.into(), refund: key(2) };
        let escrow = Lock { hash: Some(Hash32([0xbb; 32])), ..fee };
        let fill = |template: &str| {
            let values = [
                ("<N>", "aa".repeat(32)),
                ("<H>", "bb".repeat(32)),
                ("<K>", key(1).to_hex()),
                ("<R>", key(2).to_hex()),
            ];
            values.iter().fold(template.to_owned(), |text, (name, value)| text.replace(name, value))
        };
        let escrow_secret = fill(
            r#"["HTLC",{"nonce":"<N>","data":"<H>","tags":[["pubkeys","<K>"],["locktime","1800000000"],["refund","<R>"],["sigflag","SIG_INPUTS"]]}]"#,
        );
        let fee_secret = fill(
            r#"["P2PK",{"nonce":"<N>","data":"<K>","tags":[["locktime","1800000000"],["refund","<R>"],["sigflag","SIG_INPUTS"]]}]"#,
        );
        assert_eq!((escrow.secret(&[0xaa; 32]), fee.secret(&[0xaa; 32])), (escrow_secret.clone(), fee_secret.clone()));
        assert!(escrow.wrote(escrow_secret.as_bytes()) && !escrow.wrote(fee_secret.as_bytes()));
    }
}
