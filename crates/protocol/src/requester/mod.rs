//! The Requester: asks, chooses, locks the pay once, and either reads the answer or takes the money back.

mod ask;
mod ending;
mod funded;
mod open;
mod panel;

use nostr::Timestamp;
use serde::{Deserialize, Serialize};

pub use ask::{Ask, BadAsk, Page, Wanted};
pub use ending::{BountyState, Ending, EndingKind};
pub use funded::FundedBounty;
use open::OpenBounty;
pub use panel::{Panel, Vote, VoteKind};

use crate::message::{Cancellation, PrivateTerms, Request, Selection, Tokens, Visibility};
use crate::{Amount, Env, Ignored, Inbound, KeySecret, MAX_LOCK, MAX_OPEN, Machine, Result, Role, RoleState};
use crate::{BountyId, Party, Signed, Standing, Step, Timing};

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Task {
    /// Lock the escrow and the fees of [`Requester::funding`].
    Fund,
    /// Get the verdicts and the result from the Oracles' endpoints, as events. This has no outcome of its own.
    AskOracle,
    /// Fetch and keep the blobs of [`FundedBounty::approvals`], which are by this many Oracles.
    SaveEvidence(usize),
    /// Take back whatever of [`FundedBounty::tokens`] is unspent.
    Refund,
}

pub enum Outcome {
    /// The wallet has locked the money.
    Funded(Tokens),
    /// The wallet is sure that nothing is locked.
    NotFunded(String),
    /// The evidence that this many Oracles approved is saved.
    EvidenceSaved(usize),
    /// Some evidence is not to be had for now, and the rest is to be shown without it.
    EvidencePartlySaved,
    /// The approved result or a blob of it is not to be had, so the Oracle is to be asked.
    EvidenceMissing,
    /// The user waits for the answer once more.
    AwaitEvidence,
    /// What came back, after the mint's fee. Each is zero if its tokens were spent.
    Refunded { escrow: Amount, fees: Amount },
    /// The user withdraws the bounty.
    Cancel,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequesterStatus {
    /// Too few Oracles have committed so far.
    Asking,
    /// This many Oracles have committed, for this fee in all, and a quote is awaited.
    Committed { fee: Amount, oracles: usize },
    /// The wallet is locking the Worker's price, and the fee of all hired Oracles together.
    Locking { price: Amount, fee: Amount, oracles: usize },
    /// The money is locked, and the selection is sent.
    Selected { price: Amount, locktime: Timestamp },
    /// A quorum of Oracles has accepted the selection.
    Accepted,
    /// The Worker has sent a result.
    Delivered,
    /// The result is approved, and its evidence is not saved yet.
    FetchingEvidence,
    /// `refunded` is set once nothing is locked any more.
    Ended { ending: Ending, refunded: Option<Amount> },
}

impl Requester {
    pub fn open(ask: Ask, env: &mut Env) -> Result<RoleState<Self>, BadAsk> {
        let time_allowed = ask.time_allowed;
        ensure!((1..=MAX_OPEN).contains(&time_allowed), BadAsk::Deadline);
        ensure!(time_allowed.saturating_add(env.timing.margin) <= MAX_LOCK, BadAsk::Deadline);
        let time_to_choose = time_allowed - MOST_TIME_TO_SELECT.min(time_allowed / 4);
        ensure!(ask.compare_for < time_to_choose, BadAsk::Wait(time_to_choose - 1));
        ask.check()?;
        RoleState::begin(env, |Step { env, outbox }| {
            let key = KeySecret::random(env.rng);
            let login = ask.encrypted_login(&key.nostr_keys(), env.rng).map_err(BadAsk::Request)?;
            let phase = Phase::Collecting(OpenBounty::new(&ask, login, env.now, time_to_choose).into());
            let request = ask.into_request(env.now).sign(&key.nostr_keys(), env).map_err(BadAsk::Request)?;
            outbox.send(&request.event, &request.relays, request.terms.expires_at);
            Ok(Self { key, request, refund_secret: KeySecret::random(env.rng), cancelled: false, phase })
        })
    }

    /// The author of this bounty's events.
    pub fn keys(&self) -> nostr::Keys {
        self.key.nostr_keys()
    }

    pub fn refund_secret(&self) -> &KeySecret {
        &self.refund_secret
    }

    pub fn funding(&self) -> Option<&Selection> {
        if let Phase::Funding(selection) = &self.phase { Some(selection) } else { None }
    }

    /// Whether a lock that has not begun is still of use. One that has begun must be seen through.
    pub fn wants_funding(&self, now: Timestamp) -> bool {
        !self.cancelled && now <= self.request.terms.expires_at
    }

    pub fn funded(&self) -> Option<&FundedBounty> {
        if let Phase::Funded(funded) = &self.phase { Some(funded) } else { None }
    }

    fn cancel(&mut self, Step { env, outbox }: &mut Step) -> Result<()> {
        let mut relays = self.request.relays.clone();
        match &self.phase {
            Phase::Closed(_) => return Err(Ignored::Unwanted("it is already over")),
            Phase::Funded(funded) => {
                funded.check_cancellable()?;
                relays = funded.selection().relays(&self.request);
            }
            Phase::Collecting(_) => self.phase = Phase::Closed(Ending::Cancelled),
            Phase::Funding(_) => {}
        }
        if !self.cancelled {
            self.cancelled = true;
            outbox.remove(self.request.event.id);
            let cancellation = Cancellation::sign(&self.request, &self.keys(), env);
            outbox.send(&cancellation, &relays, self.expires_at() + env.timing.margin);
        }
        Ok(())
    }

