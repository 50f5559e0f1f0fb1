//! Commitments and quotes, until one of each is chosen.

use std::ops::Range;

use nostr::{PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Ending, Status};
use crate::message::{Commitment, Context, MessageType, Quote, Refusal, Request, Selection};
use crate::{Amount, Env, Ignored, Inbound, JobKey, KeySecret, Signed};

/// Quotes are free to send, so only the best few are kept.
const MAX_QUOTES: usize = 8;

type Choice = (Signed<Quote>, Signed<Commitment>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offers {
    max_oracle_fee: Amount,
    /// Kept only until a Worker is selected.
    context: Option<Context>,
    time_for_work: u64,
    /// `None` once that time has come.
    choose_from: Option<Timestamp>,
    choose_before: Timestamp,
    commitment: Option<Signed<Commitment>>,
    /// Cheapest first, then in order of arrival.
    quotes: Vec<Signed<Quote>>,
    /// The Oracles that cannot be used, and why.
    ruled_out: Vec<(PublicKey, Ending)>,
}

impl Offers {
    pub fn new(max_oracle_fee: Amount, context: Option<Context>, time_for_work: u64, choose: Range<Timestamp>) -> Self {
        Self {
            max_oracle_fee,
            context,
            time_for_work,
            choose_from: Some(choose.start),
            choose_before: choose.end,
            commitment: None,
            quotes: Vec::new(),
            ruled_out: Vec::new(),
        }
    }

    pub fn on_event(&mut self, inbound: &Inbound, request: &Signed<Request>, margin: u64) -> Result<(), Ignored> {
        if inbound.message_type() == MessageType::Quote {
            return self.add_quote(Quote::read(inbound, request)?, request);
        }
        let oracle = inbound.author();
        Ignored::Untimely
            .unless(self.commitment.is_none() && self.ruled_out.iter().all(|(known, _)| *known != oracle))?;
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
                    let private_bytes = self.private_bytes();
                    self.quotes.retain(|quote| Selection::would_fit(request, quote, &offer, private_bytes));
                    self.commitment = Some(offer);
                    return Ok(());
                }
            },
            _ => return Err(Ignored::Untimely),
        };
        self.ruled_out.push((oracle, objection));
        Ok(())
    }

    fn add_quote(&mut self, quote: Signed<Quote>, request: &Request) -> Result<(), Ignored> {
        Ignored::TooLarge.unless(
            self.commitment
                .iter()
                .all(|commitment| Selection::would_fit(request, &quote, commitment, self.private_bytes())),
        )?;
        let place = self.quotes.partition_point(|kept| kept.amount <= quote.amount);
        Ignored::Untimely
            .unless(place < MAX_QUOTES && self.quotes.iter().all(|kept| kept.author() != quote.author()))?;
        self.quotes.insert(place, quote);
        self.quotes.truncate(MAX_QUOTES);
        Ok(())
    }

    /// The most that the private target and the credentials add to a selection: NIP-44 pads, and then encodes.
    fn private_bytes(&self) -> usize {
        let bytes = |context: &Context| match context.headers.is_empty() {
            true => context.target_url.as_str().len(),
            false => context.target_url.as_str().len() + 2 * serde_json::json!(context).to_string().len() + 200,
        };
        self.context.as_ref().map_or(0, bytes)
    }

    /// The selection once there is one, or the reason why there will be none.
    pub fn select(
        &mut self,
        request: &Request,
        (key, refund): (&KeySecret, &KeySecret),
        env: &mut Env,
    ) -> Result<Option<Selection>, Ending> {
        let Some((quote, commitment)) = self.choose(request, env.now)? else { return Ok(None) };
        let (deadline, is_private) =
            (env.now + self.time_for_work, request.terms.tlsn_requirements.iter().any(|web| web.domain_hint.is_some()));
        let credentials = self.context.as_ref().filter(|context| !context.headers.is_empty());
        let encrypted = credentials.map(|context| context.encrypt(&key.nostr_keys(), quote.author(), env.rng));
        Ok(Some(Selection {
            quote,
            commitment,
            refund_key: refund.lock_key(),
            locktime: deadline + env.timing.margin,
            deadline,
            job_key: JobKey::random(env.rng),
            target_url: self.context.as_ref().filter(|_| is_private).map(|context| context.target_url.clone()),
            encrypted_context: encrypted.transpose().map_err(|_| Ending::TooLarge)?,
        }))
    }

    fn choose(&mut self, request: &Request, now: Timestamp) -> Result<Option<Choice>, Ending> {
        self.choose_from.take_if(|from| *from <= now);
        let is_late = now >= self.choose_before;
        match (&self.commitment, self.quotes.first(), self.ruled_out.last()) {
            (None, _, Some((_, why))) if is_late || self.ruled_out.len() == request.terms.oracle_ids.len() => {
                Err(why.clone())
            }
            (None, ..) if is_late => Err(Ending::NoCommitment),
            _ if is_late => Err(Ending::NoQuote),
            (Some(commitment), Some(quote), _) if self.choose_from.is_none() => {
                Ok(Some((quote.clone(), commitment.clone())))
            }
            _ => Ok(None),
        }
    }

    pub fn wake_at(&self) -> Timestamp {
        self.choose_from.filter(|_| !self.quotes.is_empty()).unwrap_or(self.choose_before)
    }

    pub fn status(&self) -> Status {
        self.commitment.as_ref().map_or(Status::Asking, |commitment| Status::Committed { fee: commitment.fee_sats })
    }
}
