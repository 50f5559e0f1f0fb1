//! Which requests an Oracle takes, and for what fee.

use earnest_evidence::PlaceCoverage;
use earnest_evidence::tlsn::NotaryKey;
use url::Url;

use crate::escrow::EscrowFaultCode;
use crate::message::{Factor, Terms};
use crate::{Amount, Env, LockKind, MAX_OPEN, MintUrl, Reason};

/// What an Oracle's operator offers.
#[derive(Debug, Clone)]
pub struct Policy {
    pub mints: Vec<MintUrl>,
    /// The locks that those mints are known not to hold safely.
    pub unsound_locks: Vec<(MintUrl, LockKind)>,
    pub fee_ppm: u32,
    pub bids: std::ops::RangeInclusive<u64>,
    pub relays: Vec<Url>,
    pub endpoint: Url,
    pub blossom_servers: Vec<Url>,
    pub notary_key: NotaryKey,
    /// The factors that it can really judge.
    pub factors: Vec<Factor>,
    /// What it can tell of a Worker's address.
    pub places: PlaceCoverage,
    /// Whether it has room for the blobs of another result.
    pub has_room: bool,
}

pub fn fee_for(bid: Amount, fee_ppm: u32) -> Amount {
    let fee = (u128::from(bid.to_u64()) * u128::from(fee_ppm)).div_ceil(1_000_000);
    u64::try_from(fee).unwrap_or(u64::MAX).into()
}

impl Policy {
    /// Checks that the Oracle takes a request on these terms. The error is the reason that its refusal gives.
    pub(super) fn check(&self, terms: &Terms, env: &Env) -> Result<(), Reason> {
        ensure!(terms.kind().is_some(), Reason::KindOfRequest);
        match terms.verification_requirements.iter().find(|factor| !self.factors.contains(factor)) {
            None => {}
            Some(Factor::C2pa | Factor::Gps) => return Err(Reason::NoTrustList),
            Some(Factor::Oracle) => return Err(Reason::NoJudge),
            Some(Factor::AiCheck) => return Err(Reason::NoAiCheck),
            Some(_) => return Err(Reason::KindOfRequest),
        }
        ensure!(terms.wanted_places().can_be_checked_with(self.places), Reason::NoPlaces);
        ensure!(self.has_room, Reason::NoRoom);
        ensure!(self.mints.contains(&terms.mint), Reason::UntrustedMint);
        let lock = (terms.mint.clone(), terms.escrow_type.lock_kind());
        ensure!(!self.unsound_locks.contains(&lock), EscrowFaultCode::UnsoundMint);
        ensure!(self.bids.contains(&terms.bid().to_u64()), Reason::BidOutOfRange);
        ensure!(terms.expires_at <= env.now + MAX_OPEN + env.timing.skew, Reason::OpenTooLong);
        let notaries = terms.tlsn_requirements.as_ref().and_then(|web| web.notary_keys.as_deref());
        ensure!(!notaries.unwrap_or_default().iter().any(NotaryKey::is_well_known), Reason::WellKnownNotary);
        Ok(())
    }
}
