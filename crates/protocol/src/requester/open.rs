//! Commitments and quotes, from which the Oracles and each try's Worker are chosen.

use nostr::{JsonUtil, Keys, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

use super::quotes::Quotes;
use super::{Ask, Ending, Page, RequesterStatus, Secrets};
use crate::message::Terms;
use crate::message::{Commitment, Context, EscrowType, MessageType, PrivateTerms, Quote, Refusal, Request, Selection};
use crate::timing::Grace;
use crate::{Amount, Env, Ignored, Inbound, JobKey, KeySecret, QUOTE_WITHIN, Result, Signed};

/// A quote or a commitment goes into the selection whole, where it takes room from the money.
const MAX_OFFER_BYTES: usize = 4 << 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenBounty {
    max_oracle_fee: Amount,
    /// The page's URL and headers, which are kept only while a Worker may be selected.
    context: Option<Context>,
    /// The pages of a batch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pages: Vec<Url>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub private_terms: Option<PrivateTerms>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    hires_no_spares: bool,
    /// The secret headers for the notary, which are never stored in the clear.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    encrypted_login: Option<String>,
    time_for_work: u64,
    /// When quotes have been compared for long enough, or `None` once that time has come.
    choose_from: Option<Timestamp>,
    choose_before: Timestamp,
    /// The commitments that can be afforded, in the request's order of Oracles.
    commitments: Vec<Signed<Commitment>>,
    /// The wait for more Oracles, once a quorum has committed.
    for_the_rest: Grace,
    #[serde(flatten)]
    pub quotes: Quotes,
    /// The short wait for any answer at all, which tells the user soon that nobody is there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    patience: Option<Patience>,
    was_too_large: bool,
    /// The Oracles that cannot be used, and why.
    ruled_out: Vec<(PublicKey, Ending)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Patience {
    seconds: u64,
    until: Timestamp,
}

impl OpenBounty {
    pub fn new(ask: &Ask, encrypted_login: Option<String>, time_to_choose: u64, env: &mut Env) -> Self {
        let now = env.now;
        let context =
            |page: &Page| Context { target_url: page.target.url().clone(), headers: page.credentials.clone() };
        let batch = ask.page().and_then(|page| page.batch.clone());
        let (pages, avoided) = batch.map(|batch| (batch.urls, batch.avoided)).unwrap_or_default();
        Self {
            pages,
            max_oracle_fee: ask.max_oracle_fee,
            context: ask.page().map(context),
            private_terms: ask.page().and_then(Page::private_terms),
            hires_no_spares: ask.hires_no_spares,
            encrypted_login,
            time_for_work: ask.time_allowed,
            choose_from: Some(now + ask.compare_for),
            choose_before: now + time_to_choose,
            commitments: Vec::new(),
            for_the_rest: Grace::default(),
            quotes: Quotes::new(avoided, env),
            patience: ask.patience.map(|seconds| Patience { seconds, until: now + ask.compare_for + seconds }),
            was_too_large: false,
            ruled_out: Vec::new(),
        }
    }

    pub fn on_event(&mut self, inbound: &Inbound, request: &Signed<Request>, keys: &Keys, env: &Env) -> Result<()> {
        ensure!(inbound.event().as_json().len() <= MAX_OFFER_BYTES, Ignored::TooLarge);
        if inbound.message_type() == MessageType::Quote {
            return self.add_quote(Quote::read(inbound, request)?, &request.terms, env);
        }
        ensure!(self.silent(request).contains(&inbound.author()), Ignored::Untimely);
        match inbound.message_type() {
            MessageType::Commitment => {
                self.add_commitment(Commitment::read(inbound, request)?, &request.terms, env.timing.margin)
            }
            MessageType::Refusal => {
                let refusal = Refusal::read(inbound, request, None, keys)?;
                self.ruled_out.push((inbound.author(), Ending::OracleRefused { refusal }));
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    /// Keeps a commitment, or rules its Oracle out.
    fn add_commitment(&mut self, commitment: Signed<Commitment>, terms: &Terms, margin: u64) {
        let oracle = commitment.author();
        let fee = commitment.fee_sats;
        let has_notary = commitment.endpoint.is_some() && commitment.notary_key.is_some_and(|key| !key.is_well_known());
        if fee > self.max_oracle_fee {
            self.ruled_out.push((oracle, Ending::FeeTooHigh { fee, limit: self.max_oracle_fee }));
        } else if commitment.margin > margin {
            self.ruled_out.push((oracle, Ending::MarginTooShort { needed: commitment.margin }));
        } else if terms.uses_witness_notary() && !has_notary {
            self.ruled_out.push((oracle, Ending::NoWitnessNotary));
        } else {
            self.commitments.push(commitment);
            self.commitments.sort_by_key(|commitment| terms.place_of(commitment.author()));
        }
    }

    fn add_quote(&mut self, quote: Signed<Quote>, terms: &Terms, env: &Env) -> Result<()> {
        let trusted = terms.oracle_ids.iter().filter(|oracle| quote.trusts(**oracle)).count();
        ensure!(trusted >= terms.quorum.min_approvals, Ignored::Tag("oracles"));
        ensure!(quote.allows_method_of(self.private_terms.as_ref()), Ignored::Tag("allow"));
        self.quotes.add(quote, terms, env)
    }

    pub fn has_commitments(&self) -> bool {
        !self.commitments.is_empty()
    }

    /// Has the wait for an answer last its whole time from this moment on.
    pub fn be_patient_from(&mut self, time: Timestamp) {
        if let Some(Patience { seconds, until }) = &mut self.patience {
            *until = (time + *seconds).max(*until);
        }
    }

    fn is_out_of_patience(&mut self, env: &Env) -> bool {
        let is_due = |open: &Self| open.patience.is_some_and(|patience| patience.until <= env.now);
        // Workers that deliver this home's other bounties are busy, not absent.
        if let Some(time) = env.records.last_delivery()
            && is_due(self)
        {
            self.be_patient_from(time);
        }
        is_due(self)
    }

    /// The most Oracles that are hired.
    fn seats(&self, request: &Request) -> usize {
        let sizes = request.terms.panel_sizes();
        if self.hires_no_spares { *sizes.start() } else { *sizes.end() }
    }

    /// The listed Oracles that have not answered.
    fn silent(&self, request: &Request) -> Vec<PublicKey> {
        let has_committed = |oracle| self.commitments.iter().any(|commitment| commitment.author() == oracle);
        let is_ruled_out = |oracle| self.ruled_out.iter().any(|(who, _)| *who == oracle);
        request.terms.oracle_ids.iter().copied().filter(|one| !has_committed(*one) && !is_ruled_out(*one)).collect()
    }

    /// The commitments that can be in one lock, so that one Oracle cannot spoil it for the rest.
    fn usable(&self, request: &Signed<Request>) -> Vec<Signed<Commitment>> {
        let key = |commitment: &Commitment| commitment.lock_key().map(|key| key.x_only_public_key());
        let sharing_with = |one: &Commitment| self.commitments.iter().filter(|other| key(other) == key(one)).count();
        let is_quoted = |one: &Commitment| {
            self.quotes
                .all()
                .iter()
                .flat_map(|quote| &quote.lock_keys)
                .any(|own| Some(own.x_only_public_key()) == key(one))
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

    /// The first selection once there is one, or the reason why there will be none.
    pub fn select(
        &mut self,
        request: &Signed<Request>,
        secrets: Secrets,
        env: &mut Env,
    ) -> Result<Option<Selection>, Ending> {
        self.choose_from.take_if(|from| *from <= env.now);
        let usable = self.usable(request);
        let silent = self.silent(request);
        let needed = request.terms.quorum.min_approvals;
        let is_late = env.now >= self.choose_before;
        let is_out_of_patience = self.is_out_of_patience(env);
        if usable.len() < needed {
            if !is_late && !is_out_of_patience && usable.len() + silent.len() >= needed {
                return Ok(None);
            }
            return Err(match &self.ruled_out[..] {
                [(_, why)] if request.terms.oracle_ids.len() == 1 => why.clone(),
                [] if self.commitments.is_empty() => Ending::NoCommitment,
                _ => Ending::NoQuorum { committed: usable.len(), needed, ruled_out: self.ruled_out.clone(), silent },
            });
        }
        let seats = self.seats(request);
        self.for_the_rest.advance(env.now, self.choose_before, usable.len() < seats && !silent.is_empty());
        if is_late
            || (is_out_of_patience && !self.quotes.all().iter().any(|quote| has_a_panel(quote, &usable, request)))
        {
            return Err(if self.was_too_large { Ending::TooLarge } else { Ending::NoQuote });
        }
        if is_out_of_patience {
            self.patience = None;
        }
        if self.choose_from.is_some() || self.for_the_rest != Grace::Over {
            return Ok(None);
        }
        self.choose(1, &usable, request, secrets, env)
    }

    /// The selection for a further try before these Oracles once there is one, or the reason why there will be none.
    pub fn select_again(
        &mut self,
        try_number: u8,
        oracles: &[PublicKey],
        request: &Signed<Request>,
        secrets: Secrets,
        env: &mut Env,
    ) -> Result<Option<Selection>, Ending> {
        ensure!(env.now < self.choose_before, Ending::NoQuote);
        let mut panel = self.commitments.clone();
        panel.retain(|commitment| oracles.contains(&commitment.author()));
        let selection = self.choose(try_number, &panel, request, secrets, env)?;
        let may_yet_come = self.quotes.is_waiting() || env.now < last_quote_at(request);
        ensure!(selection.is_some() || may_yet_come, Ending::NoQuote);
        Ok(selection)
    }

    fn choose(
        &mut self,
        try_number: u8,
        panel: &[Signed<Commitment>],
        request: &Signed<Request>,
        secrets: Secrets,
        env: &mut Env,
    ) -> Result<Option<Selection>, Ending> {
        while let Some(quote) = self.quotes.take_best(|quote| has_a_panel(quote, panel, request), &request.terms, env) {
            let deadline = env.now + self.time_for_work;
            let is_private = request.terms.domain_hint().is_some();
            let credentials = self.context.as_ref().filter(|context| !context.headers.is_empty());
            let encrypted = credentials.map(|context| context.encrypt(&secrets.key.nostr_keys(), quote.author(), env));
            let mut selection = Selection {
                encrypted_context: encrypted.transpose().map_err(|_| Ending::TooLarge)?,
                encrypted_login: self.encrypted_login.clone(),
                try_number,
                quote,
                commitments: panel.to_vec(),
                refund_key: secrets.refund.lock_key(),
                return_keys: Vec::new(),
                is_withdrawn: false,
                locktime: deadline + env.timing.margin,
                deadline,
                job_key: JobKey::random(env.rng),
                target_url: if is_private { self.context.clone().map(|context| context.target_url) } else { None },
                pages: self.pages.clone(),
                private_terms: self.private_terms.clone(),
            };
            shrink_panel(&mut selection, self.seats(request), request, secrets);
            let fits = selection.token_plans(request).is_some();
            if fits && selection.escrow_lock(request).has_distinct_keys() {
                self.quotes.note_hired(selection.worker());
                return Ok(Some(selection));
            }
            // Another quote may still do, so a stranger's bad one does not end the bounty.
            self.was_too_large |= !fits;
        }
        Ok(None)
    }

    pub fn wake_at(&self) -> Timestamp {
        let choice = if self.quotes.all().is_empty() { None } else { self.choose_from };
        let patience = self.patience.map(|patience| patience.until);
        [choice, patience, self.for_the_rest.wake_at()].into_iter().flatten().fold(self.choose_before, Ord::min)
    }

    pub fn status(&self, request: &Request) -> RequesterStatus {
        let oracles = self.commitments.len().min(self.seats(request));
        if oracles < request.terms.quorum.min_approvals {
            return RequesterStatus::Asking;
        }
        let fee = self.commitments[..oracles].iter().map(|one| one.fee_sats.to_u64()).fold(0, u64::saturating_add);
        RequesterStatus::Committed { fee: fee.into(), oracles }
    }
}

/// Leaves out Oracles until the rest have seats and, as far as the quorum allows, the tokens fit into an event.
/// Those that the Worker does not trust go first, then the dearest, then the one with the longest commitment.
fn shrink_panel(selection: &mut Selection, seats: usize, request: &Signed<Request>, secrets: Secrets) {
    loop {
        selection.return_keys = secrets.for_returns(selection, request).iter().map(KeySecret::lock_key).collect();
        let is_too_large = || selection.token_plans(request).is_none() && selection.spare_oracles(request) > 0;
        if selection.commitments.len() <= seats && !is_too_large() {
            return;
        }
        let dispensability = |at: &usize| {
            let one = &selection.commitments[*at];
            (!selection.quote.trusts(one.author()), one.fee_sats, one.event.as_json().len())
        };
        let left_out = (0..selection.commitments.len()).max_by_key(dispensability).unwrap_or(0);
        selection.commitments.remove(left_out);
    }
}

/// A Worker refuses a panel with too few Oracles that it trusts, and the money would be locked for nothing.
fn has_a_panel(quote: &Quote, panel: &[Signed<Commitment>], request: &Request) -> bool {
    panel.iter().filter(|one| quote.trusts(one.author())).count() >= request.terms.quorum.min_approvals
}

/// The time after which a further try expects no more quotes.
pub fn last_quote_at(request: &Signed<Request>) -> Timestamp {
    request.event.created_at + QUOTE_WITHIN
}
