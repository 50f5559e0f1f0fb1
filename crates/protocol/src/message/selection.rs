//! The Requester's choice of a Worker and an Oracle, with the money.

use std::collections::BTreeMap;

use earnest_evidence::photo::PhotoClaim;
use earnest_evidence::{Claim, Credentials, Target, WebClaim};
use nostr::{Event, JsonUtil, Keys, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::Draft;
use super::payload::{self, Cipher, MAX_PLAINTEXT};
use super::{Commitment, Context, Factor, JobKind, MessageType, Quote, Request, Visibility};
use crate::escrow::{Expected, MAX_PROOFS};
use crate::{Amount, Env, Ignored, Inbound, JobKey, Lock, Signed, Timing, TokenText};

/// A proof with its DLEQ and the longest secret, in base64, rounded up.
const PROOF_TEXT_BYTES: usize = 800;
/// The field names, keys and times around the tokens and the two events.
const OVERHEAD_BYTES: usize = 600;

/// Who does what, for how much and by when: all of a selection but the money itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub quote: Signed<Quote>,
    pub commitment: Signed<Commitment>,
    pub refund_key: cashu::PublicKey,
    pub locktime: Timestamp,
    /// The latest time of the evidence and of the result.
    pub deadline: Timestamp,
    pub job_key: JobKey,
    /// The private target.
    pub target_url: Option<Url>,
    /// A [`Context`], which only the Worker can open.
    pub encrypted_context: Option<String>,
}

/// A selection as it was sent, with its tokens.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    pub event: Event,
    pub selection: Selection,
    pub escrow_token: TokenText,
    pub fee_token: Option<TokenText>,
}

#[derive(Serialize, Deserialize)]
struct Payload {
    escrow_token: TokenText,
    quote: Event,
    commitments: Vec<Event>,
    refund_key: cashu::PublicKey,
    locktime: Timestamp,
    deadline: Timestamp,
    #[serde(default)]
    fee_tokens: BTreeMap<PublicKey, TokenText>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    target_url: Option<Url>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    encrypted_context: Option<String>,
}

impl Selection {
    pub fn worker(&self) -> PublicKey {
        self.quote.author()
    }

    pub fn oracle(&self) -> PublicKey {
        self.commitment.author()
    }

    pub fn escrow_lock(&self) -> Lock {
        Lock {
            hash: Some(self.commitment.hash),
            payee: self.quote.lock_key,
            locktime: self.locktime,
            refund: self.refund_key,
        }
    }

    pub fn fee_lock(&self) -> Lock {
        Lock { hash: None, payee: self.commitment.fee_key, ..self.escrow_lock() }
    }

    /// The Oracle's inboxes, then the request's relays.
    pub fn relays(&self, request: &Request) -> Vec<Url> {
        let inboxes = &self.commitment.relays;
        inboxes.iter().chain(request.relays.iter().filter(|relay| !inboxes.contains(relay))).cloned().collect()
    }

    /// The most proofs that a token for this amount is given, so that its size is known before it exists.
    pub fn most_proofs(amount: Amount) -> usize {
        (amount.to_u64().checked_ilog2().unwrap_or(0) as usize + 3).clamp(8, MAX_PROOFS)
    }

    /// Whether a selection of these two could be sent, with this much else in it. Asked before any money is locked.
    pub fn would_fit(
        request: &Request,
        quote: &Signed<Quote>,
        commitment: &Signed<Commitment>,
        more_bytes: usize,
    ) -> bool {
        let token_bytes =
            |amount| Self::most_proofs(amount) * PROOF_TEXT_BYTES + 2 * request.terms.mint.to_string().len();
        let tokens: usize =
            [quote.amount, commitment.fee_sats].into_iter().filter(|a| *a > Amount::ZERO).map(token_bytes).sum();
        tokens + quote.event.as_json().len() + commitment.event.as_json().len() + more_bytes + OVERHEAD_BYTES
            <= MAX_PLAINTEXT
    }

    fn check_private_parts(&self, request: &Request) -> Result<(), Ignored> {
        let (terms, web) = (&request.terms, request.terms.tlsn_requirements.as_ref());
        let host = self.target_url.as_ref().map(|url| url.host_str().unwrap_or_default());
        Ignored::content("has a private target that the request does not hint at, or lacks one").unless(
            host == web.and_then(|web| web.domain_hint.as_deref()) && (web.is_none() || self.target(request).is_some()),
        )?;
        let may_have_credentials =
            web.is_some() && !terms.uses_witness_notary() && terms.visibility != Visibility::Public;
        Ignored::content("has credentials that a notary or the public would see")
            .unless(self.encrypted_context.is_none() || may_have_credentials)
    }

    /// What is to be fetched, for a web job.
    pub fn target(&self, request: &Request) -> Option<Target> {
        let web = request.terms.tlsn_requirements.as_ref()?;
        web.target_at(web.target_url.clone().or_else(|| self.target_url.clone())?).ok()
    }

