//! Which requests an Oracle takes, and for what fee.

use earnest_evidence::tlsn::NotaryKey;
use url::Url;

use crate::escrow::EscrowFaultCode;
use crate::message::{Factor, Request};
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
    /// Those that it can really judge.
    pub factors: Vec<Factor>,
    /// For the blobs of another result.
    pub has_room: bool,
}

pub fn fee_for(bid: Amount, fee_ppm: u32) -> Amount {
    let fee = (u128::from(bid.to_u64()) * u128::from(fee_ppm)).div_ceil(1_000_000);
    u64::try_from(fee).unwrap_or(u64::MAX).into()
}

/// The reason that a refusal gives, if there is one.
pub(super) fn objection(request: &Request, policy: &Policy, env: &Env) -> Option<Reason> {
    let (terms, web) = (&request.terms, request.terms.tlsn_requirements.as_ref());
    if terms.kind().is_none() {
        Some(Reason::KindOfRequest)
    } else if let Some(factor) = terms.verification_requirements.iter().find(|factor| !policy.factors.contains(factor))
    {
        Some(match factor {
            Factor::C2pa | Factor::Gps => Reason::NoTrustList,
            Factor::Oracle => Reason::NoJudge,
            Factor::AiCheck => Reason::NoAiCheck,
            _ => Reason::KindOfRequest,
        })
    } else if !policy.has_room {
        Some(Reason::NoRoom)
    } else if !policy.mints.contains(&terms.mint) {
        Some(Reason::UntrustedMint)
    } else if policy.unsound_locks.contains(&(terms.mint.clone(), terms.escrow_type.lock_kind())) {
        Some(Reason::Escrow(EscrowFaultCode::UnsoundMint))
    } else if !policy.bids.contains(&terms.bid().to_u64()) {
        Some(Reason::BidOutOfRange)
    } else if request.terms.expires_at > env.now + MAX_OPEN + env.timing.skew {
        Some(Reason::OpenTooLong)
    } else if web.iter().flat_map(|web| &web.notary_keys).flatten().any(NotaryKey::is_well_known) {
        Some(Reason::WellKnownNotary)
    } else {
        None
    }
}
