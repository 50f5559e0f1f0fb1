//! The Requester: asks, chooses, locks the pay, and either reads the answer or takes the money back and tries again.

mod ask;
mod ending;
mod failover;
mod funded;
mod hiring;
mod open;
mod panel;
mod quotes;
mod steps;
mod way_back;

use std::time::Duration;

use nostr::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

pub use ask::{Ask, BadAsk, BatchOfPages, Page, Wanted};
pub use ending::{BountyState, Ending, EndingKind};
pub use funded::{FundedBounty, Reclaim};
use open::OpenBounty;
pub use panel::{Panel, Vote, VoteKind};
pub use steps::{Outcome, RequesterStatus, Task};

use crate::message::{Cancellation, MessageType, PrivateTerms, Request, Sealed, Selection};
use crate::{BountyId, Mark, Party, Signed, Standing, Step, Timing};
use crate::{Env, Ignored, Inbound, KeySecret, MAX_LOCK, MAX_OPEN, Machine, Result, Role, RoleState};

/// A selection has to reach the Oracle before the request expires, so no quote is taken in the last of its time.
const MOST_TIME_TO_SELECT: u64 = 30;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requester {
    /// The Requester's Nostr key, made for this bounty so that no two can be linked by their author.
    key: KeySecret,
    request: Signed<Request>,
    refund_secret: KeySecret,
    cancelled: bool,
    phase: Phase,
    /// The commitments and the other quotes, from the first selection until no further try can follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    offers: Option<Box<OpenBounty>>,
    /// The tries before the present one. The escrow of each has come back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_tries: Vec<FundedBounty>,
    /// When to look again whether a further try can begin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next_try_at: Option<Timestamp>,
    /// Why the wallet could not lock the money for a further try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    why_no_further_try: Option<String>,
    /// A private page's address, kept for its owner to read even if no Worker is ever selected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    private_url: Option<Url>,
}

/// The keys of one bounty.
#[derive(Clone, Copy)]
struct Secrets<'a> {
    key: &'a KeySecret,
    refund: &'a KeySecret,
}

impl Secrets<'_> {
    /// The secrets of a selection's return keys.
    fn for_returns(self, selection: &Selection, request: &Request) -> Vec<KeySecret> {
        let places = 0..selection.return_keys_needed(&request.terms);
        places.map(|place| self.refund.derive(&format!("earnest-v2 return key {place}"))).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    Collecting(Box<OpenBounty>),
    /// Stored before the wallet is asked, and left only on its answer: money may be locked at any moment in between.
    Funding(Box<Selection>),
    Funded(Box<FundedBounty>),
    /// Over, with no money ever locked.
    Closed(Ending),
}

impl Requester {
    /// Opens a bounty under a random key, so that only its stored state can get its money back.
    pub fn open(ask: Ask, env: &mut Env) -> Result<RoleState<Self>, BadAsk> {
        Self::open_as(KeySecret::random(env.rng), ask, env)
    }

    /// Opens a bounty under this key, from which all its other keys are derived.
    pub fn open_as(key: KeySecret, ask: Ask, env: &mut Env) -> Result<RoleState<Self>, BadAsk> {
        let time_allowed = ask.time_allowed;
        ensure!((1..=MAX_OPEN).contains(&time_allowed), BadAsk::Deadline);
        ensure!(time_allowed.saturating_add(env.timing.margin) <= MAX_LOCK, BadAsk::Deadline);
        let time_to_choose = time_allowed - MOST_TIME_TO_SELECT.min(time_allowed / 4);
        ensure!(ask.compare_for < time_to_choose, BadAsk::Wait(time_to_choose - 1));
        ask.check()?;
        RoleState::begin(env, |Step { env, outbox }| {
            let login = ask.encrypted_login(&key.nostr_keys(), env.rng).map_err(BadAsk::Request)?;
            let phase = Phase::Collecting(OpenBounty::new(&ask, login, time_to_choose, env).into());
            let private_url = ask.page().filter(|page| page.is_private).map(|page| page.target.url().clone());
            let request = ask.into_request(env.now).sign(&key.nostr_keys(), env).map_err(BadAsk::Request)?;
            outbox.send(&request.event, &request.relays, request.terms.expires_at);
            Ok(Self { private_url, ..Self::new(key, request, phase) })
        })
    }

    /// Takes up a bounty whose state was lost, at the try of this selection. No further try follows.
    pub fn restore(key: KeySecret, request: Signed<Request>, sealed: Sealed, env: &mut Env) -> Result<RoleState<Self>> {
        let is_ours = sealed.selection.refund_key == refund_secret(&key, &request).lock_key();
        ensure!(is_ours, Ignored::WrongAuthor);
        let phase = Phase::Funded(FundedBounty::restored(sealed, &request, env).into());
        RoleState::begin(env, |_| Ok(Self::new(key, request, phase)))
    }

