//! A Requester's I/O: locking, fetching the evidence, and taking money back.

use std::sync::Arc;

use earnest_protocol::message::{Factor, MessageType, Selection, TokenPlan, Tokens};
use earnest_protocol::requester::{FundedBounty, Outcome, Requester, Task};
use earnest_protocol::{Amount, Approval, Ignored, Inbound, Input, Machine, Party, RETAIN, TokenText};
use earnest_wallet::LockedPart;
use futures_util::future::join_all;
use nostr::{Event, PublicKey};
use url::Url;

use super::refunds::{RefundTurns, refund_with_the_others};
use super::relay_limits::{Obstacle, parts_that_arrive};
use crate::engine::{Engine, Role};
use crate::gather::{Gathered, gather};
use crate::spending::lock_key;
use crate::{Error, Node};

/// After these, evidence is shown even if that of fewer than t Oracles could be had.
const EVIDENCE_RETRIES: u32 = 2;
const RELAY_RETRIES: u32 = 2;
const TOO_LARGE_FOR_THE_RELAYS: &str =
    "your relays, or the Oracles', take no event as large as the one that carries it; use a relay that takes 64 kB";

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

    fn mailboxes_to_watch(&self, requester: &Requester) -> Vec<PublicKey> {
        requester.request().terms.oracle_ids.clone()
    }

    fn parties(requester: &Requester) -> Vec<PublicKey> {
        requester.parties()
    }

    fn all_sources(&self, _: &Node, requester: &Requester) -> Vec<Url> {
        let endpoints = requester.funded().into_iter().flat_map(|bounty| bounty.selection().endpoints());
        requester.relays().iter().chain(endpoints.map(|(_, url)| url)).cloned().collect()
    }

    async fn mailboxes_to_send_to(engine: &Arc<Engine<Self>>, requester: &Requester) -> Vec<Url> {
        let terms = &requester.request().terms;
        match requester.funded() {
            Some(bounty) => bounty.selection().endpoints().map(|(_, url)| url.clone()).collect(),
            None => engine.node.mailboxes_of(&terms.oracle_ids).await,
        }
    }

    async fn perform(
        engine: &Arc<Engine<Self>>,
        requester: &Requester,
        task: Task,
        failures: u32,
    ) -> Result<Outcome, Error> {
        let (node, id, bounty) = (&engine.node, requester.id(), requester.funded().ok_or_else(Error::withdrawn));
        match task {
            Task::Fund => fund(engine, requester, failures).await,
            Task::AskOracle => {
                engine.step(id, Input::Outcome(Outcome::EvidenceMissing))?;
                let endpoints = bounty?.selection().commitments.iter().filter_map(|one| one.endpoint.clone());
                let ask = async |endpoint| {
                    let response = node.ask_endpoint(endpoint, ["result", &id.to_string()], &requester.keys()).await?;
                    for event in serde_json::from_slice::<Vec<Event>>(&response.body).into_iter().flatten() {
                        // One that we already have is ignored.
                        Inbound::new(event).map_err(Error::from).and_then(|inbound| engine.receive(&inbound)).ok();
                    }
                    Ok::<_, Error>(())
                };
                join_all(Vec::from_iter(endpoints).into_iter().map(ask))
                    .await
                    .into_iter()
                    .collect::<Result<(), _>>()?;
                Err(Ignored::Unwanted("the Oracles' endpoints have been asked for the result").into())
            }
            Task::SaveEvidence(oracles) => {
                save_evidence(engine, requester, bounty?, failures).await?;
                // Checked now, as nobody may look at the photos until their certificates have expired.
                if requester.request().terms.needs(Factor::C2pa) {
                    node.versions(requester).await?;
                }
                Ok(Outcome::EvidenceSaved(oracles))
            }
            Task::Refund => refund_with_the_others(engine, id).await,
        }
    }
}

