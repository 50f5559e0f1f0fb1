//! Key generation with no dealer. Nobody ever holds the group's key, and a member uses its share only once every other
//! has confirmed the same key and the same first round.

use std::collections::BTreeMap;

use frost_secp256k1_tr::Signature;
use frost_secp256k1_tr::keys::VerifiableSecretSharingCommitment;
use frost_secp256k1_tr::keys::dkg::{self, round1, round2};
use nostr::{Event, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

use super::ceremony_key::{CeremonyKey, EncryptedShare};
use super::{BadGroup, Group, Share, culprits, identifier};
use crate::message::Direct;
use crate::outbox::distinct;
use crate::{
    BountyId, Env, Hash32, Ignored, Inbound, MAX_OPEN, Machine, Result, Role, RoleState, Standing, Step, Timing,
};

const FIRST_RESEND: u64 = 10;

type ByMember<T> = BTreeMap<PublicKey, T>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round1 {
    /// The commitments to each of the t coefficients.
    pub commitment: VerifiableSecretSharingCommitment,
    /// The proof of knowing the first coefficient.
    pub proof: Signature,
    /// The key to which the sender's shares are to be encrypted. Versions up to 0.2.1 give none.
    pub ceremony_key: Option<PublicKey>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round3 {
    pub group_key: cashu::PublicKey,
    /// The hash of all members' [`Round1`].
    pub transcript: Hash32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abort {
    pub fault: CeremonyFault,
    /// The members who are blamed.
    pub members: Vec<PublicKey>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CeremonyFault {
    BadCommitment,
    BadShare,
    /// Either they lie, or some member sent different commitments to different members.
    OtherTranscript,
    Silent,
    /// They began under a version up to 0.2.1, which sends shares under its standing key.
    NoCeremonyKey,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ceremony {
    group: Group,
    relays: Vec<Url>,
    expires_at: Timestamp,
    /// An acknowledgement may come from a relay that the others do not read, so all is sent again now and then.
    sent: Vec<Event>,
    resend_at: Timestamp,
    phase: Phase,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    Running(Box<Rounds>),
    Ready(Box<Share>),
    Aborted { abort: Abort, by: PublicKey },
}

/// A key generation under way. The other members' messages are kept in whatever order they come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Rounds {
    own: (PublicKey, Round1),
    secret: RoundSecret,
    /// `None` once the shares have been read, and in a ceremony that a version up to 0.2.1 began.
    ceremony_key: Option<CeremonyKey>,
    commitments: ByMember<Round1>,
    shares: ByMember<EncryptedShare>,
    confirmations: ByMember<Round3>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RoundSecret {
    Polynomial(round1::SecretPackage),
    OwnPart(round2::SecretPackage),
    Unconfirmed(Box<Share>, Round3),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "state", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CeremonyStatus {
    /// These members' messages of this round have not come.
    Waiting { round: u8, waiting_for: Vec<PublicKey> },
    /// All members have confirmed the key.
    Ready { key: cashu::PublicKey },
    /// The operator takes no more bounties with the key.
    Retired { key: cashu::PublicKey },
    /// The member `by` has ended it, and blames those `at_fault`.
    Aborted { fault: CeremonyFault, at_fault: Vec<PublicKey>, by: PublicKey },
}

/// What the operator can do.
pub enum Outcome {
    /// Send everything again, on these relays too.
    Resume(Vec<Url>),
    /// Take no more bounties with this key.
    Retire,
}

impl Ceremony {
    pub fn open(group: Group, relays: Vec<Url>, env: &mut Env) -> Result<RoleState<Self>, BadGroup> {
        let own = env.identity.public_key();
        let id = identifier(&group.members, &own).ok_or(BadGroup::NotAMember)?;
        let (secret, package) = dkg::part1(id, group.members.len() as u16, group.threshold as u16, &mut *env.rng)
            .map_err(|_| BadGroup::Threshold)?;
        let ceremony_key = CeremonyKey::random(env.rng);
        let first = Round1 {
            commitment: package.commitment().clone(),
            proof: *package.proof_of_knowledge(),
            ceremony_key: Some(ceremony_key.public_key()),
        };
        let rounds = Rounds {
            own: (own, first.clone()),
            secret: RoundSecret::Polynomial(secret),
            ceremony_key: Some(ceremony_key),
            commitments: BTreeMap::new(),
            shares: BTreeMap::new(),
            confirmations: BTreeMap::new(),
        };
        let expires_at = env.now + MAX_OPEN;
        let resend_at = env.now + FIRST_RESEND;
        let mut ceremony =
            Self { group, relays, expires_at, sent: Vec::new(), resend_at, phase: Phase::Running(rounds.into()) };
        RoleState::begin(env, |step| {
            ceremony.tell_others(step, |_| Direct::DkgRound1(first.clone()));
            Ok(ceremony)
        })
    }

    pub fn group(&self) -> &Group {
        &self.group
    }

    pub fn share(&self) -> Option<&Share> {
        if let Phase::Ready(share) = &self.phase { Some(share) } else { None }
    }

    fn tell_others(&mut self, Step { env, outbox }: &mut Step, message_for: impl Fn(&PublicKey) -> Direct) {
        let own = env.identity.public_key();
        for member in self.group.members.iter().filter(|member| **member != own) {
            let event = message_for(member).sign(self.id(), *member, env).expect("15 points are far below the limit");
            outbox.send(&event, &self.relays, self.expires_at.max(env.now + env.timing.margin));
            self.sent.push(event);
        }
    }

    fn resend(&mut self, Step { env, outbox }: &mut Step) {
        self.sent.iter().for_each(|event| outbox.resend(event, &self.relays));
        let waited = env.now - (self.expires_at - MAX_OPEN);
        self.resend_at = env.now + FIRST_RESEND.max(waited.as_secs() / 2);
    }

    fn abort(&mut self, abort: Abort, step: &mut Step) {
        self.sent.clear();
        self.tell_others(step, |_| Direct::DkgAbort(abort.clone()));
        self.phase = Phase::Aborted { abort, by: step.env.identity.public_key() };
    }

    /// Goes through each round whose messages are all there.
    fn advance(&mut self, mut rounds: Rounds, step: &mut Step) -> Result<Phase, Abort> {
        let members = &self.group.members.clone();
        let id = |member: &_| identifier(members, member).expect("only members' messages are kept");
        let packages = |rounds: &Rounds| {
            let package = |Round1 { commitment, proof, .. }: &_| round1::Package::new(commitment.clone(), *proof);
            BTreeMap::from_iter(rounds.commitments.iter().map(|(member, first)| (id(member), package(first))))
        };
        let blaming = |fault| move |error| Abort { fault, members: culprits(members, &error) };
        while rounds.waiting_for(members).is_empty() {
            rounds.secret = match &rounds.secret {
                RoundSecret::Polynomial(secret) => {
                    let has_t_points = |first: &Round1| {
                        first.commitment.serialize().is_ok_and(|points| points.len() == self.group.threshold)
                    };
                    let has_a_key = |first: &Round1| first.ceremony_key.is_some();
                    blame_unless(CeremonyFault::NoCeremonyKey, &rounds.commitments, has_a_key)?;
                    blame_unless(CeremonyFault::BadCommitment, &rounds.commitments, has_t_points)?;
                    let (own_part, shares) = dkg::part2(secret.clone(), &packages(&rounds))
                        .map_err(blaming(CeremonyFault::BadCommitment))?;
                    let encrypted =
                        rounds.for_each_member(CeremonyFault::BadCommitment, |member, own_key, their_key| {
                            own_key.encrypt(shares[&id(member)].signing_share(), their_key, step.env.rng)
                        })?;
                    self.tell_others(step, |member| Direct::DkgRound2 { encrypted_share: encrypted[member].clone() });
                    RoundSecret::OwnPart(own_part)
                }
                RoundSecret::OwnPart(own_part) => {
                    let shares = rounds.for_each_member(CeremonyFault::BadShare, |member, own_key, their_key| {
                        own_key.decrypt(&rounds.shares[member], their_key)
                    })?;
                    rounds.ceremony_key = None;
                    let shares = shares.iter().map(|(member, share)| (id(member), round2::Package::new(*share)));
                    let (secret, public) = dkg::part3(own_part, &packages(&rounds), &shares.collect())
                        .map_err(blaming(CeremonyFault::BadShare))?;
                    let verifying_shares =
                        members.iter().map(|member| public.verifying_shares()[&id(member)]).collect();
                    let share = Share { group: self.group.clone(), secret, verifying_shares, is_retired: false };
                    let outcome = Round3 { group_key: share.lock_key(), transcript: rounds.transcript() };
                    self.tell_others(step, |_| Direct::DkgRound3(outcome));
                    RoundSecret::Unconfirmed(share.into(), outcome)
                }
                RoundSecret::Unconfirmed(share, outcome) => {
                    blame_unless(CeremonyFault::OtherTranscript, &rounds.confirmations, |theirs| theirs == outcome)?;
                    // Whoever has confirmed has our first two rounds, so only our confirmations are still sent again.
                    self.sent.drain(..self.sent.len().saturating_sub(members.len() - 1));
                    return Ok(Phase::Ready(share.clone()));
                }
            };
        }
        Ok(Phase::Running(rounds.into()))
    }
}

fn blame_unless<T>(fault: CeremonyFault, sent: &ByMember<T>, is_good: impl Fn(&T) -> bool) -> Result<(), Abort> {
    let members: Vec<_> = sent.iter().filter(|(_, message)| !is_good(message)).map(|(member, _)| *member).collect();
    if members.is_empty() { Ok(()) } else { Err(Abort { fault, members }) }
}

impl Rounds {
    fn round(&self) -> u8 {
        match self.secret {
            RoundSecret::Polynomial(_) => 1,
            RoundSecret::OwnPart(_) => 2,
            RoundSecret::Unconfirmed(..) => 3,
        }
    }

    /// The other members whose message for this round has not come.
    fn waiting_for(&self, members: &[PublicKey]) -> Vec<PublicKey> {
        let is_heard = |member| match self.secret {
            RoundSecret::Polynomial(_) => self.commitments.contains_key(member),
            RoundSecret::OwnPart(_) => self.shares.contains_key(member),
            RoundSecret::Unconfirmed(..) => self.confirmations.contains_key(member),
        };
        members.iter().filter(|member| **member != self.own.0 && !is_heard(*member)).copied().collect()
    }

    /// Whether shares have yet to be exchanged, with no key to do that under.
    fn lacks_a_ceremony_key(&self) -> bool {
        self.ceremony_key.is_none() && !matches!(self.secret, RoundSecret::Unconfirmed(..))
    }

    /// Calls `work` with each other member, our ceremony key and theirs. Those for whom it fails are blamed.
    fn for_each_member<T>(
        &self,
        fault: CeremonyFault,
        mut work: impl FnMut(&PublicKey, &CeremonyKey, PublicKey) -> Option<T>,
    ) -> Result<ByMember<T>, Abort> {
        let mut done = BTreeMap::new();
        for (member, first) in &self.commitments {
            let keys = self.ceremony_key.as_ref().zip(first.ceremony_key);
            done.insert(*member, keys.and_then(|(own_key, their_key)| work(member, own_key, their_key)));
        }
        blame_unless(fault, &done, Option::is_some)?;
        Ok(done.into_iter().filter_map(|(member, value)| Some((member, value?))).collect())
    }

    fn transcript(&self) -> Hash32 {
        let all = BTreeMap::from_iter(self.commitments.iter().chain([(&self.own.0, &self.own.1)]));
        let in_order: Vec<_> = all.values().map(|first| (&first.commitment, &first.proof)).collect();
        Hash32::of(serde_json::json!(in_order).to_string().as_bytes())
    }
}

/// A member's first message of a round counts.
fn keep_first<T>(messages: &mut ByMember<T>, from: PublicKey, message: T) -> Result<()> {
    ensure!(!messages.contains_key(&from), Ignored::Untimely);
    messages.insert(from, message);
    Ok(())
}

impl Machine for Ceremony {
    const ROLE: &'static str = Role::Group.into_str();
    type Task = std::convert::Infallible;
    type Outcome = Outcome;
    type Status = CeremonyStatus;

    fn id(&self) -> BountyId {
        self.group.id()
    }

    fn relays(&self) -> &[Url] {
        &self.relays
    }

    fn expires_at(&self) -> Timestamp {
        self.expires_at
    }

    fn on_event(&mut self, inbound: &Inbound, step: &mut Step) -> Result<()> {
        let from = inbound.author();
        let Phase::Running(rounds) = &self.phase else { return Err(Ignored::Untimely) };
        ensure!(self.group.members.contains(&from) && from != rounds.own.0, Ignored::WrongAuthor);
        let mut rounds = (**rounds).clone();
        match Direct::read(inbound, self.id(), from, step.env)? {
            Direct::DkgRound1(first) => keep_first(&mut rounds.commitments, from, first)?,
            Direct::DkgRound2 { encrypted_share } => keep_first(&mut rounds.shares, from, encrypted_share)?,
            Direct::DkgRound3(outcome) => keep_first(&mut rounds.confirmations, from, outcome)?,
            Direct::DkgAbort(mut abort) => {
                abort.members = self.group.members.iter().filter(|one| abort.members.contains(one)).copied().collect();
                self.sent.clear();
                self.phase = Phase::Aborted { abort, by: from };
                return Ok(());
            }
            _ => return Err(Ignored::Untimely),
        }
        match self.advance(rounds, step) {
            Ok(phase) => self.phase = phase,
            Err(abort) => self.abort(abort, step),
        }
        Ok(())
    }

    fn on_outcome(&mut self, outcome: Outcome, step: &mut Step) -> Result<()> {
        match (outcome, &mut self.phase) {
            (Outcome::Resume(relays), _) => {
                self.relays = distinct(relays.iter().chain(&self.relays));
                self.resend(step);
            }
            (Outcome::Retire, Phase::Ready(share)) => share.is_retired = true,
            (Outcome::Retire, _) => return Err(Ignored::Unwanted("this home has no key of that group")),
        }
        Ok(())
    }

    fn on_time(&mut self, step: &mut Step) {
        if let Phase::Running(rounds) = &self.phase
            && rounds.lacks_a_ceremony_key()
        {
            self.abort(Abort { fault: CeremonyFault::NoCeremonyKey, members: vec![rounds.own.0] }, step);
        } else if let CeremonyStatus::Waiting { waiting_for, .. } = self.status()
            && self.expires_at <= step.env.now
        {
            self.abort(Abort { fault: CeremonyFault::Silent, members: waiting_for }, step);
        } else if self.wake_at(step.env.timing).is_some_and(|due| due <= step.env.now) {
            self.resend(step);
        }
    }

    fn tasks(&self) -> Vec<Self::Task> {
        Vec::new()
    }

    fn wake_at(&self, _: Timing) -> Option<Timestamp> {
        match self.phase {
            Phase::Running(_) => Some(self.expires_at.min(self.resend_at)),
            // The others may still lack our confirmation.
            Phase::Ready(_) => Some(self.resend_at).filter(|due| *due < self.expires_at),
            Phase::Aborted { .. } => None,
        }
    }

    fn awaits_events(&self) -> bool {
        matches!(self.phase, Phase::Running(_))
    }

    /// Never forgotten: the relays still hold its messages, so a second try under the same id would read the first's.
    fn standing(&self) -> Standing {
        if self.awaits_events() { Standing::Unfunded } else { Standing::Done }
    }

    fn status(&self) -> CeremonyStatus {
        match &self.phase {
            Phase::Running(rounds) => {
                CeremonyStatus::Waiting { round: rounds.round(), waiting_for: rounds.waiting_for(&self.group.members) }
            }
            Phase::Ready(share) if share.is_retired => CeremonyStatus::Retired { key: share.lock_key() },
            Phase::Ready(share) => CeremonyStatus::Ready { key: share.lock_key() },
            Phase::Aborted { abort, by } => {
                CeremonyStatus::Aborted { fault: abort.fault, at_fault: abort.members.clone(), by: *by }
            }
        }
    }
}
