//! The recovery words, and all that is derived from them.

use bip39::Mnemonic;
use bitcoin::bip32::{DerivationPath, Xpriv};
use cashu::{Id, SECP256K1, SecretKey, secret::Secret};
use rand::Rng;

use crate::{Error, Result, recovery_words};

/// A BIP-39 mnemonic with no passphrase.
#[derive(Clone)]
pub struct Seed {
    mnemonic: Mnemonic,
    /// The stretched words, made on first use. That takes milliseconds, which a command that only reads should not pay.
    bytes: std::sync::OnceLock<[u8; 64]>,
}

impl Seed {
    pub fn generate() -> Self {
        Mnemonic::from_entropy(&rand::thread_rng().r#gen::<[u8; 16]>()).expect("128 bits make 12 words").into()
    }

    /// Takes the words as people write them down: in any case, with commas between them, cut to their first four
    /// letters, or numbered. Numbers decide the order.
    pub fn from_words(text: &str) -> Result<Self> {
        recovery_words::read(text).map(Self::from).map_err(|error| Error::BadMnemonic(error.to_string()))
    }

    pub fn words(&self) -> String {
        self.mnemonic.to_string()
    }

    /// The NIP-06 key of an account. Account 0 is the wallet's identity, and what tokens are locked to.
    pub fn account_key(&self, account: u16) -> SecretKey {
        let path: DerivationPath = format!("m/44'/1237'/{account}'/0/0").parse().expect("the path is well formed");
        let key = Xpriv::new_master(bitcoin::Network::Bitcoin, self.bytes())
            .and_then(|root| root.derive_priv(&SECP256K1, &path));
        key.expect("BIP-32 fails with a chance of 2^-127").private_key.into()
    }

    /// The NUT-13 secret and blinding factor.
    pub(crate) fn derive(&self, keyset: Id, counter: u32) -> (Secret, SecretKey) {
        let secret = Secret::from_seed(self.bytes(), keyset, counter).ok();
        let blinding_factor = SecretKey::from_seed(self.bytes(), keyset, counter).ok();
        secret.zip(blinding_factor).expect("NUT-13 fails only after 2^31 outputs, or with a chance of 2^-127")
    }

    fn bytes(&self) -> &[u8; 64] {
        self.bytes.get_or_init(|| self.mnemonic.to_seed(""))
    }
}

impl From<Mnemonic> for Seed {
    fn from(mnemonic: Mnemonic) -> Self {
        Self { mnemonic, bytes: Default::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_as_people_write_them_give_the_same_seed() {
        let seed = Seed::generate();
        let numbered: String =
            seed.words().split(' ').zip(1..).map(|(word, n)| format!("{n}. {},\r\n", word.to_uppercase())).collect();
        assert_eq!(Seed::from_words(&format!("\u{feff}\"{numbered}\"")).unwrap().account_key(0), seed.account_key(0));
    }

    #[test]
    fn errors_give_the_place_and_never_the_word() {
        let problem = |text: &str| Seed::from_words(text).err().unwrap().to_string();
        assert!(
            problem(&format!("{} zzzz", "abandon ".repeat(11))).ends_with("word 12 is not in the English BIP-39 list")
        );
        assert!(problem(&"abandon ".repeat(12)).contains("wrong or out of order"));
        assert!(problem("abandon about").contains("there are 2"));
    }

    #[test]
    fn the_identity_is_the_key_of_nip_06() {
        let seed =
            Seed::from_words("leader monkey parrot ring guide accident before fence cannon height naive bean").unwrap();
        let expected = "17162c921dc4d2518f9a101db33695df1afb56ab82f5ff3e5da6eec3ca5cd917";
        assert_eq!(seed.account_key(0).public_key().x_only_public_key().to_string(), expected);
    }
}
