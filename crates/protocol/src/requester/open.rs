//! Commitments and quotes, until a Worker and enough Oracles are chosen.

use std::ops::Range;

use earnest_evidence::Method;
use nostr::{JsonUtil, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Ending, RequesterStatus};
use crate::message::{Commitment, Context, EscrowType, MessageType, PrivateTerms, Quote, Refusal, Request, Selection};
use crate::timing::Grace;
use crate::{Amount, Env, Ignored, Inbound, JobKey, KeySecret, Signed};

/// Quotes are free to send, so only the best few are kept.
const MAX_QUOTES: usize = 8;
/// A quote or a commitment goes into the selection whole, where it takes room from the money.
const MAX_OFFER_BYTES: usize = 4 << 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenBounty {
    max_oracle_fee: Amount,
    /// Kept only until a Worker is selected.
    context: Option<Context>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub private_terms: Option<PrivateTerms>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    hires_no_spares: bool,
    time_for_work: u64,
    /// `None` once that time has come.
    choose_from: Option<Timestamp>,
    choose_before: Timestamp,
    /// In the request's order.
    commitments: Vec<Signed<Commitment>>,
    for_the_rest: Grace,
    /// Cheapest first, then in order of arrival.
    quotes: Vec<Signed<Quote>>,
    was_too_large: bool,
    /// The Oracles that cannot be used, and why.
    ruled_out: Vec<(PublicKey, Ending)>,
}

/// What the Requester has decided on that its request does not say.
pub struct Intent {
    pub max_oracle_fee: Amount,
    pub hires_no_spares: bool,
    pub context: Option<Context>,
    pub private_terms: Option<PrivateTerms>,
}

impl OpenBounty {
    pub fn new(intent: Intent, time_for_work: u64, choose: Range<Timestamp>) -> Self {
        Self {
            max_oracle_fee: intent.max_oracle_fee,
            context: intent.context,
            private_terms: intent.private_terms,
            hires_no_spares: intent.hires_no_spares,
            time_for_work,
            choose_from: Some(choose.start),
            choose_before: choose.end,
            commitments: Vec::new(),
            for_the_rest: Grace::default(),
            quotes: Vec::new(),
            was_too_large: false,
            ruled_out: Vec::new(),
        }
    }

    pub fn on_event(&mut self, inbound: &Inbound, request: &Signed<Request>, margin: u64) -> Result<(), Ignored> {
        Ignored::TooLarge.unless(inbound.event().as_json().len() <= MAX_OFFER_BYTES)?;
        if inbound.message_type() == MessageType::Quote {
            let (quote, terms) = (Quote::read(inbound, request)?, &request.terms);
            let trusted = terms.oracle_ids.iter().filter(|oracle| quote.trusts(**oracle)).count();
            Ignored::Tag("oracles").unless(trusted >= terms.quorum.min_approvals)?;
            let needs_a_post = self.private_terms.as_ref().is_some_and(|private| private.method == Method::Post);
            Ignored::Tag("allow").unless(quote.allows_post || !needs_a_post)?;
            return self.add_quote(quote);
        }
        let oracle = inbound.author();
        Ignored::Untimely.unless(self.silent(request).contains(&oracle))?;
        let objection = match inbound.message_type() {
            MessageType::Refusal => Ending::OracleRefused { refusal: Refusal::read(inbound, request, None)? },
            MessageType::Commitment => match Commitment::read(inbound, request)? {
                offer if offer.fee_sats > self.max_oracle_fee => {
                    Ending::FeeTooHigh { fee: offer.fee_sats, limit: self.max_oracle_fee }
                }
                offer if offer.margin > margin => Ending::MarginTooShort { needed: offer.margin },
                offer
                    if request.terms.uses_witness_notary()
                        && (offer.endpoint.is_none() || offer.notary_key.is_none_or(|key| key.is_well_known())) =>
                {
                    Ending::NoWitnessNotary
                }
                offer => {
                    self.commitments.push(offer);
                    self.commitments.sort_by_key(|commitment| request.terms.place_of(commitment.author()));
                    return Ok(());
                }
            },
            _ => return Err(Ignored::Untimely),
        };
        self.ruled_out.push((oracle, objection));
        Ok(())
    }

    fn add_quote(&mut self, quote: Signed<Quote>) -> Result<(), Ignored> {
        let place = self.quotes.partition_point(|kept| kept.amount <= quote.amount);
        Ignored::Untimely
            .unless(place < MAX_QUOTES && self.quotes.iter().all(|kept| kept.author() != quote.author()))?;
        self.quotes.insert(place, quote);
        self.quotes.truncate(MAX_QUOTES);
        Ok(())
    }

    /// The most Oracles that are hired.
    fn seats(&self, request: &Request) -> usize {
        let sizes = request.terms.panel_sizes();
        if self.hires_no_spares { *sizes.start() } else { *sizes.end() }
    }

    fn silent(&self, request: &Request) -> Vec<PublicKey> {
        let answered = self.commitments.iter().map(Signed::author).chain(self.ruled_out.iter().map(|(who, _)| *who));
        let answered = Vec::from_iter(answered);
        request.terms.oracle_ids.iter().filter(|oracle| !answered.contains(oracle)).copied().collect()
    }