async fn save_evidence(
    engine: &Arc<Engine<RequesterRole>>,
    requester: &Requester,
    bounty: &FundedBounty,
    failures: u32,
) -> Result<(), Error> {
    let (id, terms) = (requester.id(), &requester.request().terms);
    let approvals = bounty.approvals(terms);
    let keep = async |Approval { oracles, result }: &Approval| {
        let servers = bounty.selection().blob_servers(oracles);
        engine.node.keep_blobs(requester, result, &servers).await.map(|()| oracles.len())
    };
    // Only the first try has someone waiting for it.
    let is_enough = |saved: &[usize]| failures == 0 && saved.iter().sum::<usize>() >= terms.quorum.min_approvals;
    let Gathered { done, mut faults, is_complete } =
        gather(Vec::from_iter(approvals.iter().map(keep)), is_enough).await;
    faults.extend((!is_complete).then(|| Error::Delayed("some evidence is slow to come".into())));
    let Some(fault) = faults.into_iter().next() else { return Ok(()) };
    engine.step(id, Input::Outcome(Outcome::EvidenceMissing))?;
    let enough = if failures < EVIDENCE_RETRIES { terms.quorum.min_approvals } else { 1 };
    if done.iter().sum::<usize>() >= enough {
        engine.step(id, Input::Outcome(Outcome::EvidencePartlySaved))?;
    }
    Err(fault)
}

async fn fund(engine: &Engine<RequesterRole>, requester: &Requester, failures: u32) -> Result<Outcome, Error> {
    let (node, selection, request) =
        (&engine.node, requester.funding().ok_or_else(Error::withdrawn)?, requester.request());
    node.known_oracles.learn_from_selection(selection, |_| true);
    let why_not = match parts_that_arrive(&*node.transport, selection, request).await {
        // Read anew, as it may have been cancelled while the relays were asked.
        _ if !engine.load(requester.id())?.machine.wants_funding(node.now()) => "the request is over".to_owned(),
        Err(Obstacle::Unanswered) if failures < RELAY_RETRIES => {
            return Err(Error::Delayed("a relay that is needed does not say what it takes".into()));
        }
        Err(_) => TOO_LARGE_FOR_THE_RELAYS.to_owned(),
        Ok(parts) => match lock(node, requester, selection, &parts).await? {
            Ok(tokens) => return funded(&parts, tokens),
            Err(lasting) => lasting.to_string(),
        },
    };
    // Only the wallet can say that no earlier try, and no other process, has locked the money or still will.
    match node.wallet.forgo_lock(&lock_key(requester.id()), &request.terms.mint).await? {
        Some(tokens) => funded(&selection.token_plans(request).ok_or_else(Error::withdrawn)?, tokens),
        None => Ok(Outcome::NotFunded(why_not)),
    }
}

/// The outer error is one that can pass.
async fn lock(
    node: &Node,
    requester: &Requester,
    selection: &Selection,
    parts: &[TokenPlan],
) -> Result<Result<Vec<String>, earnest_wallet::Error>, Error> {
    let (id, terms) = (requester.id(), &requester.request().terms);
    let secrets: Vec<_> = parts.iter().map(|part| |nonce: &_| part.lock.secret(nonce)).collect();
    let mut wanted = Vec::new();
    for (TokenPlan { net, most_proofs, .. }, secret) in parts.iter().zip(&secrets) {
        wanted.push(LockedPart { net: *net, most_proofs: *most_proofs, secret });
    }
    let (needed_until, most_cost) =
        ((selection.locktime + RETAIN).as_secs(), node.store.charge_of(id)?.map(Amount::from));
    match node
        .wallet
        .lock(&lock_key(id), &terms.mint, &wanted, terms.escrow_type.lock_kind(), needed_until, most_cost)
        .await
    {
        Err(error) if error.is_passing() => Err(error.into()),
        settled => Ok(settled),
    }
}

fn funded(parts: &[TokenPlan], tokens: Vec<String>) -> Result<Outcome, Error> {
    let mut tokens = parts.iter().zip(tokens.into_iter().map(TokenText::new));
    let (_, escrow) = tokens.next().ok_or_else(Error::withdrawn)?;
    let fees = tokens.filter_map(|(part, token)| Some((part.fee_of?, token))).collect();
    Ok(Outcome::Funded(Tokens { escrow, fees }))
}
