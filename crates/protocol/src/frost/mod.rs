//! FROST groups: Oracles that hold one key between them, so that any t can sign and fewer cannot.

mod ceremony;
mod ceremony_key;
mod coordinator;
mod signer;

use frost_secp256k1_tr::keys::{KeyPackage, VerifyingShare};
use frost_secp256k1_tr::round1::{NonceCommitment, SigningCommitments};
use frost_secp256k1_tr::{Identifier, SigningPackage, VerifyingKey};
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
    /// In ascending order.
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
        let rules = [
            ((2..=MAX_MEMBERS).contains(&members.len()), BadGroup::Size),
            ((2..=members.len()).contains(&threshold), BadGroup::Threshold),
            ((1..=MAX_LABEL).contains(&label.len()) && label.bytes().all(is_plain), BadGroup::Label),
            (members.iter().all(|member| member.xonly().is_ok()), BadGroup::NotAKey),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, broken)) => Err(broken),
            None => Ok(Self { members, threshold, label: label.to_owned() }),
        }
    }

    /// It stands where a bounty id does in the messages of the key generation.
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
    /// Each member's, in the group's order. They show whose signature share is bad.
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
    /// Oldest first.
    pub shares: Vec<Share>,
    /// Drawn anew whenever the Oracle starts. Nonces of any other run are void, as a home that was restored from a
    /// backup can hold some that have signed since.
    pub run: u64,
}

impl Keyring {
    /// Those that are offered for new bounties.
    pub fn in_use(&self) -> impl DoubleEndedIterator<Item = &Share> {
        self.shares.iter().filter(|share| !share.is_retired)
    }

    /// The newest group of exactly these Oracles and this quorum.
    pub fn share_for(&self, terms: &Terms) -> Option<&Share> {
        let wanted = (&sorted(&terms.oracle_ids), terms.quorum.min_approvals);
        self.in_use().rfind(|share| (&share.group.members, share.group.threshold) == wanted)
    }

    fn share_in(&self, group: BountyId) -> Option<&Share> {
        self.shares.iter().find(|share| share.group.id() == group)
    }
}

/// The hiding and the binding commitment of one nonce.
pub type NoncePair = [NonceCommitment; 2];
/// For each signer, one commitment for each proof.
pub type Signers = std::collections::BTreeMap<PublicKey, Vec<NoncePair>>;

fn sorted(keys: &[PublicKey]) -> Vec<PublicKey> {
    Vec::from_iter(std::collections::BTreeSet::from_iter(keys.iter().copied()))
}

/// A member's place among `members`, which are in order, counted from 1.
fn identifier(members: &[PublicKey], member: &PublicKey) -> Option<Identifier> {
    u16::try_from(members.iter().position(|other| other == member)? + 1).ok()?.try_into().ok()
}

fn verifying_key(key: cashu::PublicKey) -> Option<VerifyingKey> {
    VerifyingKey::deserialize(&key.to_bytes()).ok()
}

/// One for each digest. `None` unless all signers are members, each with one commitment for each digest.
fn signing_packages(members: &[PublicKey], signers: &Signers, digests: &[Hash32]) -> Option<Vec<SigningPackage>> {
    let package = |(at, digest): (usize, &Hash32)| {
        let of_signer = |(signer, pairs): (_, &Vec<NoncePair>)| {
            let [hiding, binding] = *pairs.get(at).filter(|_| pairs.len() == digests.len())?;
            Some((identifier(members, signer)?, SigningCommitments::new(hiding, binding)))
        };
        Some(SigningPackage::new(signers.iter().map(of_signer).collect::<Option<_>>()?, &digest.0))
    };
    digests.iter().enumerate().map(package).collect()
}
