//! Bounties at each stage, as earlier versions stored them. `tests/stored` holds play money, and is never edited.

use anyhow::Result;
use earnest_net::{Net, Network};
use earnest_node::{Node, Settings};
use earnest_protocol::frost::Ceremony;
use earnest_protocol::message::{Judgement, Tokens};
use earnest_protocol::oracle::{self, Oracle, OracleStatus, Release};
use earnest_protocol::requester::{self, Requester};
use earnest_protocol::worker::{Worker, WorkerStatus};
use earnest_protocol::{Env, Input, KeySecret, Machine, Party, Reason, RoleState, TokenText};
use earnest_store::{Database, Durability, Sql, StoreError};
use earnest_wallet::{Seed, Wallet};
use nostr::Timestamp;
use serde_json::Value;

use crate::cast::Cast;

/// A bounty that was stored earlier, as it is read today.
struct Reopened {
    /// The line of its file: its role, and its status, tasks and state of that time.
    row: Value,
    status: String,
    tasks: String,
    /// The state as this version stores it.
    state: String,
}

impl Reopened {
    fn read<M: Machine>(row: Value, state: &str) -> Result<Self> {
        let state = serde_json::from_str::<RoleState<M>>(state)?;
        let status = format!("{:?}", state.machine.status());
        let tasks = format!("{:?}", state.machine.tasks());
        Ok(Self { row, status, tasks, state: serde_json::to_string(&state)? })
    }
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        // A Worker no longer waits for further Oracles' acceptances, so that wait is not kept.
        Value::Object(fields) if fields.contains_key("is_by_hand") => {
            fields.iter().filter(|(name, _)| *name != "for_the_rest").flat_map(|(_, field)| texts(field)).collect()
        }
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

const SCHEMAS: [&str; 2] = [include_str!("../../migrations/1.sql"), include_str!("../../migrations/2.sql")];

/// Stores the rows under that schema and opens the home.
fn reopened(schema: usize, rows: &str) -> Result<Vec<Reopened>> {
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
        let today = match row["role"].as_str() {
            Some("requester") => Reopened::read::<Requester>(row, &state)?,
            Some("worker") => Reopened::read::<Worker>(row, &state)?,
            Some("group") => Reopened::read::<Ceremony>(row, &state)?,
            _ => Reopened::read::<Oracle>(row, &state)?,
        };
        for text in texts(&today.row["state"]) {
            assert!(today.state.contains(&serde_json::json!(text).to_string()), "{text:.80} of {}", today.status);
        }
        Ok(today)
    };
    before.into_iter().zip(after).map(read).collect()
}

