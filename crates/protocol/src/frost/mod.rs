//! FROST groups: Oracles that hold one key between them, so that any t can sign and fewer cannot.

mod ceremony;
mod ceremony_key;
mod coordinator;
mod signer;

use std::collections::BTreeMap;

use frost_secp256k1_tr::keys::{KeyPackage, VerifyingShare};
use frost_secp256k1_tr::round1::{NonceCommitment, SigningCommitments};
use frost_secp256k1_tr::{Identifier, SigningPackage};
use itertools::Itertools;
use nostr::{EventId, PublicKey};
use serde::{Deserialize, Serialize};

pub use self::ceremony::{Abort, Ceremony, CeremonyFault, CeremonyStatus, Outcome, Round1, Round3};
pub use self::ceremony_key::EncryptedShare;
pub(crate) use self::{coordinator::Coordinator, signer::Signer};
use crate::message::Terms;
use crate::{BountyId, Hash32};

pub const MAX_MEMBERS: usize = 15;
const MAX_LABEL: usize = 64;

/// What the operators of a group agree on beforehand.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// The members, in ascending order.
    members: Vec<PublicKey>,
    threshold: usize,
    label: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadGroup {
    #[error("a group has 2 to {MAX_MEMBERS} members")]
    Size,
    #[error("the threshold is at least 2, and at most the number of members")]
    Threshold,
    #[error("a label has 1 to {MAX_LABEL} ASCII letters, digits, `-`, `_` or `.`")]
    Label,
    #[error("a member's key is not a point of the curve")]
    NotAKey,
    #[error("this home's key is not among the members")]
    NotAMember,
}

impl Group {
    pub fn new(members: &[PublicKey], threshold: usize, label: &str) -> Result<Self, BadGroup> {
        let members = sorted(members);
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        ensure!((2..=MAX_MEMBERS).contains(&members.len()), BadGroup::Size);
        ensure!((2..=members.len()).contains(&threshold), BadGroup::Threshold);
        ensure!((1..=MAX_LABEL).contains(&label.len()) && label.bytes().all(is_plain), BadGroup::Label);
        ensure!(members.iter().all(|member| member.xonly().is_ok()), BadGroup::NotAKey);
        Ok(Self { members, threshold, label: label.to_owned() })
    }

    /// The group's id, which stands where a bounty id does in the messages of the key generation.
    pub fn id(&self) -> BountyId {
        let agreed = serde_json::json!([self.members, self.threshold, self.label]);
        BountyId(EventId::from_byte_array(Hash32::of(agreed.to_string().as_bytes()).0))
    }

    pub fn members(&self) -> &[PublicKey] {
        &self.members
    }

    pub fn threshold(&self) -> usize {
        self.threshold
    }

    pub fn label(&self) -> &str {
        &self.label
    }
}

/// One member's part of a group's key.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub group: Group,
    secret: KeyPackage,
    /// Each member's verifying share, in the group's order. They show whose signature share is bad.
    verifying_shares: Vec<VerifyingShare>,
    is_retired: bool,
}

impl Share {
    pub fn lock_key(&self) -> cashu::PublicKey {
        let bytes = self.secret.verifying_key().serialize().ok();
        bytes.and_then(|bytes| cashu::PublicKey::from_slice(&bytes).ok()).expect("key generation gives a point")
    }
}

crate::secret::redacted!(Share);

/// The shares that an Oracle holds.
#[derive(Debug, Clone, Default)]
pub struct Keyring {
    /// The shares, oldest first.
    pub shares: Vec<Share>,
    /// Drawn anew whenever the Oracle starts. Nonces of any other run are void, as a home that was restored from a
    /// backup can hold some that have signed since.
    pub run: u64,
}

impl Keyring {
    /// The shares that are offered for new bounties.
    pub fn in_use(&self) -> impl DoubleEndedIterator<Item = &Share> {
        self.shares.iter().filter(|share| !share.is_retired)
    }

    /// The newest group of exactly these Oracles and this quorum.
    pub fn share_for(&self, terms: &Terms) -> Option<&Share> {
        let members = sorted(&terms.oracle_ids);
        let threshold = terms.quorum.min_approvals;
        self.in_use().rfind(|share| share.group.members == members && share.group.threshold == threshold)
    }

    fn share_in(&self, group: BountyId) -> Option<&Share> {
        self.shares.iter().find(|share| share.group.id() == group)
    }
}

/// The hiding and the binding commitment of one nonce.
pub type NoncePair = [NonceCommitment; 2];
/// For each signer, one commitment for each proof.
pub type Signers = BTreeMap<PublicKey, Vec<NoncePair>>;

fn sorted(keys: &[PublicKey]) -> Vec<PublicKey> {
    keys.iter().copied().sorted().dedup().collect()
}

/// A member's place among `members`, which are in order, counted from 1.
fn identifier(members: &[PublicKey], member: &PublicKey) -> Option<Identifier> {
    let place = members.iter().position(|other| other == member)? + 1;
    u16::try_from(place).ok()?.try_into().ok()
}

/// The members whom an error of FROST blames.
fn culprits(members: &[PublicKey], error: &frost_secp256k1_tr::Error) -> Vec<PublicKey> {
    let is_blamed = |member: &PublicKey| identifier(members, member).is_some_and(|id| error.culprits().contains(&id));
    members.iter().copied().filter(is_blamed).collect()
}

/// A signing package for each digest. `None` unless all signers are members, each with one commitment for each digest.
fn signing_packages(members: &[PublicKey], signers: &Signers, digests: &[Hash32]) -> Option<Vec<SigningPackage>> {
    let mut packages = Vec::new();
    for (at, digest) in digests.iter().enumerate() {
        let mut commitments = BTreeMap::new();
        for (signer, pairs) in signers {
            if pairs.len() != digests.len() {
                return None;
            }
            let [hiding, binding] = pairs[at];
            commitments.insert(identifier(members, signer)?, SigningCommitments::new(hiding, binding));
        }
        packages.push(SigningPackage::new(commitments, &digest.0));
    }
    Some(packages)
}
