//! The one view of a bounty: all that a home knows of it, in whichever roles it has there.

use earnest_node::{Error as NodeError, Report, TimelineRow, TryReport};
use earnest_protocol::requester::{BountyState, Ending, EndingKind, RequesterStatus, VoteKind};
use earnest_protocol::worker::{Worker, WorkerStatus};
use earnest_protocol::{BountyId, Detail, Machine, Role, RoleStatus, Stage};
use schemars::JsonSchema;
use serde::Serialize;

use crate::narrate::narrate_with_fees;
use crate::{
    Answer, BountySummary, BountyTerms, Cost, Home, Narrate, OutcomeCode, Result, SentEvidence, Shortfall, SurveyId,
    printable,
};

/// A bounty with its terms, its history and its answer.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Bounty {
    /// What was asked for.
    #[serde(flatten)]
    pub terms: BountyTerms,
    /// Where each role stands that this home has in it.
    pub roles: Vec<BountySummary>,
    /// The survey of this home that posted it.
    pub survey: Option<SurveyId>,
    /// Each status that those roles have had, oldest first.
    pub timeline: Vec<TimelineEntry>,
    /// The outcome, if this home is its Requester.
    pub state: Option<BountyState>,
    /// The Requester's status in one word.
    pub stage: Option<Stage>,
    /// The Requester's status as a sentence. On failure it names the cause, and may quote the Worker or an Oracle.
    pub reason: Option<String>,
    /// Why it ended as it did.
    pub ending: Option<EndingKind>,
    /// Why it has no answer, once it has ended without one.
    pub code: Option<OutcomeCode>,
    /// The key of the Worker that the Requester selected last.
    pub worker: Option<String>,
    /// Each Worker that this home has hired for it, oldest first.
    pub tries: Vec<Try>,
    /// What it has cost this home as its Requester.
    pub cost: Option<Cost>,
    /// The sats that were approved for the Worker.
    pub paid: u64,
    /// When the locked money can be taken back, for as long as it is expected back.
    pub refund_at: Option<u64>,
    /// What each Oracle that was hired has said.
    pub oracles: Vec<OracleVote>,
    /// The Oracles' warnings, which did not change their verdicts.
    pub warnings: Vec<String>,
    /// The evidence that was approved, or that was left to this home's verdict and is still kept.
    #[serde(flatten)]
    pub answer: Answer,
    /// What this home needs for the work, while it is hired and has yet to submit.
    pub hired: Option<Hiring>,
    /// What this home has handed in as its Worker.
    pub sent: Option<SentEvidence>,
    /// When this home has to give its verdict, while the bounty waits for that.
    pub decide_by: Option<u64>,
    /// The words of the Worker or an Oracle that the sentences about its tries quote.
    #[serde(skip)]
    details: Vec<Detail>,
}

/// One role has reached a status in a bounty.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct TimelineEntry {
    /// A number that rises with each entry, over all bounties of the home. A delivery that was heard of only after its
    /// verdict has the number of the entry that follows it.
    pub number: u64,
    /// The bounty's id.
    pub query_id: BountyId,
    /// The role that reached the status.
    pub role: Role,
    /// When it did. What a Requester hears late has the time at which it happened.
    pub at: u64,
    /// The status in one word.
    pub stage: Stage,
    /// The status as a sentence, which may hold other people's codes.
    pub text: String,
}

/// How one Worker has fared.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Try {
    /// The Worker's key.
    pub worker: String,
    /// The sats that it quoted.
    pub price: u64,
    /// `approved`, or the code of why it failed, as in a bounty's `code`. It is null while the try goes on.
    pub outcome: Option<OutcomeCode>,
    /// The outcome as a sentence.
    pub reason: Option<String>,
    /// The whole seconds from its selection to its outcome.
    pub seconds: Option<u64>,
}

/// An Oracle's last word on a bounty.
#[derive(Debug, Serialize, JsonSchema)]
pub struct OracleVote {
    /// The Oracle's key.
    pub pubkey: String,
    /// What it said, in one word.
    pub state: VoteKind,
    /// What it said, as a sentence.
    pub reason: String,
}

