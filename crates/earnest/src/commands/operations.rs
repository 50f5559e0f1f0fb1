//! How the wallet's operations are shown.

use earnest_app::{Operation, Operations, printable};

use crate::output::{self, Output};

pub fn show_list(output: Output, list: &Operations, if_none: &str) {
    output.show(list, || if list.operations.is_empty() { if_none.to_owned() } else { table(&list.operations) });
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
    let caption =
        shared.map(|first| printable(&format!("In {} at {}", first.unit, first.mint), 300) + "\n").unwrap_or_default();
    caption
        + &output::table(
            ["ID", "TIME (UTC)", "KIND", "AMOUNT", "FEE", "UNIT", "MINT", "STATE"],
            operations.iter().map(row),
        )
}

pub fn state(operation: &Operation) -> String {
    operation.explanation().map_or(operation.state.to_string(), |why| format!("{}: {why}", operation.state))
}
