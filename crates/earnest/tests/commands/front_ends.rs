//! The same uses of one home through the command, the API and MCP, which have to give the same fields and codes.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use earnest_sandbox::{Payment, Sandbox, Site, invoice};
use earnest_wallet::SendRequest;
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::{Home, text};
use crate::mcp::Client;
use crate::server::{Api, answer};

/// One use in each front end's own form. A model is not offered every use.
struct Use {
    command: String,
    call: (String, Value),
    tool: Option<(&'static str, Value)>,
}

fn used(command: impl Into<String>, call: impl Into<String>, body: Value) -> Use {
    Use { command: command.into(), call: (call.into(), body), tool: None }
}

impl Use {
    fn or_tool(self, name: &'static str, arguments: Value) -> Self {
        Self { tool: Some((name, arguments)), ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum FrontEnd {
    Command,
    Api,
    Mcp,
}

struct FrontEnds {
    sandbox: Sandbox,
    cast: earnest_sandbox::cast::Cast,
    home: Home,
    api: Api,
    mcp: Client,
}

impl FrontEnds {
    async fn start() -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let cast = sandbox.cast(&sandbox.mint_url).await?;
        sandbox.wallet("user", 2000).await?;
        let home = Home::empty(&sandbox, "user").with("EARNEST_MARGIN", "10s");
        let oracle = cast.oracle_key.to_hex();
        let api = Api::start(&home, &["--no-probe"]).await?;
        let mcp = Client::connect(&home, &["--oracle", &oracle, "--no-probe"]).await?;
        Ok(Self { sandbox, cast, home, api, mcp })
    }

    /// The use's result without what only renders it, or `None` if that front end does not offer the use.
    async fn run(&mut self, front_end: FrontEnd, one: &Use) -> Result<Option<Value>> {
        Ok(match (front_end, &one.tool) {
            (FrontEnd::Command, _) => Some(self.home.try_json(&one.command.split(' ').collect::<Vec<_>>()).await?.1),
            (FrontEnd::Api, _) => {
                let (path, body) = &one.call;
                let mut json = match body {
                    Value::Null => answer(self.api.call(Method::GET, path)).await?.1,
                    _ => self.api.spend(path, &rand::random::<u128>().to_string(), body).await?.1,
                };
                json.as_object_mut().unwrap().remove("qr_code");
                if let Some(Value::Object(operation)) = json.pointer_mut("/operations/0") {
                    operation.remove("qr_code");
                }
                Some(json)
            }
            (FrontEnd::Mcp, Some((tool, arguments))) => Some(unwrapped(self.mcp.call(tool, arguments.clone()).await?)),
            (FrontEnd::Mcp, None) => None,
        })
    }

    async fn run_all(&mut self, one: &Use) -> Result<Vec<Value>> {
        let mut results = Vec::new();
        for front_end in [FrontEnd::Command, FrontEnd::Api, FrontEnd::Mcp] {
            results.extend(self.run(front_end, one).await?);
        }
        Ok(results)
    }

    fn ask(&self, work: (&str, &str), bid: u64, more: (&str, Value)) -> Use {
        let oracle = self.cast.oracle_key;
        let mut fields = json!({ work.0: work.1, "bid": bid, "oracles": [oracle], "visibility": "requester_only" });
        fields.as_object_mut().unwrap().extend(more.1.as_object().unwrap().clone());
        let flag = if work.0 == "url" { String::new() } else { format!("--{} ", work.0) };
        let command =
            format!("ask {flag}{} --bid {bid} --oracle {oracle} --visibility requester_only{}", work.1, more.0);
        used(command, "/bounties", fields.clone()).or_tool("ask", fields)
    }
}

/// Takes off the wrapping that keeps strangers' text apart for a model.
fn unwrapped(mut reply: Value) -> Value {
    if reply["error"].is_object() {
        return json!({ "error": reply["error"] });
    }
    let mut data = reply["untrusted"]["data"].take();
    let fields = data.as_object_mut().unwrap();
    match fields.remove("answer") {
        Some(Value::Object(answer)) => {
            fields.extend(answer.into_iter().filter(|(name, _)| name != "body_is_cut_short"))
        }
        Some(_) => {
            fields.extend(
                ["body", "body_size", "body_type", "body_sha256", "notes"].map(|name| (name.into(), Value::Null)),
            );
            fields.extend(["photos", "files"].map(|name| (name.into(), json!([]))));
        }
        None => {}
    }
    // Nothing is saved for a model, which gets a count in place of the paths.
    fields.entry("files").and_modify(|files| *files = json!([]));
    if let Some(oracles) = fields.remove("announced") {
        fields.insert("oracles".into(), oracles);
    }
    for mint in fields.get_mut("mints").and_then(Value::as_array_mut).into_iter().flatten() {
        mint.as_object_mut().unwrap().retain(|name, _| name != "trusted_by_the_wallet" && name != "fee_ppk");
    }
    data
}

/// The names of an object's fields, with those of the first operation that it lists.
fn fields_of(result: &Value) -> BTreeSet<String> {
    assert!(result["error"].is_null(), "{result}");
    let objects = [result, &result["operations"][0]];
    objects.into_iter().filter_map(Value::as_object).flat_map(|object| object.keys().cloned()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_only_reads_gives_equal_results() -> Result<()> {
    let mut all = FrontEnds::start().await?;
    let _listings = all.sandbox.list_mints(&all.sandbox.mint_url).await?;
    let mint = all.sandbox.mint_url.to_string();
    let page = all.sandbox.site.page("/hops/1");
    let ask = all.ask(("url", page.as_str()), 100, (" --pick price=json:price", json!({})));
    let paid = all.run(FrontEnd::Command, &ask).await?.unwrap();
    assert_eq!(paid["body"], Site::PRICE);
    let id = text(&paid["query_id"]);
    let sent = text(&all.home.json(&["wallet", "send", "8"]).await?["id"]);
    all.home.json(&["mints", "sync"]).await?;
    let oracle = all.cast.oracle_key;
    let survey = ["survey", "-", "--bid", "20", "--oracle", &oracle.to_hex(), "--json"];
    let row: Value = serde_json::from_str(&all.home.run_with_input(&survey, page.as_str().as_bytes()).await?.stdout)?;
    let survey = text(&row["survey_id"]);

    let encoded_mint: String = url::form_urlencoded::byte_serialize(mint.as_bytes()).collect();
    let table = [
        used("wallet balance", "/wallet/balance", Value::Null).or_tool("balance", json!({})),
        used("wallet history", "/wallet/history", Value::Null),
        used("wallet pending", "/wallet/pending", Value::Null),
        used(format!("wallet show {sent}"), format!("/wallet/operations/{sent}"), Value::Null),
        used(format!("wallet trust {mint}"), "/wallet/trust", json!({ "mint": mint })),
        used("words --yes", "/wallet/words", json!({})),
        used("wallet redeem", "/wallet/redeem", json!({})),
        used("recover", "/wallet/recover", json!({})),
        used("mints list --escrow", "/mints?escrow=true", Value::Null).or_tool("find_mints", json!({ "escrow": true })),
        used(format!("mints show {mint}"), format!("/mints/{encoded_mint}"), Value::Null),
        used(format!("oracles trust {oracle}"), "/oracles/trust", json!({ "oracles": [oracle] })),
        used("oracles", "/oracles", Value::Null).or_tool("find_oracles", json!({})),
        used("jobs", "/jobs", Value::Null),
        used("survey list", "/surveys", Value::Null),
        used(format!("survey show {survey}"), format!("/surveys/{survey}"), Value::Null),
        used(format!("survey stop {survey}"), format!("/surveys/{survey}/stop"), json!({})),
        used("bounty list", "/bounties", Value::Null),
        used(format!("bounty show {id}"), format!("/bounties/{id}"), Value::Null)
            .or_tool("bounty_status", json!({ "query_id": id })),
        all.ask(("url", page.as_str()), 100, (" --dry-run", json!({ "dry_run": true }))),
        all.ask(
            ("url", page.as_str()),
            100,
            (
                " --dry-run --no-redirects --status 3xx --header Accept:text/plain --format tlsnotary --pick a=regex:M.",
                json!({ "dry_run": true, "no_redirects": true, "status": "3xx", "headers": ["Accept:text/plain"], "format": "tlsnotary", "pick": ["a=regex:M."] }),
            ),
        ),
    ];
    for one in &table {
        let mut results = all.run_all(one).await?;
        assert!(!fields_of(&results[0]).is_empty());
        // A mint's periods end at the time of the call.
        for periods in results.iter_mut().filter_map(|result| result.get_mut("periods")) {
            periods.take();
        }
        for other in &results[1..] {
            assert_eq!(other, &results[0], "{}", one.command);
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn what_changes_the_home_gives_the_same_fields() -> Result<()> {
    let mut all = FrontEnds::start().await?;
    let payer = all.sandbox.wallet("payer", 200).await?;
    let mint = all.sandbox.mint_url.to_string();
    let encoded_mint: String = url::form_urlencoded::byte_serialize(mint.as_bytes()).collect();
    let mut fields = HashMap::new();
    for front_end in [FrontEnd::Command, FrontEnd::Api, FrontEnd::Mcp] {
        let token = payer.send(&SendRequest::sats(&all.sandbox.mint_url, 32)).await?.token().unwrap().to_owned();
        let invoice = invoice(5, Payment::Succeeds).to_string();
        let sent = text(&all.home.json(&["wallet", "send", "8"]).await?["id"]);
        let task = json!({ "task": "Wave", "bid": 20, "visibility": "public", "wait_seconds": 0 });
        let open = text(&all.mcp.call("ask", task).await?["query_id"]);
        let table = [
            used(format!("wallet receive {token}"), "/wallet/receive", json!({ "text": token }))
                .or_tool("receive", json!({ "text": token })),
            used("wallet request 4 --no-wait", "/wallet/requests", json!({ "amount": 4 })),
            used("wallet send 4", "/wallet/send", json!({ "amount": 4 })),
            used("wallet topup 4 --no-wait", "/wallet/topup", json!({ "amount": 4 })),
            used(format!("wallet pay {invoice}"), "/wallet/pay", json!({ "invoice": invoice })),
            used(format!("wallet cancel {sent}"), format!("/wallet/operations/{sent}/cancel"), json!({})),
            used(
                format!("mints review {mint} --rating 4"),
                format!("/mints/{encoded_mint}/review"),
                json!({ "rating": 4 }),
            ),
            all.ask(("url", all.sandbox.site.page("/price").as_str()), 100, ("", json!({}))),
            used(format!("bounty cancel {open}"), format!("/bounties/{open}/cancel"), json!({}))
                .or_tool("cancel_bounty", json!({ "query_id": open })),
            used(format!("bounty forget {open}"), format!("/bounties/{open}/forget"), json!({})),
        ];
        for (row, one) in table.iter().enumerate() {
            if let Some(result) = all.run(front_end, one).await? {
                let of_the_command = fields.entry(row).or_insert_with(|| fields_of(&result));
                assert_eq!(&fields_of(&result), of_the_command, "{front_end:?}: {}", one.command);
            }
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_persons_work_and_its_judging_give_the_same_fields() -> Result<()> {
    let mut all = FrontEnds::start().await?;
    let oracle = all.cast.oracle_key;
    let requester = Home::empty(&all.sandbox, "requester").with("EARNEST_MARGIN", "10s");
    let judge = Home::empty(&all.sandbox, "oracle");
    let judges_api = Api::start(&judge, &["--no-probe"]).await?;
    let mut fields = Vec::new();
    for front_end in [FrontEnd::Command, FrontEnd::Api] {
        let _asking = requester.start(&[
            "ask",
            "--task",
            "Wave",
            "--bid",
            "20",
            "--oracle",
            &oracle.to_hex(),
            "--visibility",
            "public",
        ])?;
        let id = text(&all.home.until(&["jobs"], |_, open| open["jobs"][0].is_object()).await?["jobs"][0]["query_id"]);
        let quote =
            used(format!("quote {id} --oracle {oracle}"), format!("/jobs/{id}/quote"), json!({ "oracles": [oracle] }));
        let quoted = all.run(front_end, &quote).await?.unwrap();
        all.home.until(&["bounty", "show", &id], |_, bounty| bounty["hired"].is_object()).await?;

        let submit = async {
            if front_end == FrontEnd::Command {
                return all.home.json(&["submit", &id, "--note", "Done"]).await;
            }
            let form = "--b\r\nContent-Disposition: form-data; name=\"note\"\r\n\r\nDone\r\n--b--\r\n";
            let call = all.api.call(Method::POST, &format!("/jobs/{id}/submit"));
            Ok(answer(call.header("content-type", "multipart/form-data; boundary=b").body(form)).await?.1)
        };
        let decide = async {
            judge.until(&["judge"], |_, list| list["waiting"][0].is_object()).await?;
            if front_end == FrontEnd::Command {
                return anyhow::Ok([
                    judge.json(&["judge", &id]).await?,
                    judge.json(&["judge", &id, "--approve"]).await?,
                ]);
            }
            let shown = judges_api.get(&format!("/bounties/{id}")).await?;
            Ok([
                shown,
                judges_api.spend(&format!("/bounties/{id}/verdict"), "none", &json!({ "approve": true })).await?.1,
            ])
        };
        let (submitted, [shown, decided]) = tokio::try_join!(submit, decide)?;
        fields.push([quoted, submitted, shown, decided].each_ref().map(fields_of));
    }
    assert_eq!(fields[0], fields[1]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn what_fails_gives_the_same_code() -> Result<()> {
    let mut all = FrontEnds::start().await?;
    let mint = all.sandbox.mint_url.to_string();
    let page = all.sandbox.site.page("/price").to_string();
    let token = text(&all.home.json(&["wallet", "send", "8"]).await?["token"]);
    all.home.json(&["wallet", "receive", &token]).await?;
    let paid = invoice(5, Payment::Succeeds).to_string();
    all.home.json(&["wallet", "pay", &paid]).await?;
    let unknown = "ab".repeat(32);
    let other_mint = "http://127.0.0.1:9";
    let receive = |text: &str| {
        used(format!("wallet receive {text}"), "/wallet/receive", json!({ "text": text }))
            .or_tool("receive", json!({ "text": text }))
    };
    let table = [
        ("bad_token", receive("nothing")),
        ("already_received", receive(&token)),
        ("bad_amount", used("wallet send 0", "/wallet/send", json!({ "amount": 0 }))),
        ("bad_amount", used("wallet topup 0", "/wallet/topup", json!({ "amount": 0 }))),
        ("insufficient_funds", used("wallet send 9000", "/wallet/send", json!({ "amount": 9000 }))),
        ("bad_invoice", used("wallet pay lnbc1", "/wallet/pay", json!({ "invoice": "lnbc1" }))),
        ("already_paid", used(format!("wallet pay {paid}"), "/wallet/pay", json!({ "invoice": paid }))),
        ("bad_amount", used("wallet request 0 --no-wait", "/wallet/requests", json!({ "amount": 0 }))),
        ("no_such_payment_request", used("wallet requests show 0", "/wallet/requests/0", Value::Null)),
        ("bad_payment_request", used("wallet pay creqApWF0", "/wallet/pay", json!({ "invoice": "creqApWF0" }))),
        ("no_such_operation", used("wallet show 999", "/wallet/operations/999", Value::Null)),
        ("bad_mint_url", used("wallet trust ftp://x", "/wallet/trust", json!({ "mint": "ftp://x" }))),
        ("mint_in_use", used(format!("wallet untrust {mint}"), "/wallet/untrust", json!({ "mint": mint }))),
        ("unknown_mint", used("mints show https://mint.test", "/mints/https%3A%2F%2Fmint.test", Value::Null)),
        ("usage", used("mints list --nuts x", "/mints?nuts=x", Value::Null)),
        ("insufficient_funds", all.ask(("url", &page), 9000, ("", json!({})))),
        ("usage", all.ask(("url", &page), 100, (" --quorum 2", json!({ "quorum": 2 })))),
        ("usage", all.ask(("url", &page), 100, (" --regex (", json!({ "regex": ["("] })))),
        ("usage", all.ask(("task", "Wave"), 100, (" --contains x", json!({ "contains": ["x"] })))),
        ("usage", all.ask(("task", "Wave"), 100, (" --status any", json!({ "status": "any" })))),
        ("usage", all.ask(("task", "Wave"), 100, (" --dry-run", json!({ "dry_run": true })))),
        ("usage", all.ask(("url", &page), 100, (" --status 4", json!({ "status": "4" })))),
        ("usage", all.ask(("url", &page), 100, (" --pick a=xpath:b", json!({ "pick": ["a=xpath:b"] })))),
        ("usage", all.ask(("url", &page), 100, (" --header Cookie:a", json!({ "headers": ["Cookie:a"] })))),
        ("usage", all.ask(("url", &page), 100, (" --expect a==1", json!({ "expect": ["a==1"] })))),
        ("bad_mint_url", all.ask(("url", &page), 100, (" --mint ftp://x", json!({ "mint": "ftp://x" })))),
        (
            "untrusted_mint",
            all.ask(("url", &page), 100, (&format!(" --mint {other_mint}"), json!({ "mint": other_mint }))),
        ),
        (
            "no_such_bounty",
            used(format!("bounty show {unknown}"), format!("/bounties/{unknown}"), Value::Null)
                .or_tool("bounty_status", json!({ "query_id": unknown })),
        ),
        (
            "no_such_bounty",
            used(format!("bounty cancel {unknown}"), format!("/bounties/{unknown}/cancel"), json!({}))
                .or_tool("cancel_bounty", json!({ "query_id": unknown })),
        ),
        ("no_such_bounty", used(format!("bounty forget {unknown}"), format!("/bounties/{unknown}/forget"), json!({}))),
        (
            "no_such_bounty",
            used(
                format!("judge {unknown} --approve"),
                format!("/bounties/{unknown}/verdict"),
                json!({ "approve": true }),
            ),
        ),
        (
            "no_such_survey",
            used(format!("survey show {unknown:.16}"), format!("/surveys/{unknown:.16}"), Value::Null)
                .or_tool("survey_status", json!({ "survey_id": unknown[..16] })),
        ),
        ("usage", used("oracles untrust x", "/oracles/untrust", json!({ "oracles": ["x"] }))),
        ("no_such_job", used(format!("quote {unknown}"), format!("/jobs/{unknown}/quote"), json!({}))),
    ];
    for (code, one) in &table {
        let results = all.run_all(one).await?;
        for result in &results {
            let error = &result["error"];
            assert_eq!(
                [&error["code"], &error["operation"]],
                [&json!(code), &results[0]["error"]["operation"]],
                "{}: {result}",
                one.command
            );
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn evidence_that_the_requesters_own_oracle_has_yet_to_judge_is_no_answer() -> Result<()> {
    let all = FrontEnds::start().await?;
    let oracle = all.cast.oracle_key.to_hex();
    let both = Home::empty(&all.sandbox, "oracle").with("EARNEST_MARGIN", "10s");
    both.json(&["wallet", "topup", "64"]).await?;
    let mut model = Client::connect(&both, &["--oracle", &oracle, "--no-probe"]).await?;
    let task = json!({ "task": "Wave", "bid": 20, "visibility": "public", "wait_seconds": 0 });
    let id = text(&model.call("ask", task).await?["query_id"]);
    all.home.until(&["quote", &id, "--oracle", &oracle], |status, _| status == 0).await?;
    let file = all.sandbox.path("wave.txt");
    std::fs::write(&file, "A wave")?;
    let _submitting = all.home.start(&["submit", &id, file.to_str().unwrap(), "--note", "Done"])?;
    both.until(&["judge"], |_, list| list["waiting"][0].is_object()).await?;

    let shown = both.json(&["bounty", "show", &id]).await?;
    assert_eq!(
        json!([shown["proven"], shown["accepted"], shown["notes"], shown["files"]]),
        json!([false, false, null, []])
    );
    let told = model.call("bounty_status", json!({ "query_id": id })).await?;
    assert!(told["proven"] == false && !told.to_string().contains("Done"), "{told}");

    assert_eq!(both.json(&["judge", &id]).await?["notes"], "Done");
    both.json(&["judge", &id, "--approve"]).await?;
    let told = model.call("bounty_status", json!({ "query_id": id, "wait_seconds": 30 })).await?;
    let answer = &told["untrusted"]["data"]["answer"];
    assert_eq!(json!([told["proven"], answer["notes"], answer["files"]]), json!([true, "Done", 1]));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeated_post_gives_its_bounty_whatever_the_server_now_lacks() -> Result<()> {
    let all = FrontEnds::start().await?;
    let with_an_oracle = Api::start(&all.home, &["--no-probe", "--oracle", &all.cast.oracle_key.to_hex()]).await?;
    let task = json!({ "task": "Wave", "bid": 20, "visibility": "public" });
    let (_, first) = with_an_oracle.spend("/bounties", "once", &task).await?;
    let (status, repeat) = all.api.spend("/bounties", "once", &task).await?;
    assert_eq!((status, &repeat["query_id"]), (200, &first["query_id"]));
    Ok(())
}
