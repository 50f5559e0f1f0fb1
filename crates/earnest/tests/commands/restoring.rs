//! What the recovery words bring back of a lost home's bounties.

use std::time::Duration;

use anyhow::Result;
use earnest_net::{Address, Limits, Request, auth};
use earnest_protocol::message::{MessageType, REQUEST_KIND};
use earnest_sandbox::{Fault, RelayFault, Sandbox};
use itertools::Itertools;
use nostr::{Keys, Timestamp};
use serde_json::{Value, json};

use crate::home::*;
use crate::market::BRIEF;

/// A Requester with 4,000 sats, a Worker, and a running Oracle that charges nothing.
struct Parties {
    sandbox: Sandbox,
    requester: Remembered,
    worker: Remembered,
    oracle_home: Home,
    oracle: Running,
    ready: Value,
}

/// A home, and the words that its owner has written down.
struct Remembered {
    home: Home,
    words: String,
}

impl Parties {
    async fn start(variables: &[(&'static str, &str)], oracle_flags: &[&str]) -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let make = async |name| {
            let home = variables.iter().fold(Home::empty(&sandbox, name), |home, (name, value)| home.with(name, value));
            let words = text(&home.json(&["init"]).await?["mnemonic"]);
            home.json(&["wallet", "trust", &sandbox.mint_url.to_string()]).await?;
            anyhow::Ok(Remembered { home, words })
        };
        let requester = make("requester").await?;
        let worker = make("worker").await?;
        let oracle_home = make("oracle").await?.home;
        requester.home.json(&["wallet", "topup", "4000"]).await?;
        let mut oracle = oracle_home.start(&[&["oracle", "--listen", "127.0.0.1:0"], oracle_flags].concat())?;
        let ready = oracle.until("ready").await?;
        Ok(Self { sandbox, requester, worker, oracle_home, oracle, ready })
    }

    fn oracle_key(&self) -> &str {
        self.ready["pubkey"].as_str().unwrap()
    }

    async fn work(&self) -> Result<Running> {
        let mut worker = self.worker.home.start(&["work", "--oracle", self.oracle_key()])?;
        worker.until("ready").await?;
        Ok(worker)
    }

    fn ask(&self, home: &Home, path: &str, more: &[&str]) -> Result<Running> {
        let page = self.sandbox.site.page(path);
        home.start(&[&["ask", page.as_str(), "--bid", "1000", "--oracle", self.oracle_key()], more].concat())
    }

    /// From now on no swap of a locked token reaches the mint.
    fn stall_collecting(&self) {
        self.sandbox.mint_proxy.set_rule(|call| match call.json()["inputs"][0]["witness"] {
            Value::Null => Fault::None,
            _ => Fault::StallRequest,
        });
    }

    /// Restarts the Oracle without what its mailbox held, as a busy one soon is.
    async fn empty_the_mailbox(&mut self) -> Result<()> {
        self.oracle.signal("TERM").await?;
        for file in ["mailbox.db", "mailbox.db-wal", "mailbox.db-shm"] {
            std::fs::remove_file(self.oracle_home.path.join(file)).ok();
        }
        self.oracle = self.oracle_home.start(&["oracle", "--listen", &text(&self.ready["listen"])])?;
        self.oracle.until("ready").await.map(drop)
    }

    /// A new home with nothing but the words.
    async fn new_home_of(&self, lost: &Remembered) -> Result<Home> {
        let home = Home { path: lost.home.path.with_extension("restored"), ..lost.home.clone() };
        assert_eq!(home.run_with_input(&["init", "--restore"], lost.words.as_bytes()).await?.status, 0);
        Ok(home)
    }

    async fn restore(&self, home: &Home) -> Result<Value> {
        home.json(&["wallet", "restore", "--mint", &self.sandbox.mint_url.to_string()]).await
    }

    async fn spend_all(&self, home: &Home) -> Result<u64> {
        self.sandbox.issuer()?.spend(&home.send_all().await?).await
    }
}

async fn recover_until_it_holds(home: &Home, sats: u64) -> Result<()> {
    eventually(async {
        while home.balance().await?[0] < sats {
            home.json(&["recover"]).await?;
        }
        Ok(())
    })
    .await?
}

/// Loses the Requester's home just as the Oracle has returned the escrow of a page that fails its condition.
async fn lose_a_home_with_1000_sats_locked(parties: &Parties) -> Result<()> {
    let _worker = parties.work().await?;
    parties.stall_collecting();
    let mut asking = parties.ask(&parties.requester.home, "/order", &["--expect", "status=paid"])?;
    eventually(parties.sandbox.mint_proxy.stalled()).await?;
    asking.signal("KILL").await?;
    parties.sandbox.mint_proxy.clear_rule();
    Ok(())
}

#[tokio::test]
async fn the_words_bring_back_an_escrow_that_the_oracle_has_returned_and_a_second_restore_changes_nothing() -> Result<()>
{
    let parties = Parties::start(&[], &["--unlisted"]).await?;
    lose_a_home_with_1000_sats_locked(&parties).await?;

    let home = parties.new_home_of(&parties.requester).await?;
    let restored = parties.restore(&home).await?;
    assert_eq!(
        [&restored["bounties"][0]["stage"], &restored["problems"]],
        [&json!("refunded"), &json!([])],
        "{restored}"
    );
    assert_eq!(parties.restore(&home).await?, json!({ "operations": [], "bounties": [], "problems": [] }));

    // The old home turns up again, and finds that money gone and nothing broken.
    parties.requester.home.json(&["recover"]).await?;
    assert_eq!(parties.spend_all(&home).await?, 3998);
    Ok(())
}

#[tokio::test]
async fn the_oracles_endpoint_has_the_selection_when_no_relay_and_no_mailbox_does() -> Result<()> {
    let mut parties = Parties::start(&[], &[]).await?;
    for relay in &parties.sandbox.relays {
        relay.set_rule(|event| match MessageType::of(event) {
            Some(MessageType::Selection) => RelayFault::Swallow,
            _ => RelayFault::None,
        });
    }
    lose_a_home_with_1000_sats_locked(&parties).await?;
    parties.empty_the_mailbox().await?;

    let list = Address::learnt(text(&parties.ready["endpoint"]).parse()?).join(&["oracle", "selections", "0"]);
    let by_a_stranger = auth::authorize_get(&Keys::generate(), &list.url, Timestamp::now());
    let net = parties.sandbox.net()?;
    let limits = Limits { time: Duration::from_secs(10), bytes: 1000 };
    assert_eq!(net.send(Request::get(list.clone()), limits).await?.status, 401);
    assert_eq!(net.send(Request::get(list).header("authorization", by_a_stranger), limits).await?.body, b"[]");

    let home = parties.new_home_of(&parties.requester).await?;
    parties.restore(&home).await?;
    recover_until_it_holds(&home, 3998).await?;
    assert_eq!(parties.spend_all(&home).await?, 3998);
    Ok(())
}

#[tokio::test]
async fn invariant_15_with_the_oracle_gone_the_words_bring_an_invited_tasks_escrow_back_at_its_locktime() -> Result<()>
{
    let mut parties = Parties::start(&BRIEF, &["--attended"]).await?;
    let backup = Home { path: parties.sandbox.path("backup"), ..parties.requester.home.clone() };
    let worker = &parties.worker.home;
    let invited = text(&worker.json(&["id"]).await?["pubkey"]);
    let task = ["--task", "Count the swans", "--deadline", "15s", "--invite", &invited];
    let mut asking = parties
        .requester
        .home
        .start(&[&["ask", "--bid", "1000", "--oracle", parties.oracle_key()], &task[..]].concat())?;
    let jobs = worker.until(&["jobs"], |_, listed| listed["jobs"][0].is_object()).await?;
    parties.requester.home.json(&["backup", backup.path.to_str().unwrap()]).await?;
    worker.json(&["quote", &text(&jobs["jobs"][0]["query_id"]), "--oracle", parties.oracle_key()]).await?;
    asking.signal("KILL").await?;
    parties.oracle.signal("KILL").await?;

    let home = parties.new_home_of(&parties.requester).await?;
    let restored = parties.restore(&home).await?;
    assert!(text(&restored["problems"][0]).contains("an escrow may have been missed"), "{restored}");
    // A backup from before the lock has the bounty, but not its escrow.
    let from_the_backup = parties.restore(&backup).await?;
    assert_eq!(from_the_backup["bounties"][0]["query_id"], restored["bounties"][0]["query_id"]);
    recover_until_it_holds(&home, 3998).await?;
    assert_eq!(parties.spend_all(&home).await?, 3998);
    Ok(())
}

#[tokio::test]
async fn invariant_15_with_the_oracle_gone_the_words_bring_a_pages_escrow_back_at_its_locktime() -> Result<()> {
    let mut parties = Parties::start(&BRIEF, &[]).await?;
    let _worker = parties.work().await?;
    parties.stall_collecting();
    let failing = ["--expect", "status=paid", "--deadline", "12s"];
    let mut asking = parties.ask(&parties.requester.home, "/order", &failing)?;
    eventually(parties.sandbox.mint_proxy.stalled()).await?;
    let is_a_selection = |event: &nostr::Event| MessageType::of(event) == Some(MessageType::Selection);
    earnest_sandbox::until_true(|| parties.sandbox.relays[0].seen().iter().any(is_a_selection)).await?;
    asking.signal("KILL").await?;
    parties.oracle.signal("KILL").await?;
    parties.sandbox.mint_proxy.clear_rule();

    let home = parties.new_home_of(&parties.requester).await?;
    parties.restore(&home).await?;
    recover_until_it_holds(&home, 3998).await?;
    assert_eq!(parties.spend_all(&home).await?, 3998);
    Ok(())
}

#[tokio::test]
async fn the_words_bring_back_a_share_of_a_batch_and_do_not_count_its_rest_as_a_cost() -> Result<()> {
    let parties = Parties::start(&[], &[]).await?;
    let mut worker = parties.work().await?;
    // The Worker's share is the larger one.
    parties.sandbox.mint_proxy.set_rule(|call| {
        let inputs = call.json()["inputs"].take();
        let sats: u64 = inputs.as_array().into_iter().flatten().filter_map(|input| input["amount"].as_u64()).sum();
        if inputs[0]["witness"].is_null() || sats < 150 { Fault::None } else { Fault::StallRequest }
    });
    let list = ["/price", "/order", "/status/404"].map(|path| parties.sandbox.site.page(path)).iter().join("\n");
    let survey = ["survey", "-", "--bid", "100", "--oracle", parties.oracle_key()];
    assert_eq!(parties.requester.home.run_with_input(&survey, list.as_bytes()).await?.status, 0);
    eventually(parties.sandbox.mint_proxy.stalled()).await?;
    worker.signal("KILL").await?;
    parties.sandbox.mint_proxy.clear_rule();

    let requester = parties.new_home_of(&parties.requester).await?;
    parties.restore(&requester).await?;
    let id = text(&requester.json(&["bounty", "list"]).await?["bounties"][0]["query_id"]);
    let shown = requester.json(&["bounty", "wait", &id]).await?;
    assert_eq!(json!([shown["paid"], shown["cost"]["total"]]), json!([200, 200]));
    let home = parties.new_home_of(&parties.worker).await?;
    parties.restore(&home).await?;
    assert_eq!(parties.spend_all(&home).await?, 200);
    Ok(())
}

#[tokio::test]
async fn the_words_bring_back_a_workers_pay_that_is_approved_and_not_collected() -> Result<()> {
    for has_its_mailbox in [true, false] {
        let mut parties = Parties::start(&[], &[]).await?;
        let mut worker = parties.work().await?;
        assert_eq!(parties.ask(&parties.requester.home, "/price", &[])?.next().await?["state"], "approved");
        worker.until("paid").await?;
        parties.stall_collecting();
        assert_eq!(parties.ask(&parties.requester.home, "/price", &[])?.next().await?["state"], "approved");
        eventually(parties.sandbox.mint_proxy.stalled()).await?;
        worker.signal("KILL").await?;
        parties.sandbox.mint_proxy.clear_rule();
        if !has_its_mailbox {
            parties.empty_the_mailbox().await?;
        }

        // The Requester's words do not take what the Worker has earned.
        let requester = parties.new_home_of(&parties.requester).await?;
        parties.restore(&requester).await?;
        assert!(parties.spend_all(&requester).await? < 2000);

        let home = parties.new_home_of(&parties.worker).await?;
        let restored = parties.restore(&home).await?;
        let stages = restored["bounties"].as_array().unwrap().iter().map(|bounty| &bounty["stage"]).collect_vec();
        assert_eq!(stages, ["paid"], "{restored}");
        assert_eq!(parties.spend_all(&home).await?, 2000);
    }
    Ok(())
}

#[tokio::test]
async fn settled_bounties_cost_a_restore_one_question_to_the_mint_and_their_keys_are_not_used_again() -> Result<()> {
    let parties = Parties::start(&[], &[]).await?;
    let mut worker = parties.work().await?;
    let mut one_bounty = async |home: &Home| {
        assert_eq!(parties.ask(home, "/price", &[])?.next().await?["state"], "approved");
        worker.until("paid").await
    };
    one_bounty(&parties.requester.home).await?;
    // As if 900 requests had reached no relay.
    let bounties = rusqlite::Connection::open(parties.requester.home.path.join("bounties.db"))?;
    bounties.execute("UPDATE requester_keys SET used = used + 900", [])?;
    one_bounty(&parties.requester.home).await?;

    let home = parties.new_home_of(&parties.requester).await?;
    parties.sandbox.mint_proxy.take_calls();
    assert_eq!(parties.restore(&home).await?["bounties"], json!([]));
    let calls = parties.sandbox.mint_proxy.take_calls();
    assert_eq!(calls.iter().filter(|call| call.path == "/v1/checkstate").count(), 2, "the balance, and the escrows");

    one_bounty(&home).await?;
    let requests = parties.sandbox.relays[0].seen().into_iter().filter(|event| event.kind == REQUEST_KIND);
    assert_eq!(requests.map(|request| request.pubkey).unique().count(), 3);
    let restored = rusqlite::Connection::open(home.path.join("bounties.db"))?;
    assert!(restored.query_row("SELECT max(used) FROM requester_keys", [], |row| row.get::<_, u64>(0))? > 900);
    Ok(())
}
