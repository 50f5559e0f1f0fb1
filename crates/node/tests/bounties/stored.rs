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

use crate::cast::Cast;

/// A stored state's status and tasks, and the state as this version would store it.
fn status_and_tasks<M: Machine>(state: &str) -> Result<([String; 2], String)> {
    let state = serde_json::from_str::<RoleState<M>>(state)?;
    let found = [format!("{:?}", state.machine.status()), format!("{:?}", state.machine.tasks())];
    Ok((found, serde_json::to_string(&state)?))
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
    let home = tempfile::tempdir()?;
    let net = Net::new(Network::Loopback);
    let file = home.path().join("bounties.db");
    Wallet::create(home.path(), &Seed::generate(), net.clone())?;
    Database::open(&file, &SCHEMAS[..schema], Durability::Cache)?.write(|db| {
        let sql = format!("INSERT INTO queries VALUES (?, ?, '', 0, 0, NULL, 0, 0, ?{})", ", 0".repeat(schema - 1));
        for (id, row) in before.iter().enumerate() {
            db.run(&sql, (row["role"].as_str(), format!("{id:064}"), row["state"].to_string()))?;
        }
        Ok::<_, StoreError>(())
    })?;
    Node::open(home.path(), net, Settings::default())?;

    let sql = "SELECT state FROM queries WHERE version = 1 ORDER BY rowid";
    let after: Vec<String> = rusqlite::Connection::open(file)?.all(sql, [], |row| row.get(0))?;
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
fn bounties_of_schema_1_keep_their_status_their_tasks_and_every_secret() -> Result<()> {
    let rows = reopened(1, include_str!("../stored/states-1.jsonl"))?;
    assert_eq!(rows.len(), 38);
    for (row, [status, tasks]) in rows {
        // A status may have gained fields.
        let status = status.replace(", oracles: 1", "").replace(", detail: None", "");
        assert!(status.starts_with(row["status"].as_str().unwrap().trim_end_matches(" }")), "{status}");
        assert_eq!(tasks.replace("SaveEvidence(1)", "SaveEvidence"), row["tasks"]);
    }
    Ok(())
}

#[test]
fn bounties_of_schema_2_keep_their_status_their_tasks_and_every_secret() -> Result<()> {
    let rows = reopened(2, include_str!("../stored/states-2.jsonl"))?;
    assert_eq!(rows.len(), 69);
    for (row, [status, tasks]) in rows {
        assert_eq!([&row["status"], &row["tasks"]], [&status.replace(", detail: None", ""), &tasks]);
    }
    Ok(())
}

#[test]
fn bounties_with_the_fetch_factor_keep_their_terms_their_login_and_their_detail() -> Result<()> {
    let rows = reopened(2, include_str!("../stored/states-format-2.jsonl"))?;
    assert_eq!(rows.len(), 6);
    for (row, found) in rows {
        assert_eq!([&row["status"], &row["tasks"]], found.each_ref().map(String::as_str));
    }
    Ok(())
}

#[tokio::test]
async fn a_bounty_that_a_newer_earnest_wrote_is_reported_and_never_changed() -> Result<()> {
    let cast = Cast::new().await?;
    let newer = cast.requester.ask(cast.ask("/price"))?.id();
    let known = cast.requester.ask(cast.ask("/price"))?.id();
    let database = cast.database("requester")?;
    database.run("UPDATE queries SET version = version + 1, wake_at = 0 WHERE id = ?", [newer.to_string()])?;
    let row = || {
        let sql = "SELECT json_array(version, change, wake_at, state) FROM queries WHERE id = ?";
        database.query_row(sql, [newer.to_string()], |row| row.get::<_, String>(0))
    };
    let before = row()?;

    let problems = cast.requester.recover().await?.problems;
    let message = format!("bounty {newer:.8} in bounties.db was written by a newer Earnest");
    assert!(problems.len() == 1 && problems[0].contains(&message), "{problems:?}");
    let home = crate::cast::home(&cast.requester);
    assert!(home.cancel_bounty(newer).await.unwrap_err().to_string().contains(&message));
    assert!(home.forget_bounty(newer).await.unwrap_err().to_string().contains(&message));
    home.cancel_bounty(known).await?;
    assert_eq!(row()?, before);
    Ok(())
}
