//! How the wallet's operations are shown.

use earnest_app::{Operation, Operations, printable};
use itertools::Itertools;

use crate::output::{self, Outcome, Output};

pub fn show_list(output: Output, list: &Operations, if_none: &str) -> Outcome {
    output.succeed(list, || if list.operations.is_empty() { if_none.to_owned() } else { table(&list.operations) })
}

/// A table of operations. If all have the same mint and unit, those are in a caption and not in columns.
pub fn table(operations: &[Operation]) -> String {
    let shared = operations.iter().map(|operation| (&operation.mint, &operation.unit)).all_equal_value().ok();
    let unless_shared = |text: String| if shared.is_some() { String::new() } else { text };
    let row = |operation: &Operation| {
        let change = if operation.balance_change == 0 { "0".into() } else { format!("{:+}", operation.balance_change) };
        [
            operation.id.to_string(),
            format!("{:.16}", output::utc(operation.created_at)),
            operation.kind.to_string(),
            operation.amount.to_string(),
            operation.fee.to_string(),
            change,
            unless_shared(operation.unit.to_string()),
            unless_shared(operation.mint.to_string().replace("https://", "")),
            state(operation),
        ]
    };
    let heads = ["ID", "TIME (UTC)", "KIND", "AMOUNT", "FEE", "CHANGE", "UNIT", "MINT", "STATE"];
    let table = output::table(heads, operations.iter().map(row));
    let Some((mint, unit)) = shared else { return table };
    format!("{}\n{table}", printable(&format!("In {unit} at {mint}"), 300))
}

/// One operation's row, followed by what it was for and its proof.
pub fn details(operation: &Operation) -> String {
    let mut text = table(std::slice::from_ref(operation));
    let description = operation.description.as_ref().map(|words| printable(words, 640));
    let bounty = operation.bounty.map(|id| id.to_string());
    for (label, value) in [("For", description), ("Bounty", bounty), ("Preimage", operation.payment_preimage.clone())] {
        text.extend(value.map(|value| format!("\n{label:9} {value}")));
    }
    text
}

pub fn state(operation: &Operation) -> String {
    let purpose = operation.description.as_ref().map(|words| printable(words, 60));
    let state = operation.state;
    match (&operation.explanation, purpose) {
        (Some(why), Some(purpose)) => format!("{state}: {why} ({purpose})"),
        (Some(why), None) => format!("{state}: {why}"),
        (None, Some(purpose)) => format!("{state}: {purpose}"),
        (None, None) => state.to_string(),
    }
}
