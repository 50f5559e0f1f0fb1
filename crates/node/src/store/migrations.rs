//! The schemas of `bounties.db`. A released migration is never edited, so none here uses a type of the protocol.

use earnest_store::{Json, Sql};
use rusqlite::{Result, Transaction};
use serde_json::{Value, json};

pub const MIGRATIONS: [fn(&Transaction) -> Result<()>; 4] = [
    |db| db.execute_batch(include_str!("../../migrations/1.sql")),
    to_several_oracles,
    |db| db.execute_batch(include_str!("../../migrations/3.sql")),
    |db| db.execute_batch(include_str!("../../migrations/4.sql")),
];

fn to_several_oracles(db: &Transaction) -> Result<()> {
    db.execute_batch(include_str!("../../migrations/2.sql"))?;
    for row in db.all("SELECT rowid FROM queries WHERE json_valid(state)", [], |row| row.get::<_, i64>(0))? {
        let Json(mut state) = db.query_row("SELECT state FROM queries WHERE rowid = ?", [row], |row| row.get(0))?;
        widen(&mut state);
        db.run("UPDATE queries SET state = ? WHERE rowid = ?", (Json(state), row))?;
    }
    Ok(())
}

/// Schema 1 had one Oracle, one lock key and one fee where schema 2 has lists and maps. Each kind of object is known
/// by a field that only it has. No text of a stranger's is ever a key.
fn widen(value: &mut Value) {
    match value {
        Value::Array(items) => return items.iter_mut().for_each(widen),
        Value::Object(fields) => fields.values_mut().for_each(widen),
        _ => return,
    }
    for (one, several) in [("lock_key", "lock_keys"), ("lock_secret", "lock_secrets")] {
        if let Some(only) = take(value, one) {
            value[several] = json!([only]);
        }
    }
    if let Some(preimage) = value.get_mut("undecided") {
        *preimage = json!({ "preimage": preimage });
    }
    let has = |field| value.get(field).is_some();
    if has("job_key") {
        value["commitments"] = json!([take(value, "commitment")]);
    } else if has("escrow_token") {
        let fees = by_oracle(&value["selection"].clone(), take(value, "fee_token"));
        value["tokens"] = json!({ "escrow": take(value, "escrow_token"), "fees": fees });
    } else if has("max_oracle_fee") {
        value["commitments"] = take(value, "commitment").into_iter().collect();
        (value["for_the_rest"], value["was_too_large"]) = (json!("not_begun"), json!(false));
    } else if has("early_refusals") {
        (value["key"], value["early_news"]) = (json!({ "preimage": take(value, "preimage") }), json!([]));
    } else if has("witness_sessions") {
        value["approvers"] = json!([]);
    } else if has("seeks_answer") {
        widen_bounty(value);
    } else if has("is_by_hand") {
        widen_job(value);
    }
}

fn widen_bounty(bounty: &mut Value) {
    let (selection, was_accepted) = (bounty["selection"].clone(), take(bounty, "accepted") == Some(json!(true)));
    let mut vote = take(bounty, "verdict").unwrap_or(json!({}));
    vote["state"] = json!(match vote["failures"].as_array() {
        Some(failures) if failures.is_empty() => "approved",
        Some(_) => "rejected",
        None if was_accepted => "accepted",
        None => "silent",
    });
    let fees = by_oracle(&selection, Some(bounty["tokens"][1].take()).filter(|fee| !fee.is_null()));
    bounty["tokens"] = json!({ "escrow": bounty["tokens"][0], "fees": fees });
    bounty["panel"] = json!({ "needed": 1, "votes": by_oracle(&selection, Some(vote)) });
    (bounty["for_the_rest"], bounty["saved_approvals"]) =
        (json!("over"), json!(u8::from(bounty["has_evidence"] == true)));
}

fn widen_job(job: &mut Value) {
    let oracle = oracle_of(&job["sealed"]["selection"]).to_owned();
    let if_so = |flag: Option<Value>| Value::from_iter((flag == Some(json!(true))).then_some(oracle.as_str()));
    job["for_the_rest"] = json!(if job["accepted"] == true { "over" } else { "not_begun" });
    job["accepted"] = if_so(take(job, "accepted"));
    (job["trusted"], job["against"]) = (json!([oracle]), json!({}));
    job["releases"] = json!({ "signatures": {}, "group": { "members": {}, "sessions": [], "last_session": 0 } });
    if let Some(waiting) = job.pointer_mut("/stage/submitted") {
        waiting["judged_by"] = if_so(take(waiting, "has_verdict"));
    }
    if let Some(preimage) = job.pointer_mut("/stage/released") {
        *preimage = json!({ "preimage": preimage });
    }
}

/// `None` for a null too.
fn take(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.remove(field).filter(|value| !value.is_null())
}

fn oracle_of(selection: &Value) -> &str {
    selection["commitments"][0]["event"]["pubkey"].as_str().unwrap_or_default()
}

fn by_oracle(selection: &Value, value: Option<Value>) -> Value {
    Value::Object(value.map(|value| (oracle_of(selection).to_owned(), value)).into_iter().collect())
}