#[test]
fn bounties_of_schema_1_keep_their_status_their_tasks_and_every_secret() -> Result<()> {
    let rows = reopened(1, include_str!("../stored/states-1.jsonl"))?;
    assert_eq!(rows.len(), 38);
    for Reopened { row, status, tasks, .. } in rows {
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
    for Reopened { row, status, tasks, .. } in rows {
        // A Worker that had a quorum's acceptances and waited for the rest now begins at once.
        if row["state"].pointer("/machine/phase/hired/for_the_rest/until").is_some() {
            assert_eq!([status, tasks], ["Working", "[Prove]"]);
            continue;
        }
        assert_eq!([&row["status"], &row["tasks"]], [&status.replace(", detail: None", ""), &tasks]);
    }
    Ok(())
}

#[test]
fn bounties_with_the_fetch_factor_keep_their_terms_their_login_and_their_detail() -> Result<()> {
    let rows = reopened(2, include_str!("../stored/states-format-2.jsonl"))?;
    assert_eq!(rows.len(), 6);
    for Reopened { row, status, tasks, .. } in rows {
        assert_eq!([&row["status"], &row["tasks"]], [&status, &tasks]);
    }
    Ok(())
}

#[test]
fn bounties_with_returns_and_further_tries_keep_their_stage_and_the_keys_of_their_way_back() -> Result<()> {
    let rows = reopened(2, include_str!("../stored/states-format-3.jsonl"))?;
    assert_eq!(rows.len(), 21);
    for Reopened { row, status, tasks, state } in rows {
        assert_eq!([&row["status"], &row["tasks"]], [&status, &tasks]);
        let Ok(RoleState::<Requester> { machine, .. }) = serde_json::from_str(&state) else { continue };
        // These keys are derived and not stored, and neither is the lock.
        let selection = machine.selection().unwrap();
        let derived = Vec::from_iter(machine.return_secrets(selection).iter().map(KeySecret::lock_key));
        assert!(!derived.is_empty() && derived == selection.return_keys);
        if let Some(funded) = machine.funded().filter(|funded| funded.due_back() >= selection.quote.amount) {
            assert!(funded.sealed().unwrap().expected_escrow(machine.request()).is_locked_as_agreed(), "{status}");
        }
    }
    Ok(())
}

/// All the stored states of one role that follow version 1 of the protocol.
fn of_version_1<M: Machine>() -> Result<Vec<RoleState<M>>> {
    let mut rows = reopened(1, include_str!("../stored/states-1.jsonl"))?;
    rows.extend(reopened(2, include_str!("../stored/states-2.jsonl"))?);
    rows.extend(reopened(2, include_str!("../stored/states-format-2.jsonl"))?);
    rows.iter().filter(|one| one.row["role"] == M::ROLE).map(|one| Ok(serde_json::from_str(&one.state)?)).collect()
}

/// The files do not hold their homes' keys, so whatever this step sends is signed by a new one.
fn step_at<M: Machine>(now: Timestamp, state: &RoleState<M>, input: Input<M>) -> Result<RoleState<M>> {
    let env = &mut Env {
        now,
        timing: Default::default(),
        identity: &nostr::Keys::generate(),
        keyring: &Default::default(),
        records: &Default::default(),
        rng: &mut rand::SeedableRng::seed_from_u64(1),
    };
    Ok(state.step(input, env)?)
}

#[test]
fn money_that_a_requester_of_version_1_has_locked_or_is_locking_is_refunded_and_tried_no_further() -> Result<()> {
    let mut refunds = 0;
    for mut state in of_version_1::<Requester>()? {
        if let Some(selection) = state.machine.funding() {
            // The mint may have made this lock before the upgrade, with no return key.
            let lock = selection.escrow_lock(state.machine.request());
            assert!(lock.return_keys.is_empty() && lock.nonce_prefix.len() <= 16);
            let tokens = Tokens { escrow: TokenText::new("cashuB".into()), fees: Default::default() };
            let funded = Input::Outcome(requester::Outcome::Funded { try_number: 1, tokens });
            state = step_at(state.machine.request().event.created_at, &state, funded)?;
        }
        let Some(funded) = state.machine.funded().filter(|funded| !funded.is_settled()) else { continue };
        let late = step_at(funded.refund_at(Default::default()), &state, Input::Time)?.machine;
        assert!(late.tasks().contains(&requester::Task::Refund) && !late.may_lock_more(), "{:?}", late.status());
        refunds += 1;
    }
    assert_eq!(refunds, 28);
    Ok(())
}

#[test]
fn an_escrow_that_a_worker_of_version_1_has_worked_for_is_still_locked_as_agreed() -> Result<()> {
    use WorkerStatus::{Released, Submitted, Working};
    let mut workers = Vec::from_iter(of_version_1::<Worker>()?.into_iter().map(|state| state.machine));
    workers.retain(|worker| matches!(worker.status(), Working | Submitted | Released));
    assert_eq!(workers.len(), 12);
    for worker in workers {
        assert!(worker.hired().unwrap().sealed.expected_escrow(worker.request()).is_locked_as_agreed());
        assert_eq!(worker.claim().is_some(), worker.status() == Released);
    }
    Ok(())
}

#[test]
fn an_oracle_of_version_1_still_releases_what_it_approves_and_returns_nothing() -> Result<()> {
    let mut releases = 0;
    for mut state in of_version_1::<Oracle>()? {
        let Some(sealed) = state.machine.accepted().map(|accepted| accepted.sealed.clone()) else { continue };
        assert!(sealed.expected_escrow(state.machine.request()).is_locked_as_agreed());
        // Its Worker was never told of the ten seconds.
        assert!(!state.machine.tasks().contains(&oracle::Task::AwaitSession(sealed.event.id)));
        if state.machine.status() == OracleStatus::Judging {
            let judged = |judgement| Input::Outcome(oracle::Outcome::Judged(judgement));
            let rejecting =
                step_at(sealed.event.created_at, &state, judged(Judgement::failing(Reason::BlobUndecryptable)))?;
            assert!(!rejecting.machine.accepted().unwrap().is_returned());
            state = step_at(sealed.event.created_at, &state, judged(Judgement::default()))?;
        }
        releases += usize::from(matches!(state.machine.release_for(sealed.selection.worker()), Release::Ready(_)));
    }
    assert_eq!(releases, 8);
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
