//! Queries at each stage, as earlier versions stored them. `tests/stored` holds play money, and is never edited.

use anyhow::Result;
use earnest_net::{Net, Network};
use earnest_node::{Node, Settings};
use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::Requester;
use earnest_protocol::worker::Worker;
use earnest_protocol::{Machine, Query};
use earnest_store::{Database, Durability, Sql, StoreError};
use earnest_wallet::{Seed, Wallet};
use serde_json::Value;

fn status_and_tasks<M: Machine>(state: &str) -> Result<[String; 2]> {
    let machine = serde_json::from_str::<Query<M>>(state)?.machine;
    Ok([
        format!("{:?}", machine.status()).replace(", oracles: 1", ""),
        format!("{:?}", machine.tasks()).replace("SaveEvidence(1)", "SaveEvidence"),
    ])
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn queries_of_schema_1_keep_their_status_their_tasks_and_every_secret() -> Result<()> {
    let before: Vec<Value> =
        include_str!("../stored/states-1.jsonl").lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let (home, net) = (tempfile::tempdir()?, Net::new(Network::Loopback));
    let file = home.path().join("bounties.db");
    Wallet::create(home.path(), &Seed::generate(), net.clone())?;
    Database::open(&file, &[include_str!("../../migrations/1.sql")], Durability::Cache)?.write(|db| {
        let sql = "INSERT INTO queries VALUES (?, ?, '', 0, 0, NULL, 0, 0, ?)";
        before
            .iter()
            .enumerate()
            .try_for_each(|(id, row)| db.run(sql, (row["role"].as_str(), id, row["state"].to_string())).map(drop))
            .map_err(StoreError::from)
    })?;
    Node::open(home.path(), net, Settings::default())?;

    let after: Vec<String> =
        rusqlite::Connection::open(file)?.all("SELECT state FROM queries ORDER BY rowid", [], |row| row.get(0))?;
    assert_eq!(after.len(), 38);
    for (row, state) in before.iter().zip(after) {
        let found = match row["role"].as_str() {
            Some("requester") => status_and_tasks::<Requester>(&state)?,
            Some("worker") => status_and_tasks::<Worker>(&state)?,
            _ => status_and_tasks::<Oracle>(&state)?,
        };
        // A status may have gained fields.
        assert!(found[0].starts_with(row["status"].as_str().unwrap().trim_end_matches(" }")), "{found:?}");
        assert_eq!(found[1], row["tasks"]);
        assert!(texts(&row["state"]).into_iter().all(|text| state.contains(&serde_json::json!(text).to_string())));
    }
    Ok(())
}
