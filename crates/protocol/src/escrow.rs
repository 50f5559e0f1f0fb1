//! The escrow check, which a Worker passes before it works and an Oracle before it accepts.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cashu::{Amount, CurrencyUnit, KeySet, MintUrl, State, TokenV4};
use earnest_mints::{Features, Unfit};
use itertools::Itertools;
use nostr::Timestamp;
use serde::{Deserialize, Serialize};

use crate::message::EscrowType;
use crate::shares::is_divisible;
use crate::{Lock, MAX_LOCK, RETAIN, Reason, Timing, TokenText};

pub const MAX_PROOFS: usize = 32;

/// What the mint itself has just said about some tokens.
#[derive(Debug, Clone, Default)]
pub struct MintReport {
    pub features: Features,
    /// How many seconds its clock was from ours, if it publishes one.
    pub clock_offset: Option<u64>,
    /// The keysets that the tokens name and the mint has.
    pub keysets: Vec<KeySet>,
    /// The state of each proof, by its `Y`. Only an Oracle asks for these.
    pub states: HashMap<cashu::PublicKey, State>,
}

/// What a locked token has to be.
#[derive(Debug, Clone)]
pub struct Expected<'a> {
    pub token: &'a TokenText,
    pub mint: &'a MintUrl,
    pub escrow_type: EscrowType,
    pub lock: Lock,
    /// What its payee must net.
    pub amount: Amount,
    /// Whether any part of that has to be payable with some of its proofs.
    pub is_divisible: bool,
    pub deadline: Timestamp,
    pub selected_at: Timestamp,
}

/// A token that the mint has signed, and that is locked as agreed. Only [`Expected::verify`] makes one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerifiedEscrow(TokenText);

impl VerifiedEscrow {
    pub fn token(&self) -> &TokenText {
        &self.0
    }

    /// The mint's fee for spending the first proof, in thousandths of a sat.
    pub(crate) fn fee_ppk(&self, mint: &MintReport) -> Option<u64> {
        let token: TokenV4 = self.0.expose().parse().ok()?;
        Some(keyset_named(&token.token.first()?.keyset_id.to_bytes(), &mint.keysets).ok()?.input_fee_ppk)
    }
}

/// The rule of the escrow check that a token breaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, strum::EnumDiscriminants)]
#[strum_discriminants(name(EscrowFaultCode), derive(Hash, Serialize, strum::EnumString, strum::EnumIter))]
#[strum_discriminants(serde(rename_all = "snake_case"), strum(serialize_all = "snake_case"))]
pub enum EscrowFault {
    #[error("the token is not a V4 Cashu token")]
    NotAToken,
    #[error("the token is from another mint")]
    WrongMint,
    #[error("the token is not in sats")]
    WrongUnit,
    #[error("the mint does not support NUT-{0:02}")]
    MissingNut(u16),
    #[error("this lock is not safe at the mint: {0}")]
    UnsoundMint(Unfit),
    #[error("the token has no proofs, or too many")]
    ProofCount,
    #[error("a proof already has a witness")]
    HasWitness,
    #[error("two proofs have one secret")]
    RepeatedSecret,
    #[error("a proof is not locked as agreed")]
    WrongLock,
    #[error("two keys of the lock are the same")]
    RepeatedKey,
    #[error("the mint does not have a proof's keyset")]
    UnknownKeyset,
    #[error("a proof cannot be shown to be signed by the mint")]
    BadDleq,
    #[error("a proof's keyset expires too soon")]
    KeysetExpires,
    #[error("the token, less the mint's fee, is worth less than agreed")]
    TooSmall,
    #[error("the proofs of a batch's escrow do not add up to every share")]
    NotDivisible,
    #[error("a proof is spent or being spent")]
    NotUnspent,
    #[error("the mint's clock is wrong")]
    MintClock,
    #[error("the deadline has passed")]
    DeadlinePassed,
    #[error("the lock expires less than the margin after the deadline")]
    LocktimeTooNear,
    #[error("the lock expires too late")]
    LocktimeTooFar,
    #[error("the selection is dated in the future")]
    FromTheFuture,
}

impl From<EscrowFault> for Reason {
    fn from(fault: EscrowFault) -> Self {
        Self::Escrow(fault.into())
    }
}

