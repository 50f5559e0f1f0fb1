//! Bounties at each stage, as earlier versions stored them. `tests/stored` holds play money, and is never edited.

use anyhow::Result;
use earnest_net::{Net, Network};
use earnest_node::{Node, Settings};
use earnest_protocol::frost::Ceremony;
use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::Requester;
use earnest_protocol::worker::Worker;
use earnest_protocol::{Machine, RoleState};
use earnest_store::{Database, Durability, Sql, StoreError};
use earnest_wallet::{Seed, Wallet};
use serde_json::Value;

/// With the state as this version would store it.
fn status_and_tasks<M: Machine>(state: &str) -> Result<([String; 2], String)> {
    let query = serde_json::from_str::<RoleState<M>>(state)?;
    Ok((
        [format!("{:?}", query.machine.status()), format!("{:?}", query.machine.tasks())],
        serde_json::to_string(&query)?,
    ))
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

const SCHEMAS: [&str; 2] = [include_str!("../../migrations/1.sql"), include_str!("../../migrations/2.sql")];

/// Stores the rows under that schema and opens the home. Gives each with its status and tasks of today.
fn reopened(schema: usize, rows: &str) -> Result<Vec<(Value, [String; 2])>> {
    let before: Vec<Value> = rows.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let (home, net) = (tempfile::tempdir()?, Net::new(Network::Loopback));
    let file = home.path().join("bounties.db");
    Wallet::create(home.path(), &Seed::generate(), net.clone())?;
    Database::open(&file, &SCHEMAS[..schema], Durability::Cache)?.write(|db| {
        let sql = format!("INSERT INTO queries VALUES (?, ?, '', 0, 0, NULL, 0, 0, ?{})", ", 0".repeat(schema - 1));
        before
            .iter()
            .enumerate()
            .try_for_each(|(id, row)| {
                db.run(&sql, (row["role"].as_str(), format!("{id:064}"), row["state"].to_string())).map(drop)
            })
            .map_err(StoreError::from)
    })?;
    Node::open(home.path(), net, Settings::default())?;

    let after: Vec<String> =
        rusqlite::Connection::open(file)?.all("SELECT state FROM queries ORDER BY rowid", [], |row| row.get(0))?;
    let read = |(row, state): (Value, String)| {
        let (found, stored_again) = match row["role"].as_str() {
            Some("requester") => status_and_tasks::<Requester>(&state)?,
            Some("worker") => status_and_tasks::<Worker>(&state)?,
            Some("group") => status_and_tasks::<Ceremony>(&state)?,
            _ => status_and_tasks::<Oracle>(&state)?,
        };
        assert!(
            texts(&row["state"]).into_iter().all(|text| stored_again.contains(&serde_json::json!(text).to_string()))
        );
        Ok((row, found))
    };
    before.into_iter().zip(after).map(read).collect()
}

#[test]
fn queries_of_schema_1_keep_their_status_their_tasks_and_every_secret() -> Result<()> {
    let rows = reopened(1, include_str!("../stored/states-1.jsonl"))?;
    assert_eq!(rows.len(), 38);
    for (row, [status, tasks]) in rows {
        // A status may have gained fields.
        let status = status.replace(", oracles: 1", "");
        assert!(status.starts_with(row["status"].as_str().unwrap().trim_end_matches(" }")), "{status}");
        assert_eq!(tasks.replace("SaveEvidence(1)", "SaveEvidence"), row["tasks"]);
    }
    Ok(())
}

#[test]
fn queries_of_schema_2_keep_their_status_their_tasks_and_every_secret() -> Result<()> {
    let rows = reopened(2, include_str!("../stored/states-2.jsonl"))?;
    assert_eq!(rows.len(), 69);
    rows.into_iter()
        .for_each(|(row, found)| assert_eq!([&row["status"], &row["tasks"]], found.each_ref().map(String::as_str)));
    Ok(())
}