    /// Those that can be in one lock, so that one Oracle cannot spoil it for the rest.
    fn usable(&self, request: &Signed<Request>) -> Vec<Signed<Commitment>> {
        let key = |commitment: &Commitment| commitment.lock_key().map(|key| key.x_only_public_key());
        let sharing_with = |one: &Commitment| self.commitments.iter().filter(|other| key(other) == key(one)).count();
        let is_quoted = |one: &Commitment| {
            self.quotes.iter().flat_map(|quote| &quote.lock_keys).any(|own| Some(own.x_only_public_key()) == key(one))
        };
        let commonest =
            |one: &&Signed<Commitment>| self.commitments.iter().filter(|other| other.pledge == one.pledge).count();
        let group = self.commitments.iter().max_by_key(commonest).map(|one| one.pledge);
        let is_usable = |one: &&Signed<Commitment>| match request.terms.escrow_type {
            EscrowType::Htlc => true,
            EscrowType::P2pkQuorum => (sharing_with(one) == 1 && !is_quoted(one)) || one.proves_its_key(request.id()),
            EscrowType::P2pkFrost => Some(one.pledge) == group,
        };
        self.commitments.iter().filter(is_usable).cloned().collect()
    }

    /// The selection once there is one, or the reason why there will be none.
    pub fn select(
        &mut self,
        request: &Signed<Request>,
        keys: (&KeySecret, &KeySecret),
        env: &mut Env,
    ) -> Result<Option<Selection>, Ending> {
        self.choose_from.take_if(|from| *from <= env.now);
        let (usable, silent) = (self.usable(request), self.silent(request));
        let (needed, is_late) = (request.terms.quorum.min_approvals, env.now >= self.choose_before);
        if usable.len() < needed {
            return match &self.ruled_out[..] {
                _ if !is_late && usable.len() + silent.len() >= needed => Ok(None),
                [(_, why)] if request.terms.oracle_ids.len() == 1 => Err(why.clone()),
                [] if self.commitments.is_empty() => Err(Ending::NoCommitment),
                ruled_out => {
                    Err(Ending::NoQuorum { committed: usable.len(), needed, ruled_out: ruled_out.to_vec(), silent })
                }
            };
        }
        let seats = self.seats(request);
        self.for_the_rest.advance(env.now, self.choose_before, usable.len() < seats && !silent.is_empty());
        if is_late {
            return Err(if self.was_too_large { Ending::TooLarge } else { Ending::NoQuote });
        }
        // A Worker refuses a panel with too few Oracles that it trusts, and the money would be locked for nothing.
        let has_a_panel =
            |quote: &Signed<Quote>| usable.iter().filter(|one| quote.trusts(one.author())).count() >= needed;
        while let Some(place) = self
            .quotes
            .iter()
            .position(has_a_panel)
            .filter(|_| self.choose_from.is_none() && self.for_the_rest == Grace::Over)
        {
            let quote = &self.quotes[place];
            let mut selection = self.selection_of(quote.clone(), usable.clone(), request, keys, env)?;
            while selection.commitments.len() > seats
                || (selection.token_plans(request).is_none() && selection.spare_oracles(request) > 0)
            {
                let dispensability = |at: &usize| {
                    let one = &selection.commitments[*at];
                    (!quote.trusts(one.author()), one.fee_sats, one.event.as_json().len())
                };
                selection.commitments.remove((0..selection.commitments.len()).max_by_key(dispensability).unwrap_or(0));
            }
            let fits = selection.token_plans(request).is_some();
            if fits && selection.escrow_lock(request).has_distinct_keys() {
                return Ok(Some(selection));
            }
            // Another quote may still do, so a stranger's bad one does not end the bounty.
            self.was_too_large |= !fits;
            self.quotes.remove(place);
        }
        Ok(None)
    }

    fn selection_of(
        &self,
        quote: Signed<Quote>,
        commitments: Vec<Signed<Commitment>>,
        request: &Request,
        (key, refund): (&KeySecret, &KeySecret),
        env: &mut Env,
    ) -> Result<Selection, Ending> {
        let deadline = env.now + self.time_for_work;
        let is_private = request.terms.tlsn_requirements.iter().any(|web| web.domain_hint.is_some());
        let credentials = self.context.as_ref().filter(|context| !context.headers.is_empty());
        let encrypted = credentials.map(|context| context.encrypt(&key.nostr_keys(), quote.author(), env.rng));
        Ok(Selection {
            quote,
            commitments,
            refund_key: refund.lock_key(),
            locktime: deadline + env.timing.margin,
            deadline,
            job_key: JobKey::random(env.rng),
            target_url: self.context.as_ref().filter(|_| is_private).map(|context| context.target_url.clone()),
            private_terms: self.private_terms.clone(),
            encrypted_context: encrypted.transpose().map_err(|_| Ending::TooLarge)?,
        })
    }

    pub fn wake_at(&self) -> Timestamp {
        let waits = [self.choose_from.filter(|_| !self.quotes.is_empty()), self.for_the_rest.wake_at()];
        waits.into_iter().flatten().fold(self.choose_before, Ord::min)
    }

    pub fn status(&self, request: &Request) -> RequesterStatus {
        match &self.commitments[..self.commitments.len().min(self.seats(request))] {
            panel if panel.len() >= request.terms.quorum.min_approvals => {
                RequesterStatus::Committed { fee: fees(panel), oracles: panel.len() }
            }
            _ => RequesterStatus::Asking,
        }
    }
}

pub fn fees(commitments: &[Signed<Commitment>]) -> Amount {
    commitments.iter().fold(0, |sum: u64, one| sum.saturating_add(one.fee_sats.to_u64())).into()
}