    /// Ends a bounty for which no Worker was selected.
    fn close(&mut self, ending: Ending, Step { env, outbox }: &mut Step) {
        let was_never_sent = ending == Ending::NoCommitment && outbox.get(self.request.event.id).is_some();
        outbox.clear();
        if was_never_sent {
            self.phase = Phase::Closed(Ending::NoRelay);
        } else {
            // Otherwise people would go on quoting for it.
            outbox.send(&Cancellation::sign(&self.request, &self.keys(), env), self.relays(), self.expires_at());
            self.phase = Phase::Closed(ending);
        }
    }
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

    fn relays(&self) -> &[url::Url] {
        &self.request.relays
    }

    fn expires_at(&self) -> Timestamp {
        self.request.terms.expires_at
    }

    fn on_event(&mut self, inbound: &Inbound, step: &mut Step) -> Result<()> {
        let keys = self.keys();
        match &mut self.phase {
            Phase::Collecting(open) => open.on_event(inbound, &self.request, &keys, step.env.timing.margin),
            Phase::Funded(funded) => funded.on_event(inbound, &self.request, &keys, step),
            Phase::Funding(_) | Phase::Closed(_) => Err(Ignored::Untimely),
        }
    }

    fn on_outcome(&mut self, outcome: Outcome, step: &mut Step) -> Result<()> {
        let is_wanted = self.wants_funding(step.env.now);
        let unwanted = if self.cancelled { Ending::Cancelled } else { Ending::MintTooSlow };
        match (outcome, &mut self.phase) {
            (Outcome::Cancel, _) => self.cancel(step)?,
            (Outcome::Funded(tokens), Phase::Funding(selection)) => {
                let mut funded = FundedBounty::new((**selection).clone(), tokens, &self.request, step.env.timing.skew);
                if is_wanted {
                    funded.send_selection(&self.request, &self.key.nostr_keys(), step);
                } else {
                    funded.give_up(unwanted);
                }
                self.phase = Phase::Funded(funded.into());
            }
            (Outcome::NotFunded(why), Phase::Funding(_)) => {
                self.cancel(step)?;
                self.phase = Phase::Closed(if is_wanted { Ending::NotFunded { why } } else { unwanted });
            }
            (Outcome::EvidenceMissing, Phase::Funded(funded)) => {
                funded.ask_for_result(&self.request, &self.key.nostr_keys(), step)?
            }
            (Outcome::AwaitEvidence, Phase::Funded(funded)) => funded.await_evidence(step.env.now),
            (outcome, Phase::Funded(funded)) => funded.on_outcome(outcome)?,
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    fn on_time(&mut self, step: &mut Step) {
        match &mut self.phase {
            Phase::Collecting(open) => match open.select(&self.request, &self.key, &self.refund_secret, step.env) {
                Ok(None) => {}
                Ok(Some(selection)) => {
                    // It has reached all who need it, unless strangers are to audit the bounty from the relays.
                    if self.request.terms.visibility != Visibility::Public {
                        step.outbox.remove(self.request.event.id);
                    }
                    self.phase = Phase::Funding(selection.into());
                }
                Err(ending) => self.close(ending, step),
            },
            Phase::Funded(funded) => funded.on_time(step),
            Phase::Funding(_) | Phase::Closed(_) => {}
        }
    }

    fn tasks(&self) -> Vec<Task> {
        match &self.phase {
            Phase::Funding(_) => vec![Task::Fund],
            Phase::Funded(funded) => funded.tasks(),
            Phase::Collecting(_) | Phase::Closed(_) => Vec::new(),
        }
    }

    fn wake_at(&self, timing: Timing) -> Option<Timestamp> {
        match &self.phase {
            Phase::Collecting(open) => Some(open.wake_at()),
            Phase::Funded(funded) => funded.wake_at(timing),
            Phase::Funding(_) | Phase::Closed(_) => None,
        }
    }

    fn awaits_events(&self) -> bool {
        match &self.phase {
            Phase::Collecting(_) | Phase::Funding(_) => true,
            Phase::Funded(funded) => funded.awaits_events(),
            Phase::Closed(_) => false,
        }
    }

    fn standing(&self) -> Standing {
        match &self.phase {
            Phase::Collecting(_) => Standing::Unfunded,
            Phase::Funding(_) => Standing::Funded,
            Phase::Funded(funded) => funded.standing(),
            Phase::Closed(_) => Standing::Done,
        }
    }

    fn status(&self) -> RequesterStatus {
        match &self.phase {
            Phase::Collecting(open) => open.status(&self.request),
            Phase::Funding(selection) => RequesterStatus::Locking {
                price: selection.quote.amount,
                fee: open::fees(&selection.commitments),
                oracles: selection.commitments.len(),
            },
            Phase::Funded(funded) => funded.status(),
            Phase::Closed(ending) => RequesterStatus::Ended { ending: ending.clone(), refunded: None },
        }
    }
}