    fn new(key: KeySecret, request: Signed<Request>, phase: Phase) -> Self {
        Self {
            refund_secret: refund_secret(&key, &request),
            key,
            request,
            cancelled: false,
            phase,
            offers: None,
            earlier_tries: Vec::new(),
            next_try_at: None,
            why_no_further_try: None,
            private_url: None,
        }
    }

    /// Whether a restored state of the same bounty holds the escrow of a later try than this one does.
    pub fn is_behind(&self, restored: &Self) -> bool {
        let last_try = |requester: &Self| requester.tries().last().map(|one| one.selection().try_number);
        last_try(self) < last_try(restored)
    }

    /// The author of this bounty's events.
    pub fn keys(&self) -> nostr::Keys {
        self.key.nostr_keys()
    }

    pub fn refund_secret(&self) -> &KeySecret {
        &self.refund_secret
    }

    /// The Requester's own keys in the lock of this selection.
    pub fn return_secrets(&self, selection: &Selection) -> Vec<KeySecret> {
        Secrets { key: &self.key, refund: &self.refund_secret }.for_returns(selection, &self.request)
    }

    /// How long [`Task::AwaitBetterQuote`] waits, given the records in `env`.
    pub fn time_to_wait(&self, env: &Env) -> Duration {
        self.offers().map_or(Duration::ZERO, |offers| offers.quotes.time_to_wait(&self.request, env))
    }

    fn offers(&self) -> Option<&OpenBounty> {
        if let Phase::Collecting(open) = &self.phase { Some(open) } else { self.offers.as_deref() }
    }

    /// Whether more money may yet be locked.
    pub fn may_lock_more(&self) -> bool {
        self.offers().is_some() || self.funding().is_some()
    }

    pub fn why_no_further_try(&self) -> Option<&str> {
        self.why_no_further_try.as_deref()
    }

    /// The whole address of a private page, of which the request names only the site. A batch has none.
    pub fn private_url(&self) -> Option<&Url> {
        if self.request.terms.batch().is_some() {
            return None;
        }
        self.private_url.as_ref().or_else(|| self.selection()?.target_url.as_ref())
    }

    /// The tries for which money has been locked, oldest first.
    pub fn tries(&self) -> Vec<&FundedBounty> {
        self.earlier_tries.iter().chain(self.funded()).collect()
    }

    pub fn funding(&self) -> Option<&Selection> {
        if let Phase::Funding(selection) = &self.phase { Some(selection) } else { None }
    }

    /// Whether a lock that has not begun is still of use. One that has begun must be seen through.
    pub fn wants_funding(&self, now: Timestamp) -> bool {
        !self.cancelled && now <= self.request.terms.expires_at
    }

    /// Whether the user has withdrawn it. An escrow stays locked until the Oracles return it.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled
    }

    pub fn funded(&self) -> Option<&FundedBounty> {
        if let Phase::Funded(funded) = &self.phase { Some(funded) } else { None }
    }

    fn cancel(&mut self, Step { env, outbox }: &mut Step) -> Result<()> {
        let mut relays = self.request.relays.clone();
        match &self.phase {
            Phase::Closed(_) => return Err(Ignored::Unwanted("it is already over")),
            Phase::Funded(funded) => {
                // Between two tries there is nobody to turn away.
                if funded.ending().is_none() || self.offers.is_none() {
                    funded.check_cancellable()?;
                }
                relays = funded.selection().relays(&self.request);
            }
            Phase::Collecting(_) => self.phase = Phase::Closed(Ending::Cancelled),
            Phase::Funding(_) => {}
        }
        self.offers = None;
        if !self.cancelled {
            self.cancelled = true;
            outbox.remove(self.request.event.id);
            let cancellation = Cancellation::sign(&self.request, &self.keys(), env);
            outbox.send(&cancellation, &relays, self.expires_at() + env.timing.margin);
        }
        Ok(())
    }
}

/// It depends on the bounty too, since two homes with one seed can come to use the same key.
fn refund_secret(key: &KeySecret, request: &Signed<Request>) -> KeySecret {
    key.derive(&format!("earnest-v2 refund key {}", request.id()))
}

impl Party for Requester {
    fn request(&self) -> &Signed<Request> {
        &self.request
    }

    fn selection(&self) -> Option<&Selection> {
        self.funding().or(self.funded().map(FundedBounty::selection))
    }

    fn private_terms(&self) -> Option<&PrivateTerms> {
        match &self.phase {
            Phase::Collecting(open) => open.private_terms.as_ref(),
            _ => self.selection()?.private_terms.as_ref(),
        }
    }
}

impl Machine for Requester {
    const ROLE: &'static str = Role::Requester.into_str();
    type Task = Task;
    type Outcome = Outcome;
    type Status = RequesterStatus;

    fn id(&self) -> BountyId {
        self.request.id()
    }

    fn relays(&self) -> &[Url] {
        &self.request.relays
    }

    fn expires_at(&self) -> Timestamp {
        self.request.terms.expires_at
    }

