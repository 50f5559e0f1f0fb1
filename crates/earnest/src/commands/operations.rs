//! How the wallet's operations are shown.

use earnest_wallet::{DeferredReason, Operation, State};
use serde::Serialize;
use serde_json::json;

use crate::output::{self, Output};

/// An operation with what its owner needs in order to act on it. The token is money, so lists of the past leave it out.
#[derive(Serialize)]
pub struct Detailed<'a> {
    #[serde(flatten)]
    operation: &'a Operation,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    invoice: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payment_preimage: Option<&'a str>,
}

/// Not the token of a send that was claimed or taken back, which is no longer money.
pub fn live_token(operation: &Operation) -> Option<&str> {
    operation.token().filter(|_| operation.kind.is_incoming() || operation.state == State::Pending)
}

pub fn detailed(operation: &Operation) -> Detailed<'_> {
    Detailed {
        operation,
        token: live_token(operation),
        invoice: operation.invoice(),
        payment_preimage: operation.payment_preimage(),
    }
}

pub fn show_list(output: Output, operations: &[Operation], if_none: &str) {
    let json = json!({ "operations": operations.iter().map(detailed).collect::<Vec<_>>() });
    output.show(json, || if operations.is_empty() { if_none.to_owned() } else { table(operations) });
}

pub fn table(operations: &[Operation]) -> String {
    // What is the same in every row is said once.
    let shared = operations
        .first()
        .filter(|first| operations.iter().all(|one| (&one.mint, &one.unit) == (&first.mint, &first.unit)));
    let own = |text: String| if shared.is_some() { String::new() } else { text };
    let row = |operation: &Operation| {
        let sign = if operation.kind.is_incoming() { "+" } else { "-" };
        [
            operation.id.to_string(),
            format!("{:.16}", output::utc(operation.created_at)),
            operation.kind.to_string(),
            format!("{sign}{}", operation.amount),
            operation.fee.to_string(),
            own(operation.unit.to_string()),
            own(operation.mint.to_string().replace("https://", "")),
            state(operation),
        ]
    };
    let caption = shared
        .map(|first| earnest_net::printable(&format!("In {} at {}", first.unit, first.mint), 300) + "\n")
        .unwrap_or_default();
    caption
        + &output::table(
            ["ID", "TIME (UTC)", "KIND", "AMOUNT", "FEE", "UNIT", "MINT", "STATE"],
            operations.iter().map(row),
        )
}

pub fn state(operation: &Operation) -> String {
    use earnest_wallet::Kind;
    let usual = match (operation.state, operation.deferred_reason) {
        (_, Some(DeferredReason::Dust)) => Some("too small to swap alone; it will join others"),
        (_, Some(DeferredReason::UntrustedMint)) => Some("its mint is not trusted"),
        (_, Some(DeferredReason::ProofsPending)) => Some("someone is spending it right now"),
        (_, Some(DeferredReason::UnknownKeyset)) => Some("its mint does not know its keyset"),
        (State::Pending, _) if operation.kind == Kind::Send => Some("not yet seen claimed"),
        (State::Pending, _) if operation.kind == Kind::TopUp => Some("waiting for the invoice to be paid"),
        _ => None,
    };
    operation
        .cause
        .as_deref()
        .or(usual)
        .map_or(operation.state.to_string(), |why| format!("{}: {why}", operation.state))
}
