//! A selection as it travels, with its money, and what its readers get out of it.

use std::collections::BTreeMap;

use earnest_evidence::photo::PhotoClaim;
use earnest_evidence::{Claim, Credentials, WebClaim};
use itertools::Itertools;
use nostr::{Event, Keys, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::{EventDraft, Lifetime};
use super::payload::{self, Cipher};
use super::selection::first_try;
use super::{AnswerKey, Commitment, Context, Factor, Login, MessageType, PrivateTerms, Quote, Request, Selection};
use super::{WorkKind, keep_only_the_head};
use crate::escrow::Expected;
use crate::{Env, Ignored, Inbound, JobKey, Result, Signed, Timing, TokenText};

/// A selection as it was sent, with its tokens.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    pub event: Event,
    pub selection: Selection,
    pub tokens: Tokens,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub escrow: TokenText,
    /// Each Oracle's fee token.
    pub fees: BTreeMap<PublicKey, TokenText>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
struct SelectionPayload {
    #[serde(rename = "try", default = "first_try")]
    try_number: u8,
    escrow_token: TokenText,
    quote: Event,
    commitments: Vec<Event>,
    refund_key: cashu::PublicKey,
    #[serde(default)]
    return_keys: Vec<cashu::PublicKey>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    withdrawn: bool,
    locktime: Timestamp,
    deadline: Timestamp,
    #[serde(default)]
    fee_tokens: BTreeMap<PublicKey, TokenText>,
    target_url: Option<Url>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pages: Vec<Url>,
    private_terms: Option<PrivateTerms>,
    encrypted_context: Option<String>,
    encrypted_login: Option<String>,
}

impl Tokens {
    /// What stands in a settled bounty's state in place of its tokens, which are spent.
    pub(crate) fn erased() -> Self {
        Self { escrow: TokenText::new(String::new()), fees: BTreeMap::new() }
    }
}

impl Selection {
    pub fn seal(self, request: &Signed<Request>, tokens: Tokens, keys: &Keys, env: &mut Env) -> Result<Sealed> {
        let payload = SelectionPayload {
            try_number: self.try_number,
            escrow_token: tokens.escrow.clone(),
            quote: self.quote.event.clone(),
            commitments: self.commitments.iter().map(|commitment| commitment.event.clone()).collect(),
            refund_key: self.refund_key,
            return_keys: self.return_keys.clone(),
            withdrawn: self.is_withdrawn,
            locktime: self.locktime,
            deadline: self.deadline,
            fee_tokens: tokens.fees.clone(),
            target_url: self.target_url.clone(),
            pages: self.pages.clone(),
            private_terms: self.private_terms.clone(),
            encrypted_context: self.encrypted_context.clone(),
            encrypted_login: self.encrypted_login.clone(),
        };
        let draft = EventDraft::feedback(request.id(), &["processing"]).party(self.worker()).oracles(self.oracles());
        let readers =
            if self.is_withdrawn { self.oracles().collect_vec() } else { self.worker_and_oracles().collect() };
        let draft = draft.lasting(Lifetime::of_record(&request.terms)).granting(&self.job_key, &readers, keys, env)?;
        let content = Cipher::sealing(&self.job_key).encrypt(&payload::encode(&payload), env.rng)?;
        Ok(Sealed { event: draft.sign(content, keys, env), selection: self, tokens })
    }
}

impl Sealed {
    /// Opens a selection with the job key that it grants to `reader`.
    pub fn read(inbound: &Inbound, request: &Signed<Request>, reader: &Keys) -> Result<Self> {
        let tags = inbound.expect(MessageType::Selection, request.id(), &[request.author()])?;
        Self::open(inbound, request, tags.key_granted_to(reader)?)
    }

    pub fn open(inbound: &Inbound, request: &Signed<Request>, job_key: JobKey) -> Result<Self> {
        let tags = inbound.expect(MessageType::Selection, request.id(), &[request.author()])?;
        let payload: SelectionPayload = Cipher::sealing(&job_key).open(&inbound.event().content)?;
        let read = |event| Commitment::read(&Inbound::new(event)?, request);
        let mut commitments: Vec<_> = payload.commitments.into_iter().map(read).try_collect()?;
        commitments.sort_by_key(|commitment| request.terms.place_of(commitment.author()));
        let selection = Selection {
            try_number: payload.try_number,
            quote: Quote::read(&Inbound::new(payload.quote)?, request)?,
            commitments,
            refund_key: payload.refund_key,
            return_keys: payload.return_keys,
            is_withdrawn: payload.withdrawn,
            locktime: payload.locktime,
            deadline: payload.deadline,
            job_key,
            target_url: payload.target_url,
            pages: payload.pages,
            private_terms: payload.private_terms,
            encrypted_context: payload.encrypted_context,
            encrypted_login: payload.encrypted_login,
        };
        selection.check_panel(&request.terms)?;
        selection.check_try(&request.terms)?;
        selection.check_private_parts(request)?;
        selection.worker_and_oracles().try_for_each(|party| tags.require_party(party))?;
        ensure!(tags.all("p").count() == selection.commitments.len() + 1, Ignored::Tag("p"));
        let tokens = Tokens { escrow: payload.escrow_token, fees: payload.fee_tokens };
        Ok(Self { event: inbound.event().clone(), selection, tokens })
    }

    /// Keeps only what [`Self::claim`] and the history need. The tokens go too.
    pub(crate) fn compact(&mut self) {
        keep_only_the_head(&mut self.event);
        self.selection.compact();
        self.tokens = Tokens::erased();
    }

    /// Drops the secret headers, and the ciphertext of the selection, which holds them too.
    pub(crate) fn erase_login(&mut self) {
        if self.selection.encrypted_login.take().is_some() {
            keep_only_the_head(&mut self.event);
        }
    }

    /// The value that evidence must show, which did not exist before the money was locked.
    pub fn challenge(&self) -> [u8; 32] {
        self.event.id.to_bytes()
    }

    pub fn expected_escrow<'a>(&'a self, request: &'a Signed<Request>) -> Expected<'a> {
        Expected {
            token: &self.tokens.escrow,
            mint: &request.terms.mint,
            escrow_type: request.terms.escrow_type,
            lock: self.selection.escrow_lock(request),
            amount: self.selection.quote.amount,
            is_divisible: self.selection.is_a_batch(),
            deadline: self.selection.deadline,
            selected_at: self.event.created_at,
        }
    }

    /// What an Oracle's fee token has to be, or `None` if the selection holds none for it.
    pub fn expected_fee<'a>(&'a self, request: &'a Signed<Request>, oracle: PublicKey) -> Option<Expected<'a>> {
        let commitment = self.selection.commitment(oracle)?;
        let token = self.tokens.fees.get(&oracle)?;
        let lock = self.selection.fee_lock(request, commitment);
        Some(Expected {
            token,
            lock,
            amount: commitment.fee_sats,
            is_divisible: false,
            ..self.expected_escrow(request)
        })
    }

    /// The headers that the Worker is to send, which may be none. Only the Worker's keys open them.
    pub fn credentials(&self, request: &Signed<Request>, reader: &Keys) -> Result<Credentials> {
        let Some(ciphertext) = &self.selection.encrypted_context else { return Ok(Credentials::default()) };
        let context: Context = Cipher::between(reader, request.author()).open(ciphertext)?;
        let is_for_target = self.selection.target(request).is_some_and(|target| *target.url() == context.target_url);
        ensure!(is_for_target, Ignored::content("is for another URL than the one judged"));
        Ok(context.headers)
    }

    /// The secret headers that the witness notary is to send, which may be none. Only the Oracle's keys open them.
    pub fn notary_headers(&self, request: &Signed<Request>, reader: &Keys) -> Result<Credentials> {
        if !request.terms.has_login() {
            return Ok(Credentials::default());
        }
        let ciphertext = self.selection.encrypted_login.as_ref().ok_or(Ignored::Untimely)?;
        let Login { headers } = Cipher::between(reader, request.author()).open(ciphertext)?;
        Ok(headers)
    }

    /// The key to the proof, if the page is behind a login. `reader` is the Requester or the Oracle.
    pub fn answer_key(&self, request: &Signed<Request>, reader: &Keys) -> Option<AnswerKey> {
        if !request.terms.has_login() {
            return None;
        }
        let is_the_requester = reader.public_key() == request.author();
        let other = if is_the_requester { self.selection.commitments[0].author() } else { request.author() };
        Some(AnswerKey::between(reader, other, &self.challenge()))
    }

    /// What the proof of each page of a batch has to show.
    pub fn page_claims(&self, request: &Request, timing: Timing) -> Vec<Claim> {
        let Some(Claim::Web(first)) = self.claim(request, self.selection.commitments[0].author(), timing) else {
            return Vec::new();
        };
        let claim_on = |target| Claim::Web(WebClaim { target: Some(target), ..first.clone() });
        self.selection.targets(request).into_iter().map(claim_on).collect()
    }

    /// What the evidence has to show to one of the Oracles. `None` for terms that this version does not carry out.
    pub fn claim(&self, request: &Request, oracle: PublicKey, timing: Timing) -> Option<Claim> {
        let terms = &request.terms;
        let earliest = self.event.created_at - timing.skew - timing.skew;
        let time = earliest.as_secs()..=self.selection.deadline.as_secs();
        let challenge = self.challenge();
        Some(match terms.kind()? {
            WorkKind::Web => {
                let web = self.selection.page_terms(request)?;
                let witness = self.selection.commitment(oracle)?.notary_key;
                Claim::Web(WebClaim {
                    notary_keys: web.notary_keys.unwrap_or_else(|| witness.into_iter().collect()),
                    target: Some(self.selection.target(request)?),
                    challenge: Some(challenge),
                    time: Some(time),
                    conditions: web.conditions,
                    statuses: web.fetch.status,
                    from: web.from,
                    ..WebClaim::default()
                })
            }
            WorkKind::Photo => Claim::Photos(PhotoClaim {
                area: terms.area(),
                time: terms.needs(Factor::Timestamp).then_some(time),
                challenge: terms.needs(Factor::Nonce).then_some(challenge),
            }),
            WorkKind::Task => Claim::Task,
        })
    }
}