impl Expected<'_> {
    /// Whether every secret is of this lock, whatever else is wrong with the token. An Oracle signs no others.
    pub fn is_locked_as_agreed(&self) -> bool {
        let Ok(token) = self.token.expose().parse::<TokenV4>() else { return false };
        let proofs: Vec<_> = token.token.iter().flat_map(|group| &group.proofs).collect();
        (1..=self.lock.most_proofs()).contains(&proofs.len())
            && proofs.iter().all(|proof| self.lock.wrote(proof.secret.as_bytes()))
    }

    /// Checks the rules that need no mint, so that a token that breaks one costs the mint no request.
    pub fn screen(&self, now: Timestamp, timing: Timing) -> Result<TokenV4, EscrowFault> {
        let token: TokenV4 = self.token.expose().parse().map_err(|_| EscrowFault::NotAToken)?;
        ensure!(token.mint_url == *self.mint, EscrowFault::WrongMint);
        ensure!(token.unit == CurrencyUnit::Sat, EscrowFault::WrongUnit);

        let proofs: Vec<_> = token.token.iter().flat_map(|group| &group.proofs).collect();
        ensure!((1..=self.lock.most_proofs()).contains(&proofs.len()), EscrowFault::ProofCount);
        ensure!(token.token.iter().all(|group| !group.proofs.is_empty()), EscrowFault::ProofCount);
        ensure!(lacks_witnesses(self.token), EscrowFault::HasWitness);
        ensure!(proofs.iter().map(|proof| proof.secret.as_bytes()).all_unique(), EscrowFault::RepeatedSecret);
        ensure!(proofs.iter().all(|proof| self.lock.wrote(proof.secret.as_bytes())), EscrowFault::WrongLock);
        ensure!(self.lock.has_distinct_keys(), EscrowFault::RepeatedKey);
        if self.is_divisible {
            // In one keyset, each proof costs the same fee.
            let amounts: Vec<_> = proofs.iter().map(|proof| proof.amount.to_u64()).collect();
            ensure!(token.token.len() == 1 && is_divisible(&amounts), EscrowFault::NotDivisible);
        }

        ensure!(now < self.deadline, EscrowFault::DeadlinePassed);
        ensure!(self.deadline + timing.margin <= self.lock.locktime, EscrowFault::LocktimeTooNear);
        ensure!(self.lock.locktime <= now + MAX_LOCK, EscrowFault::LocktimeTooFar);
        ensure!(self.selected_at <= now + timing.skew, EscrowFault::FromTheFuture);
        Ok(token)
    }

    /// Checks all the rules, against what the mint has just said.
    pub fn verify_unspent(
        &self,
        mint: &MintReport,
        now: Timestamp,
        timing: Timing,
    ) -> Result<VerifiedEscrow, EscrowFault> {
        let verified = self.verify(mint, now, timing)?;
        for proof in self.screen(now, timing)?.token.iter().flat_map(|group| &group.proofs) {
            let y = cashu::dhke::hash_to_curve(proof.secret.as_bytes());
            ensure!(y.is_ok_and(|y| mint.states.get(&y) == Some(&State::Unspent)), EscrowFault::NotUnspent);
        }
        Ok(verified)
    }

    /// Checks all the rules but that the proofs are unspent, which takes only the mint's keys. A Worker has the
    /// Oracles' word for the rest: nobody can spend the escrow without it.
    pub fn verify(&self, mint: &MintReport, now: Timestamp, timing: Timing) -> Result<VerifiedEscrow, EscrowFault> {
        let token = self.screen(now, timing)?;
        mint.features.check_escrow(self.escrow_type.lock_kind()).map_err(|unfit| match unfit {
            Unfit::MissingNut(nut) => EscrowFault::MissingNut(nut),
            other => EscrowFault::UnsoundMint(other),
        })?;
        ensure!(mint.clock_offset.is_none_or(|offset| offset <= timing.skew), EscrowFault::MintClock);

        // 32 values of 64 bits cannot overflow these.
        let mut sum = 0u128;
        let mut fee_ppk = 0u128;
        for group in &token.token {
            let keyset = keyset_named(&group.keyset_id.to_bytes(), &mint.keysets)?;
            // The unit in the token is only the sender's word.
            ensure!(keyset.unit == CurrencyUnit::Sat, EscrowFault::WrongUnit);
            let needed_until = (self.lock.locktime + RETAIN).as_secs();
            ensure!(keyset.final_expiry.is_none_or(|expiry| expiry >= needed_until), EscrowFault::KeysetExpires);
            for proof in group.proofs.iter().map(|proof| proof.into_proof(&keyset.id)) {
                let is_genuine = keyset.keys.amount_key(proof.amount).is_some_and(|key| proof.verify_dleq(key).is_ok());
                ensure!(is_genuine, EscrowFault::BadDleq);
                sum += u128::from(proof.amount.to_u64());
                fee_ppk += u128::from(keyset.input_fee_ppk);
            }
        }
        ensure!(sum >= u128::from(self.amount.to_u64()) + fee_ppk.div_ceil(1000), EscrowFault::TooSmall);
        Ok(VerifiedEscrow(self.token.clone()))
    }
}

/// NUT-00 puts a witness under `w`, which the `cashu` crate skips: it reads and writes `witness`.
fn lacks_witnesses(token: &TokenText) -> bool {
    #[derive(Deserialize)]
    struct RawToken {
        t: Vec<RawKeyset>,
    }
    #[derive(Deserialize)]
    struct RawKeyset {
        p: Vec<RawProof>,
    }
    #[derive(Deserialize)]
    struct RawProof {
        #[serde(alias = "witness")]
        w: Option<serde::de::IgnoredAny>,
    }
    let base64 = token.expose().trim_start_matches("cashuB").trim_end_matches('=');
    let Ok(cbor) = URL_SAFE_NO_PAD.decode(base64) else { return false };
    let Ok(raw) = ciborium::from_reader::<RawToken, _>(cbor.as_slice()) else { return false };
    raw.t.iter().flat_map(|keyset| &keyset.p).all(|proof| proof.w.is_none())
}

/// The one keyset whose id begins with `short_id`. A token gives at least the first 8 bytes of an id.
fn keyset_named<'a>(short_id: &[u8], keysets: &'a [KeySet]) -> Result<&'a KeySet, EscrowFault> {
    ensure!(short_id.len() >= 8, EscrowFault::UnknownKeyset);
    let fitting = keysets.iter().filter(|keyset| keyset.id.to_bytes().starts_with(short_id));
    fitting.exactly_one().map_err(|_| EscrowFault::UnknownKeyset)
}
