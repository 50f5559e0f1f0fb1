//! A Requester's I/O: locking, fetching the evidence, and taking money back.

use std::sync::Arc;

use earnest_protocol::message::Selection;
use earnest_protocol::requester::{Outcome, Requester, Task};
use earnest_protocol::{Amount, Ignored, Inbound, Input, Machine, RETAIN, TokenText, escrow};
use earnest_wallet::LockedPart;
use url::Url;

use crate::engine::{Engine, Role};
use crate::node::token;
use crate::{Error, Node};

pub struct RequesterRole;

impl Role for RequesterRole {
    type Machine = Requester;

    async fn perform(
        engine: &Arc<Engine<Self>>,
        requester: &Requester,
        task: Task,
        _failures: u32,
    ) -> Result<Outcome, Error> {
        let (node, id, bounty) = (&engine.node, requester.id(), requester.bounty().ok_or_else(Error::withdrawn));
        match task {
            Task::Fund => fund(node, requester).await,
            Task::AskOracle => {
                engine.step(id, Input::Outcome(Outcome::EvidenceMissing))?;
                let endpoint = bounty?
                    .sealed()
                    .and_then(|job| job.selection.commitment.endpoint.clone())
                    .ok_or_else(Error::withdrawn)?;
                let response = node.ask_endpoint(endpoint, ["result", &id.to_string()], &requester.keys()).await?;
                for event in serde_json::from_slice::<Vec<nostr::Event>>(&response.body).into_iter().flatten() {
                    // One that we already have is ignored.
                    Inbound::new(event).map_err(Error::from).and_then(|inbound| engine.receive(&inbound)).ok();
                }
                Err(Ignored::Unwanted("the Oracle's endpoint has been asked for the result").into())
            }
            Task::SaveEvidence => {
                let bounty = bounty?;
                let (result, commitment) =
                    (bounty.approved_result().ok_or_else(Error::withdrawn)?, &bounty.selection().commitment);
                let oracles_servers: Vec<_> = commitment.blob_servers().cloned().collect();
                let kept = node.keep_blobs(requester, result, &oracles_servers).await;
                if !matches!(kept, Ok(Ok(()))) {
                    engine.step(id, Input::Outcome(Outcome::EvidenceMissing))?;
                }
                kept?.map(|()| Outcome::EvidenceSaved).map_err(Error::UnusableEvidence)
            }
            Task::Refund => {
                // An approval that we were not there to see would give the Worker longer to collect.
                if requester.awaits_events() {
                    engine.catch_up(id, &requester.request().relays).await;
                    if !engine.load(id)?.machine.tasks().contains(&Task::Refund) {
                        return Err(Error::withdrawn());
                    }
                }
                let tokens = bounty?.tokens().map(token).collect::<Result<_, _>>()?;
                Ok(Outcome::Refunded(
                    node.wallet.refund(&format!("refund {id}"), tokens, requester.refund_secret().expose()).await?,
                ))
            }
        }
    }

    fn relays_to_watch(&self, _: &Node, requester: &Requester) -> Vec<Url> {
        requester.request().relays.clone()
    }
}

async fn fund(node: &Node, requester: &Requester) -> Result<Outcome, Error> {
    let selection = requester.funding().ok_or_else(Error::withdrawn)?;
    let (key, mint) = (format!("lock {}", requester.id()), &requester.request().terms.mint);
    let (escrow_lock, fee_lock) = (selection.escrow_lock(), selection.fee_lock());
    let (escrow_secret, fee_secret) = (|nonce: &_| escrow_lock.secret(nonce), |nonce: &_| fee_lock.secret(nonce));
    let part = |net, secret| LockedPart { net, most_proofs: Selection::most_proofs(net), secret };
    let mut parts =
        vec![part(selection.quote.amount, &escrow_secret), part(selection.commitment.fee_sats, &fee_secret)];
    parts.retain(|part| part.net > Amount::ZERO);

    let mut why_not = "the request is over".to_owned();
    if requester.wants_funding(node.now()) {
        match node.wallet.lock(&key, mint, &parts, &escrow::NUTS, (selection.locktime + RETAIN).as_secs()).await {
            Ok(tokens) => return funded(tokens),
            Err(error) if error.is_passing() => return Err(error.into()),
            Err(error) => why_not = error.to_string(),
        }
    }
    // Only the wallet can say that no earlier try, and no other process, has locked the money or still will.
    node.wallet.forgo_lock(&key, mint).await?.map_or(Ok(Outcome::NotFunded(why_not)), funded)
}

fn funded(tokens: Vec<String>) -> Result<Outcome, Error> {
    let mut tokens = tokens.into_iter().map(TokenText::new);
    Ok(Outcome::Funded { escrow: tokens.next().ok_or_else(Error::withdrawn)?, fee: tokens.next() })
}