    pub fn seal(
        self,
        request: &Signed<Request>,
        (escrow_token, fee_token): (TokenText, Option<TokenText>),
        keys: &Keys,
        env: &mut Env,
    ) -> Result<Sealed, Ignored> {
        let payload = Payload {
            escrow_token: escrow_token.clone(),
            quote: self.quote.event.clone(),
            commitments: vec![self.commitment.event.clone()],
            refund_key: self.refund_key,
            locktime: self.locktime,
            deadline: self.deadline,
            fee_tokens: fee_token.iter().map(|token| (self.oracle(), token.clone())).collect(),
            target_url: self.target_url.clone(),
            encrypted_context: self.encrypted_context.clone(),
        };
        let draft = Draft::feedback(request.id(), &["processing"]).party(self.worker()).oracle(self.oracle());
        let draft = draft.granting(&self.job_key, [self.worker(), self.oracle()], keys, env)?;
        let content = Cipher::sealing(&self.job_key).encrypt(&payload::encode(&payload), env.rng)?;
        Ok(Sealed { event: draft.sign(content, keys, env), selection: self, escrow_token, fee_token })
    }
}

impl Sealed {
    /// Opens a selection with the job key that it grants to `reader`.
    pub fn read(inbound: &Inbound, request: &Signed<Request>, reader: &Keys) -> Result<Self, Ignored> {
        let tags = inbound.expect(MessageType::Selection, request.id(), &[request.author()])?;
        Self::open(inbound, request, tags.key_granted_to(reader)?)
    }

    pub fn open(inbound: &Inbound, request: &Signed<Request>, job_key: JobKey) -> Result<Self, Ignored> {
        let tags = inbound.expect(MessageType::Selection, request.id(), &[request.author()])?;
        let mut payload: Payload = payload::decode(&Cipher::sealing(&job_key).decrypt(&inbound.event().content)?)?;

        let Ok([commitment]) = <[Event; 1]>::try_from(payload.commitments) else {
            return Err(Ignored::content("does not hold exactly one commitment"));
        };
        let selection = Selection {
            quote: Quote::read(&Inbound::new(payload.quote)?, request)?,
            commitment: Commitment::read(&Inbound::new(commitment)?, request)?,
            refund_key: payload.refund_key,
            locktime: payload.locktime,
            deadline: payload.deadline,
            job_key,
            target_url: payload.target_url,
            encrypted_context: payload.encrypted_context,
        };
        selection.check_private_parts(request)?;
        tags.require_party(selection.worker())?;
        tags.require_party(selection.oracle())?;
        Ignored::Tag("p").unless(tags.all("p").count() == 2)?;
        let fee_token = payload.fee_tokens.remove(&selection.oracle());
        Ok(Self { event: inbound.event().clone(), selection, escrow_token: payload.escrow_token, fee_token })
    }

    /// The value that evidence must show, which did not exist before the money was locked.
    pub fn challenge(&self) -> [u8; 32] {
        self.event.id.to_bytes()
    }

    pub fn expected_escrow<'a>(&'a self, request: &'a Request) -> Expected<'a> {
        Expected {
            token: &self.escrow_token,
            mint: &request.terms.mint,
            lock: self.selection.escrow_lock(),
            amount: self.selection.quote.amount,
            deadline: self.selection.deadline,
            selected_at: self.event.created_at,
        }
    }

    /// `None` if the selection holds no fee token.
    pub fn expected_fee<'a>(&'a self, request: &'a Request) -> Option<Expected<'a>> {
        let (lock, amount) = (self.selection.fee_lock(), self.selection.commitment.fee_sats);
        Some(Expected { token: self.fee_token.as_ref()?, lock, amount, ..self.expected_escrow(request) })
    }

    /// Empty if there are none. Only the Worker's keys open them.
    pub fn credentials(&self, request: &Signed<Request>, reader: &Keys) -> Result<Credentials, Ignored> {
        let Some(ciphertext) = &self.selection.encrypted_context else { return Ok(Credentials::default()) };
        let context = Context::decrypt(ciphertext, reader, request.author())?;
        let is_for_the_target =
            self.selection.target(request).is_some_and(|target| *target.url() == context.target_url);
        Ignored::content("is for another URL than the one judged").unless(is_for_the_target).map(|()| context.headers)
    }

    /// What this job's evidence has to show. `None` for terms that this version does not carry out.
    pub fn claim(&self, request: &Request, timing: Timing) -> Option<Claim> {
        let (terms, earliest) = (&request.terms, self.event.created_at - timing.skew - timing.skew);
        let (time, challenge) = (Some(earliest.as_secs()..=self.selection.deadline.as_secs()), Some(self.challenge()));
        Some(match terms.kind()? {
            JobKind::Web => {
                let (web, witness) = (terms.tlsn_requirements.clone()?, self.selection.commitment.notary_key);
                let notary_keys = web.notary_keys.unwrap_or_else(|| witness.into_iter().collect());
                let target = Some(self.selection.target(request)?);
                Claim::Web(WebClaim { notary_keys, target, challenge, time, conditions: web.conditions })
            }
            JobKind::Photo => Claim::Photos(PhotoClaim {
                area: terms.area(),
                time: time.filter(|_| terms.needs(Factor::Timestamp)),
                challenge: challenge.filter(|_| terms.needs(Factor::Nonce)),
            }),
            JobKind::Task => Claim::Task,
        })
    }
}