/// What a person who is hired needs to know.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Hiring {
    /// The latest time of the evidence and of its submission.
    pub deadline: u64,
    /// The value in hex that a camera may have to sign.
    pub challenge: String,
}

impl TimelineEntry {
    pub(crate) fn new(row: TimelineRow) -> Self {
        let text = row.status.map_or(row.sentence, |status| status.narrate());
        Self { number: row.number, query_id: row.bounty, role: row.role, at: row.at, stage: row.stage, text }
    }
}

impl Home {
    /// A bounty as it stands. Its evidence is checked here, whatever the Oracles found.
    pub async fn bounty(&self, id: BountyId) -> Result<Bounty> {
        let report = match self.node()?.report(id).await {
            Err(NodeError::NoSuchBounty(_)) => None,
            report => Some(report?),
        };
        self.view(self.terms(id)?, report).await
    }

    /// Builds the view. `report` is the Requester's, if this home has that role.
    pub(super) async fn view(&self, terms: BountyTerms, report: Option<Report>) -> Result<Bounty> {
        let node = self.node()?;
        let id = terms.query_id;
        let own_worker = self.machine::<Worker>(id)?;
        let mut bounty = Bounty {
            terms,
            roles: self.summaries(id)?,
            survey: node.store().survey_of(id)?.and_then(|survey| survey.parse().ok()),
            timeline: node.store().timeline(id)?.into_iter().map(TimelineEntry::new).collect(),
            state: None,
            stage: None,
            reason: None,
            ending: None,
            code: None,
            worker: None,
            tries: Vec::new(),
            cost: None,
            paid: 0,
            refund_at: None,
            oracles: Vec::new(),
            warnings: Vec::new(),
            answer: Answer::empty(id),
            hired: own_worker.as_ref().and_then(hiring),
            sent: own_worker.as_ref().and_then(SentEvidence::of),
            decide_by: None,
            details: Vec::new(),
        };
        if let Some(report) = report {
            bounty.add_report(report);
        }
        match node.referral(id).await {
            Ok((referral, version)) => {
                bounty.decide_by = Some(referral.decide_by.as_secs());
                bounty.warnings = referral.warnings;
                bounty.answer = Answer::unjudged(id, version);
                if bounty.state.is_none() {
                    bounty.answer = bounty.answer.for_its_judge();
                }
            }
            Err(NodeError::NotReferred) if bounty.state.is_none() => {
                if let Some(version) = node.referred_evidence(id).await? {
                    bounty.answer = Answer::unjudged(id, version);
                }
            }
            Err(NodeError::NoSuchBounty(_) | NodeError::NotReferred) => {}
            Err(other) => return Err(other.into()),
        }
        if let Some(url) = &bounty.answer.agreed.url {
            bounty.terms.url = Some(url.clone());
        }
        Ok(bounty)
    }
}

impl Bounty {
    /// Leaves out what a private page keeps from the public: its path, its headers, its conditions, and what quotes them.
    pub fn hide_private_terms(&mut self) {
        if !self.terms.private {
            return;
        }
        self.terms.url.clone_from(&self.terms.asked_url);
        self.terms.private_url = None;
        for role in &mut self.roles {
            role.private_url = None;
        }
        self.terms.request_headers.clear();
        self.terms.conditions.clear();
        self.terms.picks.clear();
        self.answer.hide_requests();
        let statuses = self.roles.iter_mut().map(|role| &mut role.status);
        let entries = self.timeline.iter_mut().map(|entry| &mut entry.text);
        let tries = self.tries.iter_mut().filter_map(|one| one.reason.as_mut());
        for sentence in statuses.chain(entries).chain(tries).chain(&mut self.reason) {
            for detail in &self.details {
                *sentence = sentence.replace(&format!(": {detail}"), "");
            }
        }
    }

