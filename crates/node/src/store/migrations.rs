//! The schemas of `bounties.db`. A released migration is never edited, so none here uses a type of the protocol.

use earnest_store::{Json, Sql};
use rusqlite::{Result, Transaction};
use serde_json::{Value, json};

pub const MIGRATIONS: [fn(&Transaction) -> Result<()>; 6] = [
    |db| db.execute_batch(include_str!("../../migrations/1.sql")),
    to_several_oracles,
    |db| db.execute_batch(include_str!("../../migrations/3.sql")),
    |db| db.execute_batch(include_str!("../../migrations/4.sql")),
    |db| db.execute_batch(include_str!("../../migrations/5.sql")),
    |db| db.execute_batch(include_str!("../../migrations/6.sql")),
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
        value["for_the_rest"] = json!("not_begun");
        value["was_too_large"] = json!(false);
    } else if has("early_refusals") {
        value["key"] = json!({ "preimage": take(value, "preimage") });
        value["early_news"] = json!([]);
    } else if has("witness_sessions") {
        value["approvers"] = json!([]);
    } else if has("seeks_answer") {
        widen_funded(value);
    } else if has("is_by_hand") {
        widen_hired(value);
    }
}

fn widen_funded(funded: &mut Value) {
    let selection = funded["selection"].clone();
    let was_accepted = take(funded, "accepted") == Some(json!(true));
    let mut vote = take(funded, "verdict").unwrap_or(json!({}));
    vote["state"] = json!(match vote["failures"].as_array() {
        Some(failures) if failures.is_empty() => "approved",
        Some(_) => "rejected",
        None if was_accepted => "accepted",
        None => "silent",
    });
    let fees = by_oracle(&selection, Some(funded["tokens"][1].take()).filter(|fee| !fee.is_null()));
    funded["tokens"] = json!({ "escrow": funded["tokens"][0], "fees": fees });
    funded["panel"] = json!({ "needed": 1, "votes": by_oracle(&selection, Some(vote)) });
    funded["for_the_rest"] = json!("over");
    funded["saved_approvals"] = json!(u8::from(funded["has_evidence"] == true));
}

fn widen_hired(hired: &mut Value) {
    let oracle = oracle_of(&hired["sealed"]["selection"]).to_owned();
    let oracle_if = |flag: Option<Value>| if flag == Some(json!(true)) { json!([oracle]) } else { json!([]) };
    hired["for_the_rest"] = json!(if hired["accepted"] == true { "over" } else { "not_begun" });
    hired["accepted"] = oracle_if(take(hired, "accepted"));
    hired["trusted"] = json!([oracle]);
    hired["against"] = json!({});
    hired["releases"] = json!({ "signatures": {}, "group": { "members": {}, "sessions": [], "last_session": 0 } });
    if let Some(waiting) = hired.pointer_mut("/stage/submitted") {
        waiting["judged_by"] = oracle_if(take(waiting, "has_verdict"));
    }
    if let Some(preimage) = hired.pointer_mut("/stage/released") {
        *preimage = json!({ "preimage": preimage });
    }
}

/// Removes a field and gives its value, unless it is missing or null.
fn take(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.remove(field).filter(|value| !value.is_null())
}

fn oracle_of(selection: &Value) -> &str {
    selection["commitments"][0]["event"]["pubkey"].as_str().unwrap_or_default()
}

fn by_oracle(selection: &Value, value: Option<Value>) -> Value {
    Value::Object(value.map(|value| (oracle_of(selection).to_owned(), value)).into_iter().collect())
}
