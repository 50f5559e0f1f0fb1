//! Cashu tokens, and finding them in whatever people paste.

mod codec;
mod find;
mod frames;
mod nutzap;
mod raw;
mod written;

use std::{collections::HashSet, str::FromStr};

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use cashu::nut00::ProofV3;
use cashu::{Amount, CurrencyUnit, MintUrl};
pub(crate) use find::unescape;
pub use find::{MAX_TEXT, find_tokens};
use itertools::Itertools;
pub use raw::spell_out_binary_tokens;
use regex::Regex;
pub(crate) use written::JsonProof;

/// The most that a token may be worth. It is exact in JSON, in SQLite and in any sum of a few.
pub(crate) const MAX_AMOUNT: u64 = 1 << 53;
const UNREADABLE: TokenError = TokenError::Damaged("its content cannot be read");
pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::URL_SAFE,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Some proofs of one mint. Their keyset ids may be short, so this much can be read without the mint.
#[derive(derive_more::Debug, Clone, PartialEq, Eq)]
#[debug("Token of {} in {} proofs", self.amount(), proofs.len())]
pub struct Token {
    pub(crate) mint: MintUrl,
    pub(crate) unit: Option<CurrencyUnit>,
    pub(crate) memo: Option<String>,
    pub(crate) proofs: Vec<ProofV3>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("the input is empty")]
    Empty,
    #[error("the input is longer than {} MiB", MAX_TEXT >> 20)]
    TooLong,
    #[error("the input holds no Cashu token")]
    NoToken,
    #[error("the input holds more than one token")]
    Several,
    #[error("this is {0}, not a Cashu token")]
    SomethingElse(&'static str),
    #[error("the token version is not known")]
    UnknownVersion,
    #[error("the token is cut short")]
    CutShort,
    #[error("the input holds proofs from more than one mint")]
    SeveralMints,
    #[error("the animated QR code lacks {missing} of its {count} frames; scan for longer, and give all frames at once")]
    FramesMissing { missing: usize, count: usize },
    #[error("the animated QR code has more frames than can be read; ask for the token as text")]
    TooManyFrames,
    #[error("the token is damaged: {0}")]
    Damaged(&'static str),
}

impl Token {
    pub(crate) fn new(mint: &MintUrl, unit: &CurrencyUnit, proofs: Vec<ProofV3>) -> Self {
        Self { mint: mint.clone(), unit: Some(unit.clone()), memo: None, proofs }
    }

    /// Checks a token that was just decoded, and gives its mint the spelling that the wallet knows it by.
    pub(crate) fn checked(mut self) -> Result<Self, TokenError> {
        use TokenError::Damaged;
        self.mint = crate::parse_mint_url(&self.mint.to_string()).map_err(|_| Damaged("its mint is not a URL"))?;
        if self.proofs.is_empty() {
            return Err(Damaged("it holds no proofs"));
        }
        let secrets: HashSet<_> = self.proofs.iter().map(|proof| &proof.secret).collect();
        if secrets.len() < self.proofs.len() {
            return Err(Damaged("it holds one proof twice"));
        }
        if self.proofs.iter().any(|proof| proof.amount == Amount::ZERO) || self.amount().to_u64() > MAX_AMOUNT {
            return Err(Damaged("it holds an amount that no mint issues"));
        }
        if self.proofs.iter().any(|proof| proof.keyset_id.to_bytes().len() < 8) {
            return Err(Damaged("a keyset id in it is too short"));
        }
        Ok(self)
    }

    pub fn mint(&self) -> &MintUrl {
        &self.mint
    }

    /// The token's unit. An old token may name none, and is then taken to be in sats until its mint says otherwise.
    pub fn unit(&self) -> CurrencyUnit {
        self.unit.clone().unwrap_or_default()
    }

    /// The note that the sender put into the token.
    pub fn memo(&self) -> Option<&str> {
        self.memo.as_deref()
    }

    pub fn amount(&self) -> Amount {
        crate::fees::total(self.proofs.iter().map(|proof| proof.amount.to_u64())).into()
    }

    /// Whether spending it takes a signature or a preimage.
    pub fn is_locked(&self) -> bool {
        self.proofs.iter().any(|proof| cashu::nut10::Secret::try_from(&proof.secret).is_ok())
    }

    pub fn proof_count(&self) -> usize {
        self.proofs.len()
    }

    /// The token's text. Whoever reads it can spend it, which is why a token has no `Display`.
    pub fn encode(&self) -> String {
        codec::encode(self)
    }
}

/// Finds the one token in a text.
impl FromStr for Token {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        let found = find_tokens(text)?;
        if !found.iter().flatten().map(Token::mint).all_equal() {
            return Err(TokenError::SeveralMints);
        }
        let [only] = <[_; 1]>::try_from(found).map_err(|_| TokenError::Several)?;
        only
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
