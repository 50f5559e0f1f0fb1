//! The quotes that a Requester holds, and the order in which it takes them.
//!
//! A Worker with a record comes before one without, however early and cheap the other's quote. So that a record can be
//! made at all, a share of all bounties prefers newcomers for its first try.

use std::time::Duration;

use nostr::PublicKey;
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::open::last_quote_at;
use crate::message::{Quote, Request, Terms};
use crate::{Env, Ignored, Repute, Result, Signed};

/// Quotes are free to send, so only the best few of each repute are kept.
const MAX_QUOTES: usize = 8;
const NEWCOMERS_SHARE: f64 = 0.1;
const WAIT_FOR_A_NEWCOMER: Duration = Duration::from_millis(250);
const WAIT_FOR_A_BETTER_RECORD: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quotes {
    /// Cheapest first, then in order of arrival.
    quotes: Vec<Signed<Quote>>,
    /// The Workers that have had their try.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tried: Vec<PublicKey>,
    #[serde(default)]
    is_newcomers_turn: bool,
    /// Whether the present try has waited for a quote that it would prefer.
    #[serde(default)]
    has_waited: bool,
    /// Whether it is waiting for one now.
    #[serde(default)]
    is_waiting: bool,
}

impl Quotes {
    pub fn new(tried: Vec<PublicKey>, env: &mut Env) -> Self {
        Self { tried, is_newcomers_turn: env.rng.gen_bool(NEWCOMERS_SHARE), ..Self::default() }
    }

    pub fn all(&self) -> &[Signed<Quote>] {
        &self.quotes
    }

    pub fn add(&mut self, quote: Signed<Quote>, terms: &Terms, env: &Env) -> Result<()> {
        let is_known =
            self.tried.contains(&quote.author()) || self.quotes.iter().any(|kept| kept.author() == quote.author());
        ensure!(!is_known, Ignored::Untimely);
        let repute = repute_of(&quote, terms, env);
        let id = quote.event.id;
        self.quotes.insert(self.quotes.partition_point(|kept| kept.amount <= quote.amount), quote);
        let mut alike = (0..self.quotes.len()).filter(|at| repute_of(&self.quotes[*at], terms, env) == repute);
        if let Some(surplus) = alike.nth(MAX_QUOTES) {
            ensure!(self.quotes.remove(surplus).event.id != id, Ignored::Untimely);
        }
        Ok(())
    }

    /// Takes out the best of the quotes that will do, unless it is worth waiting a moment for a better one.
    pub fn take_best(&mut self, will_do: impl Fn(&Quote) -> bool, terms: &Terms, env: &Env) -> Option<Signed<Quote>> {
        let ranked = self.quotes.iter().enumerate().filter(|(_, quote)| will_do(quote));
        let (rank, best) = ranked.map(|(at, quote)| (self.rank(repute_of(quote, terms, env)), at)).min()?;
        // A Requester that compares quotes has waited already.
        self.is_waiting = rank > 0 && !self.has_waited && terms.selects_at.is_none();
        (!self.is_waiting).then(|| self.quotes.remove(best))
    }

    /// 0 for the Workers that the present try wants most.
    fn rank(&self, repute: Repute) -> u8 {
        match repute {
            Repute::Vouched | Repute::Newcomer if self.is_newcomers_turn => 0,
            Repute::Proven if self.is_newcomers_turn => 1,
            _ => repute as u8,
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    /// How long to wait for a better quote. That is no time at all unless there is reason to expect one.
    pub fn time_to_wait(&self, request: &Signed<Request>, env: &Env) -> Duration {
        let terms = &request.terms;
        let reputes = self.quotes.iter().map(|quote| repute_of(quote, terms, env));
        let Some(best) = reputes.min_by_key(|repute| self.rank(*repute)) else { return Duration::ZERO };
        let knows_better = env.records.knows_better_than(best, &terms.oracle_ids, env.now);
        let is_a_poor_bet = best == Repute::Failing || !self.tried.is_empty();
        match best {
            _ if self.rank(best) == 0 => Duration::ZERO,
            // Good Workers are the busy ones and quote last, and the bad ones would use up every try meanwhile.
            _ if is_a_poor_bet && knows_better => {
                let until_the_last = (last_quote_at(request) - env.now).as_secs();
                let seconds = until_the_last.min((terms.expires_at - env.now).as_secs() / 4);
                Duration::from_secs(seconds).max(WAIT_FOR_A_BETTER_RECORD)
            }
            Repute::Failing => WAIT_FOR_A_BETTER_RECORD,
            _ if self.is_newcomers_turn => WAIT_FOR_A_NEWCOMER,
            _ if knows_better => WAIT_FOR_A_BETTER_RECORD,
            _ => Duration::ZERO,
        }
    }

    pub fn stop_waiting(&mut self) {
        self.has_waited = true;
        self.is_waiting = false;
    }

    /// Notes that this Worker is hired. Any further try wants the best record.
    pub fn note_hired(&mut self, worker: PublicKey) {
        self.tried.push(worker);
        self.is_newcomers_turn = false;
        self.has_waited = false;
    }
}

fn repute_of(quote: &Signed<Quote>, terms: &Terms, env: &Env) -> Repute {
    env.records.repute(quote.author(), &terms.oracle_ids, env.now)
}