    fn add_report(&mut self, report: Report) {
        self.state = Some(report.state());
        self.ending = report.ending().map(EndingKind::from);
        self.code = report.ending().map(OutcomeCode::of_ending);
        for TryReport { worker, price, ending, seconds, .. } in &report.tries {
            self.details.extend(ending.as_ref().and_then(Ending::detail).cloned());
            let outcome = ending.as_ref().map(OutcomeCode::of_ending);
            let reason = ending.as_ref().map(Narrate::narrate);
            self.tries.push(Try { worker: worker.to_hex(), price: price.to_u64(), outcome, reason, seconds: *seconds });
        }
        if let Some(time) = report.tries.last().and_then(|last| last.delivered_at) {
            self.add_overtaken_delivery(time.as_secs());
        }
        self.worker = report.worker.map(|worker| worker.to_hex());
        let cost = report.cost.map(Cost::from).unwrap_or_default();
        self.cost = Some(cost);
        self.paid = report.paid().to_u64();
        let status = narrate_with_fees(&report.status, cost);
        // An entry is made from the status alone, which knows nothing of the mint's fees.
        let latest_entry = self.timeline.iter_mut().rfind(|entry| entry.role == Role::Requester);
        if let Some(entry) = latest_entry.filter(|entry| entry.text == report.status.narrate()) {
            entry.text.clone_from(&status);
        }
        self.reason = Some(status);
        if self.ending == Some(EndingKind::NoQuote) && !self.terms.from.is_empty() {
            let places = self.terms.from.join(" or ");
            self.reason =
                Some(format!("no Worker in {places} quoted; `earnest workers` shows who is online, and where"));
        }
        if let (Some(reason), Some(why)) = (&mut self.reason, &report.why_no_further_try) {
            *reason += &format!("; another Worker could not be hired: {}", printable(why, usize::MAX));
        }
        self.stage = Some(RoleStatus::from(report.status).stage());
        self.refund_at = report.refund_at.map(|time| time.as_secs());
        for (oracle, vote) in &report.votes {
            self.oracles.push(OracleVote { pubkey: oracle.to_hex(), state: vote.into(), reason: vote.narrate() });
        }
        self.warnings = report.warnings;
        self.answer = Answer::new(report.query_id, report.answer);
        if let Some((proven, pages)) = report.proven_pages.zip(self.terms.pages)
            && report.has_evidence
        {
            self.reason = Some(format!("{proven} of {pages} pages were proven, for {} sats", self.paid));
            self.code = None;
        } else if self.state == Some(BountyState::Approved) {
            let shortfall = Shortfall::of(&self.answer);
            if let (Some(reason), Some(shortfall)) = (&mut self.reason, &shortfall) {
                *reason += &format!(", but {}", printable(&shortfall.reason, usize::MAX));
            }
            self.code = shortfall.map(|shortfall| shortfall.code);
        }
    }

    /// Puts the last try's delivery into the timeline. One that was heard of after its verdict was never a status.
    fn add_overtaken_delivery(&mut self, dated: u64) {
        let own = || self.timeline.iter().enumerate().filter(|(_, entry)| entry.role == Role::Requester);
        let Some((last_before, before)) =
            own().rfind(|(_, entry)| matches!(entry.stage, Stage::Selected | Stage::Accepted))
        else {
            return;
        };
        let later: Vec<_> = own().filter(|(place, _)| *place > last_before).collect();
        let Some(&(place, next)) = later.first() else { return };
        if later.iter().any(|(_, entry)| entry.stage == Stage::Delivered) {
            return;
        }
        let delivery = TimelineEntry {
            at: dated.min(next.at).max(before.at),
            stage: Stage::Delivered,
            text: RequesterStatus::Delivered.narrate(),
            ..next.clone()
        };
        self.timeline.insert(place, delivery);
    }
}

fn hiring(worker: &Worker) -> Option<Hiring> {
    let WorkerStatus::Hired { deadline } = worker.status() else { return None };
    Some(Hiring { deadline: deadline.as_secs(), challenge: hex::encode(worker.hired()?.sealed.challenge()) })
}
