//! Three Oracles, a Worker and a Requester, each in a process of its own.

use anyhow::{Context, Result};
use cashu::{SecretKey, Token};
use earnest_sandbox::{Issuer, Nutshell, Outside, Sandbox, Site};
use frost_secp256k1_tr::keys::{KeyPackage, reconstruct};
use futures_util::future::try_join_all;
use nostr::nips::nip44;
use nostr::{Event, Keys};
use serde_json::{Value, json};

use crate::home::*;

const QUORUM: &str = "p2pk_quorum";
const FROST: &str = "p2pk_frost";

struct Court {
    sandbox: Sandbox,
    mint: String,
    requester: Home,
    worker: Home,
    homes: Vec<Home>,
    oracles: Vec<Running>,
    /// Each Oracle's ready line.
    ready: Vec<Value>,
    keys: String,
    escrow_type: &'static str,
}

/// Its judge answers with whatever is in this file.
fn start_oracle(home: &Home, listen: &str) -> Result<Running> {
    let judge = format!("/bin/cat '{}'", home.path.join("opinion").display());
    home.start(&["oracle", "--listen", listen, "--fee-ppm", "30000", "--judge", &judge, "--name", "Anon \u{1b}[2J"])
}

/// The machine of the newest query in that role.
fn stored(home: &Home, role: &str) -> Result<Value> {
    let sql = "SELECT state -> 'machine' FROM queries WHERE role = ? ORDER BY rowid DESC";
    Ok(rusqlite::Connection::open(home.path.join("bounties.db"))?.query_row(sql, [role], |row| row.get(0))?)
}

impl Court {
    async fn start(
        sandbox: Sandbox,
        mint: Option<&str>,
        escrow_type: &'static str,
        relays: Option<&str>,
    ) -> Result<Self> {
        let mint = mint.map_or(sandbox.mint_url.to_string(), str::to_owned);
        let home = async |name| {
            let home = Home::new(&sandbox, name, &mint).await?.with("EARNEST_MARGIN", "2s").with("EARNEST_SKEW", "3s");
            anyhow::Ok(relays.into_iter().fold(home, |home, relays| home.with("EARNEST_RELAYS", relays)))
        };
        let mut homes = try_join_all(["first", "second", "third", "worker", "requester"].map(home)).await?;
        let (requester, worker) = (homes.remove(4), homes.remove(3));
        requester.json(&["wallet", "topup", "1000"]).await?;
        let mut oracles = homes.iter().map(|home| start_oracle(home, "127.0.0.1:0")).collect::<Result<Vec<_>>>()?;
        let ready = try_join_all(oracles.iter_mut().map(Running::next)).await?;
        let keys = ready.iter().map(|ready| text(&ready["pubkey"])).collect::<Vec<_>>().join(",");
        Ok(Self { sandbox, mint, requester, worker, homes, oracles, ready, keys, escrow_type })
    }

    async fn make_group(&self) -> Result<()> {
        let create = ["group", "create", "--member", &self.keys, "--threshold", "2", "--label", "test"];
        // The first is left to its running Oracle.
        assert_eq!(self.homes[0].json(&[&create[..], &["--no-wait"]].concat()).await?["state"], "waiting");
        let made = try_join_all(self.homes[1..].iter().map(|home| home.json(&create))).await?;
        assert!(made[0]["state"] == "ready" && made[0] == made[1] && made[0] == self.homes[0].json(&create).await?);
        assert_eq!(self.homes[0].json(&["group", "list"]).await?["groups"], json!([made[0]]));
        Ok(())
    }

