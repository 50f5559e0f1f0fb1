//! Lightning invoices (BOLT11), read as leniently as a mint reads them.

use std::fmt;
use std::str::FromStr;

use bitcoin::hashes::{Hash, sha256};
use cashu::{Amount, CurrencyUnit};
use lightning_invoice::{DEFAULT_EXPIRY_TIME, SignedRawBolt11Invoice};

use crate::{Error, Result};

const UNREADABLE: Error = Error::BadInvoice("it is cut short or mistyped");

/// An invoice whose checksum and signature hold. Its feature bits are not looked at: whether it can be routed is for the
/// mint's node to say.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invoice {
    text: String,
    pub payment_hash: sha256::Hash,
    /// `None` if the payer chooses the amount.
    pub msat: Option<u64>,
    /// The payee's own words.
    pub description: Option<String>,
    /// The hash of a description that was given elsewhere, as by an LNURL.
    pub description_hash: Option<sha256::Hash>,
    /// When it can no longer be paid, in seconds since 1970.
    pub expires_at: u64,
}

impl FromStr for Invoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let signed: SignedRawBolt11Invoice = text.parse().map_err(|_| UNREADABLE)?;
        if !signed.check_signature() {
            return Err(Error::BadInvoice("its signature is wrong"));
        }
        let msat = match (signed.hrp.raw_amount, signed.amount_pico_btc()) {
            (None | Some(0), _) => None,
            (_, Some(pico)) if pico % 10 == 0 => Some(pico / 10),
            _ => return Err(Error::BadInvoice("its amount is no whole number of millisats")),
        };
        let lifetime = signed.expiry_time().map_or(DEFAULT_EXPIRY_TIME, |time| time.as_seconds());
        Ok(Self {
            text: text.to_lowercase(),
            payment_hash: signed.payment_hash().ok_or(Error::BadInvoice("it has no payment hash"))?.0,
            msat,
            description: signed.description().map(ToString::to_string).filter(|words| !words.is_empty()),
            description_hash: signed.description_hash().map(|hash| hash.0),
            expires_at: signed.data.timestamp.as_unix_timestamp().saturating_add(lifetime),
        })
    }
}

impl fmt::Display for Invoice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl Invoice {
    /// Whether these hex digits are the preimage that only the payee could reveal.
    pub fn is_proven_by(&self, preimage: &str) -> bool {
        hex::decode(preimage).is_ok_and(|bytes| sha256::Hash::hash(&bytes) == self.payment_hash)
    }

    /// Whether it names no other description than this one by its hash.
    pub fn fits_description(&self, description: &str) -> bool {
        self.description_hash.is_none_or(|hash| hash == sha256::Hash::hash(description.as_bytes()))
    }

    /// The idempotency key of its payment, under which a wallet pays it once.
    pub(crate) fn payment_key(&self) -> String {
        format!("pay {}", self.payment_hash)
    }
}

/// Finds the invoice in what wallets and sites hand out: a `lightning:` or `bitcoin:` link, capitals, broken lines.
pub fn parse_invoice(text: &str) -> Result<Invoice> {
    find_bech32(text, &["lnbc", "lntb", "lnsb"], str::parse)
        .unwrap_or(Err(Error::BadInvoice("there is no BOLT11 invoice, LNURL or Lightning address in the text")))
}

/// Reads the bech32 text that begins with one of these prefixes, also in capitals or broken over quoted lines.
/// `None` if no prefix is there.
pub fn find_bech32<T, E>(text: &str, prefixes: &[&str], read: impl Fn(&str) -> Result<T, E>) -> Option<Result<T, E>> {
    let text = text.to_lowercase();
    let start = prefixes.iter().filter_map(|prefix| text.find(prefix)).min()?;
    let ends_it = |c: char| !c.is_ascii_alphanumeric() && !c.is_whitespace() && c != '>';
    let lines = text[start..].split(ends_it).next()?;
    // It has a checksum, so lines can be added until it reads. A long invoice wraps over some thirty.
    let mut joined = String::new();
    let mut first_error = None;
    for line in lines.split(|c: char| !c.is_ascii_alphanumeric()).filter(|line| !line.is_empty()).take(100) {
        joined.push_str(line);
        match read(&joined) {
            Ok(value) => return Some(Ok(value)),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    first_error.map(Err)
}

/// Millisats in a unit, rounded up. `None` for a unit whose price only the mint knows.
pub(crate) fn in_unit(msat: u64, unit: &CurrencyUnit) -> Option<Amount> {
    match unit {
        CurrencyUnit::Sat => Some(msat.div_ceil(1000).into()),
        CurrencyUnit::Msat => Some(msat.into()),
        _ => None,
    }
}
