//! A session of the witness notary for an accepted bounty: what is fetched, and what the Worker gets of it.

use earnest_evidence::{Credentials, Evidence};
use earnest_protocol::message::Factor;
use earnest_protocol::oracle::{Oracle, Outcome};
use earnest_protocol::{Cause, Input, Machine, Party, Reason};

use super::OracleEngine;
use crate::Node;
use crate::witness::{Delivery, FetchOrder, NotarySession, cause_of};

/// The fetch that the stored request and selection ask for. Nothing of it comes from the Worker.
pub fn order_for(node: &Node, oracle: &Oracle) -> Option<FetchOrder> {
    let request = oracle.request();
    let sealed = &oracle.accepted()?.sealed;
    Some(FetchOrder {
        target: sealed.selection.target(request)?,
        format: request.terms.tlsn_requirements.as_ref()?.format(),
        secret_headers: sealed.notary_headers(request, &node.identity).ok()?,
        challenge: sealed.challenge(),
        time: node.now(),
    })
}

pub async fn run_session(mut session: NotarySession, engine: &OracleEngine, oracle: &Oracle, order: &FetchOrder) {
    let terms = &oracle.request().terms;
    let proof = match session.witness(&engine.role.notary, order).await {
        Ok(proof) if terms.has_login() => hidden_from_the_worker(engine, oracle, proof, &order.secret_headers).await,
        witnessed => witnessed,
    };
    if let Err(cause) = &proof {
        // Stored before the Worker hears of it, so that its refusal finds the detail here. Without that the code still goes.
        engine.step(oracle.id(), Input::Outcome(Outcome::SessionFailed(cause.clone()))).ok();
    }
    let delivery = if terms.needs(Factor::Fetch) { Delivery::Binary } else { Delivery::Base64 };
    session.end(proof.map_err(|cause| cause.reason), delivery).await;
}

/// Encrypts the proof of a page behind a login. The Worker cannot check it then, and would give a failing one away, so
/// it is checked here first.
async fn hidden_from_the_worker(
    engine: &OracleEngine,
    oracle: &Oracle,
    proof: Vec<u8>,
    secret_headers: &Credentials,
) -> Result<Vec<u8>, Cause> {
    let node = &engine.node;
    let key = oracle.accepted().and_then(|accepted| accepted.sealed.answer_key(oracle.request(), &node.identity));
    let (key, claim) = key.zip(oracle.claim(node.settings.timing)).ok_or(Reason::KindOfRequest)?;
    let _turn = engine.role.judgements.acquire().await;
    let evidence = Evidence { presentation: Some(proof), ..Evidence::default() };
    let found = node.examiner.examine(claim, evidence).await.map_err(|_| Reason::NotaryUnreachable)?;
    if let Some(cause) = found.web.as_ref().and_then(cause_of) {
        return Err(cause);
    }
    let proof = found.evidence.presentation.unwrap_or_default();
    let secret_headers = secret_headers.clone();
    let roots = node.examiner.roots.clone();
    let encrypting = tokio::task::spawn_blocking(move || {
        if secret_headers.are_revealed_by(&proof, &roots) {
            return Err(Cause::new(Reason::CredentialRevealed, "the site's answer repeats one of the secret headers"));
        }
        Ok(key.encrypt(proof, &mut rand::thread_rng()))
    });
    encrypting.await.map_err(|_| Reason::NotaryUnreachable)?
}
