//! The Requester's choice of a Worker and an Oracle, with the money.

use std::collections::BTreeMap;

use earnest_evidence::WebClaim;
use nostr::{Event, JsonUtil, Keys, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::Draft;
use super::payload::{self, Cipher, MAX_PLAINTEXT};
use super::{Commitment, MessageType, Quote, Request};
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

    /// Whether a selection of these two could be sent. Asked before any money is locked.
    pub fn would_fit(request: &Request, quote: &Signed<Quote>, commitment: &Signed<Commitment>) -> bool {
        let token_bytes =
            |amount| Self::most_proofs(amount) * PROOF_TEXT_BYTES + 2 * request.terms.mint.to_string().len();
        let tokens: usize =
            [quote.amount, commitment.fee_sats].into_iter().filter(|a| *a > Amount::ZERO).map(token_bytes).sum();
        tokens + quote.event.as_json().len() + commitment.event.as_json().len() + OVERHEAD_BYTES <= MAX_PLAINTEXT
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
        };
        let mut draft = Draft::feedback(request.id(), &["processing"])
            .party(self.worker())
            .oracle(self.oracle())
            .tag(["encrypted"]);
        for reader in [self.worker(), self.oracle()] {
            let grant = Cipher::between(keys, reader).encrypt(&hex::encode(self.job_key.0), env.rng)?;
            draft = draft.tag(["key", &reader.to_hex(), &grant]);
        }
        let content = Cipher::sealing(&self.job_key).encrypt(&payload::encode(&payload), env.rng)?;
        Ok(Sealed { event: draft.sign(content, keys, env), selection: self, escrow_token, fee_token })
    }
}

impl Sealed {
    /// Opens a selection with the job key that it grants to `reader`.
    pub fn read(inbound: &Inbound, request: &Signed<Request>, reader: &Keys) -> Result<Self, Ignored> {
        let tags = inbound.expect(MessageType::Selection, request.id(), &[request.author()])?;
        let own = reader.public_key().to_hex();
        let Some([_, grant, ..]) = tags.all("key").find(|tag| tag.first() == Some(&own)) else {
            return Err(Ignored::OtherQuery);
        };
        let job_key = Cipher::between(reader, request.author()).decrypt(grant)?;
        let job_key = JobKey(hex::FromHex::from_hex(job_key).map_err(|_| Ignored::Tag("key"))?);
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
        };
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

    /// What this job's presentation has to show. `None` unless the request is a web job.
    pub fn claim(&self, request: &Request, timing: Timing) -> Option<WebClaim> {
        let (target, web) = request.terms.web_job()?;
        let earliest = self.event.created_at - timing.skew - timing.skew;
        Some(WebClaim {
            notary_keys: web
                .notary_keys
                .clone()
                .unwrap_or_else(|| self.selection.commitment.notary_key.into_iter().collect()),
            target: Some(target),
            challenge: Some(self.challenge()),
            time: Some(earliest.as_secs()..=self.selection.deadline.as_secs()),
            conditions: web.conditions.clone(),
        })
    }
}
