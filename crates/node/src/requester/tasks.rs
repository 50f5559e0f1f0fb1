//! A Requester's I/O: where its events go, and fetching the evidence. Locks, returns and refunds have files of their own.

use std::time::Duration;

use earnest_protocol::message::{Factor, MessageType};
use earnest_protocol::requester::{Outcome, Requester, RequesterStatus, Task};
use earnest_protocol::{Approval, Ignored, Inbound, Input, Machine, Party, RoleState};
use futures_util::future::join_all;
use nostr::{Event, PublicKey};
use url::Url;

use super::refunds::{RefundTurns, refund_with_the_others};
use super::{RequesterEngine, lock::fund, returns::reclaim};
use crate::engine::{Engine, Role};
use crate::{Error, Gathered, Node, Result, gather};

/// A result comes right behind its verdict. Asking for it at once would have both sent again, over the relays.
const RESULT_FOLLOWS_WITHIN: Duration = Duration::from_millis(500);
/// After this many failures, evidence is shown even if that of fewer than t Oracles could be had.
const EVIDENCE_RETRIES: u32 = 2;

#[derive(Default)]
pub struct RequesterRole {
    pub(super) refunds: RefundTurns,
}

impl Role for RequesterRole {
    type Machine = Requester;

    fn has_arrived(requester: &Requester, event: &Event, acknowledged_by: &Url) -> bool {
        // The Worker does not read an Oracle's inbox, and that Oracle would take its fee all the same.
        MessageType::of(event) != Some(MessageType::Selection) || requester.relays().contains(acknowledged_by)
    }

    /// A selection holds the tokens, which a restored home has to find even if the Oracles are gone. Secret headers
    /// are not left where they cannot be erased, and a further try's copy would be a third event for one page.
    fn wants_a_copy_on_relays(requester: &Requester, event: &Event) -> bool {
        let is_the_first_try = requester.selection().is_some_and(|selection| selection.try_number == 1);
        MessageType::of(event) == Some(MessageType::Selection)
            && is_the_first_try
            && !requester.request().terms.has_login()
    }

    fn mailboxes_to_watch(&self, requester: &Requester) -> Vec<PublicKey> {
        requester.request().terms.oracle_ids.clone()
    }

    fn parties(requester: &Requester) -> Vec<PublicKey> {
        requester.parties()
    }

    fn all_sources(&self, _: &Node, requester: &Requester) -> Vec<Url> {
        let endpoints = requester.funded().map(|funded| funded.selection().endpoints()).unwrap_or_default();
        [requester.relays(), &endpoints].concat()
    }

    async fn mailboxes_to_send_to(engine: &RequesterEngine, requester: &Requester) -> Vec<Url> {
        match requester.funded() {
            Some(funded) => funded.selection().endpoints(),
            None => engine.node.mailboxes_of(&requester.request().terms.oracle_ids).await,
        }
    }

    fn on_tick(engine: &Engine<Self>) {
        engine.node.records.read_own_now_and_then(&engine.node.store);
    }

    fn on_change(engine: &Engine<Self>, state: &RoleState<Requester>) {
        engine.node.records.read_own(&engine.node.store);
        // Asked for while the request is on its way, so that the choice need not wait.
        if state.machine.status() == RequesterStatus::Asking {
            engine.node.begin_learning_records(&state.machine.request().terms.oracle_ids);
        }
        if let Some(selection) = state.machine.selection() {
            engine.node.known_oracles.learn_from_selection(selection, |_| true);
        } else if state.machine.may_lock_more() {
            engine.prepare_to_lock(&state.machine.request().terms.mint);
        }
    }

    async fn perform(engine: &RequesterEngine, requester: &Requester, task: Task, failures: u32) -> Result<Outcome> {
        match task {
            Task::AwaitBetterQuote => {
                engine.node.learn_records(&requester.request().terms.oracle_ids).await;
                let requester = engine.load(requester.id())?.machine;
                tokio::time::sleep(engine.node.with_env(|env| requester.time_to_wait(env))).await;
                Ok(Outcome::Waited)
            }
            Task::Reclaim => reclaim(&engine.node, requester).await,
            Task::Fund => fund(engine, requester, failures).await,
            Task::AskOracle => {
                if failures == 0 {
                    tokio::time::sleep(RESULT_FOLLOWS_WITHIN).await;
                }
                ask_for_the_result(engine, requester).await?;
                // The answers have been taken as events. The task is repeated until they have made it needless.
                Err(Ignored::Unwanted("the Oracles' endpoints have been asked for the result").into())
            }
            Task::SaveEvidence(oracles) => {
                save_evidence(engine, requester, failures).await?;
                // Checked now, as nobody may look at the photos until their certificates have expired.
                if requester.request().terms.needs(Factor::C2pa) {
                    engine.node.versions(requester).await?;
                }
                Ok(Outcome::EvidenceSaved(oracles))
            }
            Task::Refund => refund_with_the_others(engine, requester.id()).await,
        }
    }
}

/// Asks the Oracles for their verdicts and the approved result, by a direct message and at their endpoints.
async fn ask_for_the_result(engine: &RequesterEngine, requester: &Requester) -> Result<()> {
    let funded = requester.funded().ok_or_else(Error::withdrawn)?;
    let id = requester.id();
    engine.step(id, Input::Outcome(Outcome::EvidenceMissing))?;
    let ask = async |endpoint| {
        let response = engine.node.ask_endpoint(endpoint, ["result", &id.to_string()], &requester.keys()).await?;
        let events = serde_json::from_slice::<Vec<Event>>(&response.body).unwrap_or_default();
        for inbound in events.into_iter().flat_map(Inbound::new) {
            // One that we already have is ignored.
            engine.receive(&inbound).ok();
        }
        Ok(())
    };
    join_all(funded.selection().endpoints().into_iter().map(ask)).await.into_iter().collect()
}

async fn save_evidence(engine: &RequesterEngine, requester: &Requester, failures: u32) -> Result<()> {
    let funded = requester.funded().ok_or_else(Error::withdrawn)?;
    let terms = &requester.request().terms;
    let quorum = terms.quorum.min_approvals;
    let approvals = funded.approvals(terms);
    let keep = async |Approval { oracles, result }: &Approval| {
        let servers = funded.selection().blob_servers(oracles);
        engine.node.keep_blobs(requester, result, &servers).await.map(|()| oracles.len())
    };
    // Only the first try has someone waiting for it.
    let is_enough = |saved: &[usize]| failures == 0 && saved.iter().sum::<usize>() >= quorum;
    let Gathered { done, faults, is_complete } = gather(Vec::from_iter(approvals.iter().map(keep)), is_enough).await;
    let fault = match faults.into_iter().next() {
        Some(fault) => fault,
        None if is_complete => return Ok(()),
        None => Error::Delayed("some evidence is slow to come".into()),
    };
    engine.step(requester.id(), Input::Outcome(Outcome::EvidenceMissing))?;
    let enough = if failures < EVIDENCE_RETRIES { quorum } else { 1 };
    if done.iter().sum::<usize>() >= enough {
        engine.step(requester.id(), Input::Outcome(Outcome::EvidencePartlySaved))?;
    }
    Err(fault)
}
