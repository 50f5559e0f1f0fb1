//! The wallet's history as CSV, for a spreadsheet or a tax return.

use std::collections::HashMap;

use earnest_protocol::BountyId;

use crate::spreadsheet::{as_text, rfc3339};
use crate::{Error, ErrorCode, Home, Operation, Result};

const HEADS: [&str; 13] = [
    "id",
    "time",
    "kind",
    "state",
    "mint",
    "unit",
    "amount",
    "fee",
    "change",
    "balance",
    "bounty",
    "description",
    "note",
];

impl Home {
    /// The newest `limit` operations as CSV, oldest first. `balance` is the sum of all changes so far at the row's mint and
    /// in its unit.
    pub fn history_table(&self, limit: usize) -> Result<String> {
        let wallet = self.wallet()?;
        let last_left_out = wallet.operation_before_the_latest(limit)?;
        let mut balances = HashMap::<_, i128>::new();
        let mut bounty_names = HashMap::new();
        // Excel reads a file as UTF-8 only after a byte order mark.
        let mut table = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
        table.write_record(HEADS).map_err(unwritten)?;
        for operation in wallet.whole_history()? {
            let operation = Operation::listed(operation?);
            let balance = balances.entry((operation.mint.clone(), operation.unit.clone())).or_default();
            *balance += i128::from(operation.balance_change);
            if Some(operation.id) <= last_left_out {
                continue;
            }
            let description = match operation.bounty {
                Some(id) => bounty_names.entry(id).or_insert_with(|| self.name_of_bounty(id)).as_deref(),
                None => operation.description.as_deref(),
            };
            let row = [
                operation.id.to_string(),
                rfc3339(operation.created_at),
                operation.kind.to_string(),
                operation.state.to_string(),
                as_text(&operation.mint.to_string()),
                as_text(&operation.unit.to_string()),
                operation.amount.to_string(),
                operation.fee.to_string(),
                operation.balance_change.to_string(),
                balance.to_string(),
                operation.bounty.map(|id| id.to_string()).unwrap_or_default(),
                as_text(description.unwrap_or_default()),
                as_text(operation.explanation.as_deref().unwrap_or_default()),
            ];
            table.write_record(row).map_err(unwritten)?;
        }
        String::from_utf8(table.into_inner().map_err(unwritten)?).map_err(unwritten)
    }

    /// What a bounty asked for. `None` if it is forgotten or damaged, which leaves its rows with its id.
    fn name_of_bounty(&self, id: BountyId) -> Option<String> {
        let terms = self.terms(id).ok()?;
        let parts = [Some(terms.description).filter(|words| !words.is_empty()), terms.url.map(String::from)];
        parts
            .into_iter()
            .flatten()
            .reduce(|words, url| if words.contains(&url) { words } else { format!("{words} ({url})") })
    }
}

fn unwritten(error: impl ToString) -> Error {
    Error::new(ErrorCode::OutputFailed, error)
}