    fn ask<'a>(&'a self, what: &[&'a str]) -> Vec<&'a str> {
        let terms = ["--bid", "100", "--oracle", &self.keys, "--quorum", "2", "--escrow", self.escrow_type];
        [&["ask"], what, &terms, &["--visibility", "requester_only"]].concat()
    }

    async fn buy_a_page(&self) -> Result<Value> {
        let mut worker = self.worker.start(&["work", "--oracle", &self.keys])?;
        let answer = self.requester.json(&self.ask(&[self.sandbox.site.page("/price").as_str()])).await?;
        assert!(answer["body"] == Site::PRICE && answer["differs"] == false, "{answer}");
        assert_eq!(worker.until("paid").await?["amount"], 100);
        worker.process.kill().await?;
        Ok(answer)
    }

    /// The running `ask`, and the query's id. An opinion of `null` never becomes a verdict.
    async fn hire(&mut self, opinions: [Option<bool>; 3]) -> Result<(Running, String)> {
        for (home, opinion) in self.homes.iter().zip(opinions) {
            std::fs::write(home.path.join("opinion"), json!({ "approve": opinion }).to_string())?;
        }
        let asking = self.requester.start(&self.ask(&["--task", "Count the cranes"]))?;
        let id = text(
            &self.worker.until(&["jobs"], |_, listed| listed["jobs"][0].is_object()).await?["jobs"][0]["query_id"],
        );
        assert_eq!(self.worker.json(&["quote", &id, "--oracle", &self.keys]).await?["event"], "hired");
        for oracle in &mut self.oracles {
            while oracle.until("accepted").await?["query_id"] != id {}
        }
        Ok((asking, id))
    }

    /// Whether the mint takes the newest escrow with all that the Oracles have, the refund key, and these keys.
    async fn conspiracy_spends(&self, more_keys: &Value) -> Result<bool> {
        let requester = stored(&self.requester, "requester")?;
        let mut keys = vec![requester["refund_secret"].clone()];
        if self.escrow_type == FROST {
            let share = |home| Ok(serde_json::from_value(stored(home, "group")?["phase"]["ready"]["secret"].take())?);
            let shares = self.homes.iter().map(share).collect::<Result<Vec<KeyPackage>>>()?;
            keys.push(hex::encode(reconstruct(&shares)?.serialize()).into());
        } else {
            for home in &self.homes {
                keys.push(stored(home, "oracle")?["phase"]["accepted"]["stage"]["undecided"]["lock"].take());
            }
        }
        keys.extend(more_keys.as_array().into_iter().flatten().cloned());
        let (issuer, token) =
            (Issuer::new(&self.mint.parse()?, &self.mint.parse()?)?, &requester["phase"]["funded"]["tokens"]["escrow"]);
        let mut proofs = issuer.proofs_in(&text(token).parse::<Token>()?).await?;
        for proof in &mut proofs {
            keys.iter().try_for_each(|key| anyhow::Ok(proof.sign_p2pk(SecretKey::from_hex(text(key))?)?))?;
        }
        Ok(issuer.spend(&issuer.token(&proofs)).await.is_ok())
    }

    async fn play_all(mut self) -> Result<()> {
        if self.escrow_type == FROST {
            self.make_group().await?;
        }
        let states = |answer: &Value| {
            let mut states: Vec<_> =
                answer["oracles"].as_array().unwrap().iter().map(|oracle| text(&oracle["state"])).collect();
            states.sort();
            states
        };
        assert_eq!(states(&self.buy_a_page().await?), ["approved"; 3]);

        let (mut asking, id) = self.hire([Some(false), Some(true), Some(true)]).await?;
        assert_eq!(self.worker.json(&["submit", &id, "--note", "Seven"]).await?["amount"], 100, "one wrongly rejects");
        assert_eq!(asking.next().await?["notes"], "Seven");

        let (mut asking, id) = self.hire([Some(true), Some(false), Some(false)]).await?;
        assert_eq!(
            self.worker.try_json(&["submit", &id, "--note", "Blue"]).await?.1["event"],
            "unpaid",
            "one wrongly approves"
        );
        let rejected = asking.next().await?;
        assert_eq!(json!([rejected["state"], rejected["refund_at"]]), json!(["rejected", null]));
        assert!(text(&rejected["reason"]).ends_with("100 sats came back"), "{rejected}");

        let _asking = self.hire([None; 3]).await?;
        assert!(!self.conspiracy_spends(&Value::Null).await?, "all Oracles with the refund key");
        assert!(self.conspiracy_spends(&stored(&self.worker, "worker")?["lock_secrets"]).await?, "with the Worker too");

        self.oracles[1].process.kill().await?;
        assert_eq!(states(&self.buy_a_page().await?), ["approved"; 2], "one is dead");

        let issuer = Issuer::new(&self.mint.parse()?, &self.mint.parse()?)?;
        assert_eq!(issuer.spend(&self.worker.send_all().await?).await?, 300);
        // Five escrows of 101 and fourteen fees of 4, each lock with its own fee of 1, and one return.
        assert_eq!(issuer.spend(&self.requester.send_all().await?).await?, 1000 - 5 * 102 - 14 * 4 + 100);
        Ok(())
    }
}

#[tokio::test]
async fn two_of_three_oracles_decide() -> Result<()> {
    Court::start(Sandbox::start().await?, None, QUORUM, None).await?.play_all().await
}

#[tokio::test]
async fn two_of_three_members_of_a_group_decide() -> Result<()> {
    Court::start(Sandbox::start().await?, None, FROST, None).await?.play_all().await
}

#[tokio::test]
#[ignore = "needs the Nutshell and the relay that scripts/interop installs"]
async fn the_same_against_nutshell_and_outside_relays() -> Result<()> {
    let mint = Outside::nutshell(Nutshell::V0_21_0, 100).await?;
    for (escrow_type, relay) in [(QUORUM, Outside::python_relay().await?), (FROST, Outside::npm_relay().await?)] {
        let court =
            Court::start(Sandbox::start().await?, Some(mint.url.as_str()), escrow_type, Some(relay.url.as_str()))
                .await?;
        assert_eq!(court.requester.json(&["oracles"]).await?["oracles"].as_array().map(Vec::len), Some(3));
        court.play_all().await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_oracles_own_endpoints_carry_everything_with_no_relay_at_all_or_besides_one() -> Result<()> {
    let mut court = Court::start(Sandbox::start().await?, None, FROST, Some(",")).await?;
    let endpoints = court.ready.iter().map(|ready| text(&ready["endpoint"])).collect::<Vec<_>>().join(",");
    for home in court.homes.iter_mut().chain([&mut court.requester, &mut court.worker]) {
        home.variables.push(("EARNEST_RELAYS", endpoints.clone()));
    }
    court.make_group().await?;
    court.buy_a_page().await?;

    let listed = court.requester.json(&["oracles"]).await?["oracles"].take();
    let first = listed
        .as_array()
        .unwrap()
        .iter()
        .find(|oracle| oracle["pubkey"] == court.ready[0]["pubkey"])
        .context("not listed")?;
    assert!(first["fee_ppm"] == 30_000 && first["factors"] == court.ready[0]["factors"] && first["last_seen"].is_u64());
    let shown = court.requester.run(&["oracles"]).await?.stdout;
    assert!(shown.matches("just now").count() == 3 && shown.contains("3%") && !shown.contains('\u{1b}'), "{shown}");
    assert!(court.sandbox.relays.iter().all(|relay| relay.seen().is_empty()));
    assert_eq!(court.requester.try_json(&["mints", "sync"]).await?.0, 2);

    // The Worker is on a relay, where the Oracles are not.
    let relay = court.sandbox.relays[0].url.to_string();
    court.worker.variables.push(("EARNEST_RELAYS", relay.clone()));
    court.requester.variables.push(("EARNEST_RELAYS", format!("{relay},{endpoints}")));
    court.buy_a_page().await.map(drop)
}

#[tokio::test]
async fn invariant_20_a_member_that_is_killed_between_its_rounds_never_signs_twice_with_one_nonce() -> Result<()> {
    let mut court = Court::start(Sandbox::start().await?, None, FROST, None).await?;
    court.make_group().await?;
    let (_asking, id) = court.hire([Some(true), None, None]).await?;
    let _submitting =
        court.worker.clone().with("EARNEST_RELEASE_WAIT", "10m").start(&["submit", &id, "--note", "Seven"])?;

    // From here on the test plays a Worker that is after the member's share.
    let net = court.sandbox.net()?;
    let worker: Keys = earnest_node::identity(&earnest_wallet::Wallet::open(&court.worker.path, net.clone())?);
    let (member, relay) = (text(&court.ready[0]["pubkey"]).parse::<nostr::PublicKey>()?, &court.sandbox.relays[0]);
    let heard = |wanted: &str| {
        let open = |event: Event| nip44::decrypt(worker.secret_key(), &member, event.content).ok();
        let messages = relay.seen().into_iter().filter(|event| event.pubkey == member).filter_map(open);
        let distinct: std::collections::BTreeSet<_> = messages.filter(|message| message.contains(wanted)).collect();
        distinct.iter().map(|message| serde_json::from_str(message).unwrap()).collect::<Vec<Value>>()
    };
    let offers = async |count| {
        while heard("nonce_commitment").len() < count {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    eventually(offers(1)).await?;
    let nonces = heard("nonce_commitment")[0]["commitments"].clone();
    let ask_with = async |co_signer: usize| {
        let commitments = json!({ member.to_hex(): nonces, text(&court.ready[co_signer]["pubkey"]): nonces });
        let request = json!({ "version": 1, "query_id": id, "type": "sign_request", "session": co_signer, "commitments": commitments });
        let tags = [["t", "earnest-v1"], ["e", &id], ["status", "direct"], ["p", &member.to_hex()]]
            .map(|tag| nostr::Tag::parse(tag).unwrap());
        let content = nip44::encrypt(worker.secret_key(), &member, request.to_string(), Default::default())?;
        let event = nostr::EventBuilder::new(nostr::Kind::JobFeedback, content).tags(tags).sign_with_keys(&worker)?;
        anyhow::Ok(
            earnest_net::relay::Transport::publish(
                &earnest_net::relay::Relays::new(net.clone(), Vec::new()),
                &relay.url,
                &event,
            )
            .await?,
        )
    };
    let database = rusqlite::Connection::open(court.homes[0].path.join("bounties.db"))?;
    let before_signing: String =
        database.query_row("SELECT state FROM queries WHERE role = 'oracle'", [], |row| row.get(0))?;
    ask_with(1).await?;
    eventually(offers(2)).await?;

    // First a plain kill, and then one after which a backup brings the used nonces back.
    for (count, is_restored) in [(3, false), (4, true)] {
        court.oracles[0].process.kill().await?;
        if is_restored {
            database.execute("UPDATE queries SET state = ? WHERE role = 'oracle'", [&before_signing])?;
        }
        ask_with(2).await?;
        court.oracles[0] = start_oracle(&court.homes[0], &text(&court.ready[0]["listen"]))?;
        eventually(offers(count)).await?;
    }
    assert_eq!(heard("signature_share").iter().map(|share| &share["session"]).collect::<Vec<_>>(), [1]);
    Ok(())
}