    fn on_event(&mut self, inbound: &Inbound, step: &mut Step) -> Result<()> {
        let keys = self.keys();
        match (&mut self.phase, &mut self.offers) {
            (Phase::Collecting(open), _) => open.on_event(inbound, &self.request, &keys, step.env),
            (_, Some(offers)) if inbound.message_type() == MessageType::Quote => {
                offers.on_event(inbound, &self.request, &keys, step.env)
            }
            (Phase::Funded(funded), _) => funded.on_event(inbound, &self.request, &keys, step),
            (Phase::Funding(_) | Phase::Closed(_), _) => Err(Ignored::Untimely),
        }
    }

    fn on_outcome(&mut self, outcome: Outcome, step: &mut Step) -> Result<()> {
        // Another process may have gone on to the next try while this one was at the mint.
        if let Outcome::Funded { try_number, .. }
        | Outcome::NotFunded { try_number, .. }
        | Outcome::Returned { try_number, .. } = outcome
        {
            ensure!(self.selection().is_some_and(|selection| selection.try_number == try_number), Ignored::Untimely);
        }
        match (outcome, &mut self.phase) {
            (Outcome::Cancel, _) => self.cancel(step)?,
            (Outcome::StopTrying, _) => self.offers = None,
            (Outcome::Waited, Phase::Collecting(open)) => open.quotes.stop_waiting(),
            // A record that came during the wait can have had a Worker chosen in this very step, which an error would undo.
            (Outcome::Waited, _) => {
                if let Some(offers) = self.offers.as_mut().filter(|offers| offers.quotes.is_waiting()) {
                    offers.quotes.stop_waiting();
                }
            }
            (Outcome::Funded { tokens, .. }, Phase::Funding(selection)) => {
                let selection = (**selection).clone();
                self.on_funded(selection, tokens, step);
            }
            (Outcome::NotFunded { why, .. }, Phase::Funding(_)) => self.on_not_funded(why, step)?,
            (Outcome::EvidenceMissing, Phase::Funded(funded)) => {
                funded.ask_for_result(&self.request, &self.key.nostr_keys(), step)?
            }
            (Outcome::AwaitEvidence, Phase::Funded(funded)) => funded.await_evidence(step.env.now),
            (outcome @ Outcome::Returned { escrow, .. }, Phase::Funded(funded)) => {
                funded.on_outcome(outcome, step.env.now)?;
                // The Worker has spent what is missing, as it can if an Oracle has released the escrow both ways.
                if escrow < funded.selection().quote.amount {
                    self.offers = None;
                }
            }
            (outcome, Phase::Funded(funded)) => funded.on_outcome(outcome, step.env.now)?,
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    fn on_time(&mut self, step: &mut Step) {
        self.select_first(step);
        if let Phase::Funded(funded) = &mut self.phase {
            funded.on_time(&self.request, &self.key, step);
        }
        self.select_next(step.env);
    }

    fn tasks(&self) -> Vec<Task> {
        let mut tasks = match &self.phase {
            Phase::Funding(_) => vec![Task::Fund],
            Phase::Funded(funded) => funded.tasks(),
            Phase::Collecting(_) | Phase::Closed(_) => Vec::new(),
        };
        if self.offers().is_some_and(|offers| offers.quotes.is_waiting()) {
            tasks.push(Task::AwaitBetterQuote);
        }
        tasks
    }

    fn wake_at(&self, timing: Timing) -> Option<Timestamp> {
        match &self.phase {
            Phase::Collecting(open) => Some(open.wake_at()),
            Phase::Funded(funded) => funded.wake_at(timing).into_iter().chain(self.next_try_at).min(),
            Phase::Funding(_) | Phase::Closed(_) => None,
        }
    }

    fn awaits_events(&self) -> bool {
        match &self.phase {
            Phase::Collecting(_) | Phase::Funding(_) => true,
            Phase::Funded(funded) => funded.awaits_events() || self.offers.is_some(),
            Phase::Closed(_) => false,
        }
    }

    fn standing(&self) -> Standing {
        match &self.phase {
            Phase::Collecting(_) => Standing::Unfunded,
            Phase::Funded(funded) if self.offers.is_none() => funded.standing(),
            Phase::Funding(_) | Phase::Funded(_) => Standing::Funded,
            Phase::Closed(_) => Standing::Done,
        }
    }

    fn marks(&self) -> Vec<Mark> {
        failover::marks(&self.tries(), &self.request)
    }

    fn status(&self) -> RequesterStatus {
        match &self.phase {
            Phase::Collecting(open) => open.status(&self.request),
            Phase::Funding(selection) => RequesterStatus::Locking {
                price: selection.quote.amount,
                fee: selection.fees(),
                oracles: selection.commitments.len(),
            },
            Phase::Funded(funded) => match funded.status() {
                RequesterStatus::Ended { ending, .. } if self.offers.is_some() => RequesterStatus::Retrying { ending },
                status => status,
            },
            Phase::Closed(ending) => RequesterStatus::Ended { ending: ending.clone(), refunded: None },
        }
    }
}
