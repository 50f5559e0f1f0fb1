//! The web app's pages for surveys, and the calls behind them.

use anyhow::{Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use earnest_sandbox::Sandbox;
use earnest_sandbox::places::{IN_GERMANY, IN_JAPAN};
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::{Home, text};
use crate::long_survey::lengthen;
use crate::node_script::run_script_with;
use crate::server::{Api, answer};
use crate::surveying::{Surveying, cells, rows_of};

/// A list as Excel saves "Unicode text": in UTF-16, with tabs.
fn saved_by_excel(sandbox: &Sandbox, items: &[&str]) -> Vec<u8> {
    let row = |item| format!("Grüner Tee\t{}\r\n", sandbox.site.page(&format!("/shop/{item}")));
    let text = format!("\u{feff}Ware\tURL\r\n{}", items.iter().map(row).collect::<String>());
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn of_each_page(compared: &Value, pointer: &str) -> Value {
    compared["pages"].as_array().unwrap().iter().map(|page| page.pointer(pointer).unwrap().clone()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_saved_list_is_previewed_and_its_places_are_compared_a_part_at_a_time() -> Result<()> {
    let mut world = Surveying::without_workers(1000).await?;
    for address in [IN_GERMANY, IN_JAPAN] {
        world.add_worker(&["--bind", &address.to_string()]).await?;
    }
    let api = Api::start(&world.home, &["--no-probe"]).await?;
    let preview = async |fields: &Value| answer(api.call(Method::POST, "/surveys/preview").json(fields)).await;
    for (wrong, field) in [
        (json!({ "bid": 2, "list_base64": "?" }), "list_base64"),
        (json!({ "bid": 2, "list_base64": BASE64_STANDARD.encode(b"PK\x03\x04") }), "list_base64"),
        (json!({ "bid": 2, "list": "tea" }), "list"),
        (json!({ "bid": 2, "list": world.page("/price"), "every": 60 }), "budget"),
    ] {
        assert_eq!(preview(&wrong).await?.1["error"]["field"], field, "{wrong}");
    }

    let list = BASE64_STANDARD.encode(saved_by_excel(&world.sandbox, &["sencha", "matcha", "gift-card", "teapot"]));
    let fields = json!({ "list_base64": list, "bid": 2, "from": ["DE,JP"], "pick": ["price=css:.price"] });
    let (_, previewed) = preview(&fields).await?;
    assert_eq!(
        json!([previewed["list_rows"], previewed["places"], previewed["usual_least_bid"]]),
        json!([4, ["DE", "JP"], 2])
    );
    assert_eq!(world.survey().await?, Value::Null);
    let id = text(&api.spend("/surveys", "once", &fields).await?.1["survey_id"]);
    let ended = api.get(&format!("/surveys/{id}?wait=60")).await?;
    assert_eq!(json!([ended["state"], ended["most_cost"]]), json!(["finished", previewed["most_cost"]]));

    let compare = async |query: &str| api.get(&format!("/surveys/{id}/pages?{query}")).await;
    let all = compare("").await?;
    assert_eq!(of_each_page(&all, "/finding"), json!(["nothing", "differs", "partly_failed", "differs"]));
    assert_eq!(all["pages"][1]["cells"][1]["odd"], json!([{ "kind": "pick", "name": "price" }]));
    let rows = api.get(&format!("/surveys/{id}/rows")).await?;
    assert_eq!(of_each_page(&all, "/cells/1/row"), json!([1, 3, 5, 7].map(|row| &rows["rows"][row])));
    assert_eq!(rows["rows"][0]["cells"][0], "Grüner Tee");
    assert_eq!(of_each_page(&compare("only=failed").await?, "/line"), json!([4]));
    let first = compare("only=differs&limit=1").await?;
    assert_eq!(json!([of_each_page(&first, "/line"), first["next_offset"]]), json!([[3], 2]));
    assert_eq!(compare(&format!("offset={}", u64::MAX)).await?["pages"], json!([]));

    // No call reads all of a long list.
    lengthen(&world.home.path, &id, 3000)?;
    let first = compare("only=differs").await?;
    assert_eq!(json!([of_each_page(&first, "/line"), first["next_offset"]]), json!([[3], 2000]));
    let rest = compare("only=differs&offset=2000").await?;
    assert_eq!(json!([of_each_page(&rest, "/line"), rest["next_offset"]]), json!([[3001], null]));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Chromium"]
async fn a_user_surveys_a_shop_from_two_countries_in_a_browser() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let mut cast = sandbox.cast(&sandbox.mint_url).await?;
    let oracle = cast.oracle_key.to_hex();
    let list = sandbox.path("Tea prices.txt");
    std::fs::write(&list, saved_by_excel(&sandbox, &["sencha", "matcha", "whisk", "gift-card", "teapot"]))?;

    let given = json!({ "link": cast.requester.link(), "site": sandbox.site.url, "list": list });
    run_script_with("browser/surveys.cjs", given, async |name, detail| match name {
        "start the Worker in Japan" => {
            sandbox.add_worker_in_japan(&mut cast, &sandbox.mint_url).await.map(|()| Value::Null)
        }
        "verify" => {
            let verify =
                ["proof", "verify", &text(&detail["file"]), "--url", &text(&detail["url"]), "--oracle", &oracle];
            Home::empty(&sandbox, "stranger").json(&verify).await
        }
        "read the table" => {
            let table = rows_of(&std::fs::read_to_string(text(&detail))?)?;
            Ok(json!(cells(&table, &["Ware", "from", "price"])))
        }
        "lengthen" => lengthen(&sandbox.path("requester"), &text(&detail), 10_000).map(|()| Value::Null),
        _ => bail!("the script asked for {name}"),
    })
    .await
}
