//! `earnest survey`, from a list to a table.

use anyhow::Result;
use earnest_sandbox::Site;
use serde_json::{Value, json};

use crate::home::*;
use crate::surveying::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_list_becomes_a_table_in_its_own_order_with_a_proof_for_each_row() -> Result<()> {
    let world = Surveying::start(1000).await?;
    let pages = ["/price", "/status/404", "/hops/1", "/price", "/order"].map(|path| world.page(path));
    let rows = pages.iter().zip(["a", "b", "c", "d", "e"]).map(|(url, sku)| format!("{sku};{url}"));
    let list = world.list(&["sku;URL".to_owned()].into_iter().chain(rows).collect::<Vec<_>>())?;
    let table = world.file("prices.csv");
    let run = world.home.run(&["survey", &list, "--bid", "50", "--pick", "price=json:price", "--csv", &table]).await?;
    assert_eq!(run.status, 0, "{}", run.stderr);
    assert!(
        run.stdout.contains("3 of 5 rows proven, 2 failed") && run.stdout.contains("1 with bad_status"),
        "{}",
        run.stdout
    );

    let rows = rows_in(&table)?;
    assert_eq!(
        cells(&rows, &["sku", "cost", "state", "status", "price", "code"]),
        [
            "a 50 proven 200 12.5",
            "b 0 failed 404  bad_status",
            "c 50 proven 200 12.5",
            "d 0 proven 200 12.5",
            "e 0 failed 200  condition_unmet"
        ]
    );
    assert_eq!(rows[2]["final_url"], world.page("/hops/0"));
    assert_eq!(world.sandbox.site.requests().len(), 5, "four pages and one redirect");
    assert_eq!(world.verify(&world.sandbox.path(&rows[2]["proof"]), &pages[2]).await?["body"], Site::PRICE);
    assert_eq!(rows[1]["proof"], "");

    let survey = world.audit().await?;
    assert_eq!(json!([survey["state"], survey["cost"]["worker"]]), json!(["finished", 100]));
    assert!(run.stderr.contains(&format!("costs {} sats at most", survey["most_cost"])), "{}", run.stderr);
    let bounties = world.home.json(&["bounty", "list"]).await?["bounties"].take();
    assert_eq!(bounties.as_array().unwrap().len(), 1);
    let batch = world.home.json(&["bounty", "show", &text(&bounties[0]["query_id"])]).await?;
    assert_eq!(json!([batch["url"], batch["reason"]]), json!([null, "2 of 4 pages were proven, for 100 sats"]));

    // The rows outlive their bounty, and so do the proofs that were saved.
    let id = text(&survey["survey_id"]);
    world.collect_fees().await?;
    world.home.until(&["bounty", "forget", &text(&bounties[0]["query_id"])], |status, _| status == 0).await?;
    world.home.json(&["survey", "export", &id[..6], "--csv", &table]).await?;
    assert_eq!(rows_in(&table)?, rows);
    std::fs::remove_dir_all(world.file("prices.proofs"))?;
    let copy = Home::empty(&world.sandbox, "copy");
    world.home.json(&["backup", copy.path.to_str().unwrap()]).await?;
    let exported = rows_of(&copy.run(&["survey", "export", &id]).await?.stdout)?;
    assert_eq!(cells(&exported, &["price", "proof"]), ["12.5", "", "12.5", "12.5", ""]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_list_from_stdin_gives_a_line_of_json_for_each_row() -> Result<()> {
    let world = Surveying::start(1000).await?;
    let pages = world.prices(201);
    let run = world.home.run_with_input(&["survey", "-", "--bid", "2", "--json"], pages.join("\n").as_bytes()).await?;
    let rows: Vec<Value> = run.stdout.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    assert_eq!(rows.iter().map(|row| text(&row["url"])).collect::<Vec<_>>(), pages, "{}", run.stderr);
    assert!(rows.iter().all(|row| row["state"] == "proven" && row["cost"] == 2));
    world.verify(text(&rows[200]["proof"]).as_ref(), &pages[200]).await?;

    assert_eq!(world.audit().await?["cost"]["worker"], 402);
    let bounties = world.home.json(&["bounty", "list"]).await?["bounties"].take();
    assert!(bounties.as_array().unwrap().iter().all(|batch| batch["bid"].as_u64() >= Some(5)), "{bounties}");
    Ok(())
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn each_place_has_its_row_and_a_place_with_no_worker_is_asked_once() -> Result<()> {
    use earnest_sandbox::places::{IN_GERMANY, IN_JAPAN};

    let mut world = Surveying::without_workers(2000).await?;
    for address in [IN_GERMANY, IN_JAPAN] {
        world.add_worker(&["--bind", &address.to_string()]).await?;
    }
    let table = world.file("prices.csv");
    let list = world.list(&[world.page("/local-price?a"), world.page("/local-price?b")])?;
    let flags = ["--bid", "3", "--from", "jp,DE", "--pick", r"price=regex:[\d.]+", "--csv", &table];
    assert_eq!(world.home.run(&[&["survey", &list], &flags[..]].concat()).await?.status, 0);
    assert_eq!(cells(&rows_in(&table)?, &["from", "country", "price"]), ["JP JP 1980", "DE DE 12.50"].repeat(2));

    let list = world.list(&world.prices(1000))?;
    let nobody = world.home.run(&["survey", &list, "--bid", "1", "--from", "BR", "--deadline", "3s"]).await?;
    assert!(nobody.status == 1 && nobody.stdout.contains("1000 with no_quote"), "{}", nobody.stdout);
    assert!(nobody.stdout.contains("no Worker in BR"), "{}", nobody.stdout);
    assert_eq!(world.home.json(&["bounty", "list"]).await?["bounties"].as_array().unwrap().len(), 3);
    assert_eq!(world.audit().await?["cost"]["total"], 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_that_one_worker_fails_go_to_another_and_keep_their_code_if_there_is_none() -> Result<()> {
    let mut world = Surveying::without_workers(1000).await?;
    let first = world.add_worker(&["--deny-domain", "one.localhost"]).await?;
    let by_way_of = |host| world.sandbox.site.redirect(302, world.sandbox.site.page_at(host, "/price").as_str()).into();
    let list = world.list(&[world.prices(2), vec![by_way_of("one"), by_way_of("two")]].concat())?;
    let table = world.file("prices.csv");
    let survey = ["survey", &list, "--bid", "2", "--csv", &table];
    let outcomes = || anyhow::Ok(cells(&rows_in(&table)?, &["cost", "state", "code"]));

    world.home.run(&survey).await?;
    assert_eq!(outcomes()?, ["2 proven", "2 proven", "0 failed domain_not_allowed", "2 proven"]);

    // Whichever of the two is hired first fails one page, which alone is under the other's lowest price.
    let second = world.add_worker(&["--deny-domain", "two.localhost"]).await?;
    let again = world.home.run(&survey).await?;
    assert!(again.stderr.contains("replaces the table of survey"), "{}", again.stderr);
    assert_eq!(outcomes()?, ["2 proven"; 4]);
    for worker in [first, second] {
        worker.until(&["work", "log"], |_, log| log["total"]["jobs"] != 0).await?;
    }
    let one_try = world.home.run(&[&survey[..], &["--tries", "1"]].concat()).await?;
    assert!(one_try.stdout.contains("3 of 4 rows proven, 1 failed"), "{}", one_try.stdout);
    world.audit().await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn under_a_quorum_each_page_is_a_bounty_of_its_own() -> Result<()> {
    let mut world = Surveying::without_workers(1000).await?;
    world.add_oracle().await?;
    world.add_worker(&[]).await?;
    let list = world.list(&[world.prices(2), vec![world.page("/shop"), world.page("/status/404")]].concat())?;
    let table = world.file("prices.csv");
    let run = world.home.run(&["survey", &list, "--bid", "10", "--quorum", "2", "--csv", &table]).await?;
    assert!(run.stderr.contains("cannot share a bounty"), "{}", run.stderr);
    let rows = rows_in(&table)?;
    assert_eq!(
        cells(&rows, &["cost", "state", "code"]),
        ["10 proven", "10 proven", "10 failed no_agreement", "0 failed bad_status"]
    );
    assert!(world.sandbox.path(&rows[1]["proof"]).exists());
    assert_eq!(world.audit().await?["cost"]["worker"], 30);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_goes_only_to_one_site_and_is_not_stored() -> Result<()> {
    let mut world = Surveying::without_workers(1000).await?;
    world.add_worker(&["--allow-logins"]).await?;
    let login = format!("Authorization: {}", Site::AUTHORIZATION);
    let accounts = vec![world.page("/account/1"), world.page("/account/2")];
    let run = async |pages: &[String]| {
        let survey = ["survey", &world.list(pages)?, "--bid", "10", "--notary-headers", "-"];
        world.home.run_with_input(&survey, login.as_bytes()).await
    };
    let stray = run(&[accounts.clone(), vec![world.sandbox.site.page_at("other", "/headers").into()]].concat()).await?;
    assert!(stray.status == 2 && stray.stderr.contains("line 3"), "{}", stray.stderr);

    assert!(run(&accounts).await?.stdout.contains("2 of 2 rows proven"));
    for file in std::fs::read_dir(&world.home.path)? {
        let bytes = std::fs::read(file?.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(Site::AUTHORIZATION));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mistake_is_named_before_anything_is_stored_or_spent() -> Result<()> {
    let world = Surveying::without_workers(100).await?;
    let list = world.list(&world.prices(3))?;
    let [bad, notes, nowhere, folder] = ["bad.txt", "notes.csv", "no/such.csv", ""].map(|name| world.file(name));
    std::fs::write(&bad, format!("{}\nftp://shop.test/", world.page("/price")))?;
    std::fs::write(&notes, "mine")?;
    for (arguments, status, cause) in [
        (vec![&bad[..]], 2, "line 2"),
        (vec![&list, "--csv", &list], 2, "would replace the list"),
        (vec![&list, "--csv", &notes], 1, "is no survey's table"),
        (vec![&list, "--csv", &nowhere], 1, "no/such.csv"),
        (vec![&list, "--csv", &folder], 2, "is not one"),
        (vec![&list, "--every", "1h"], 2, "--budget"),
        (vec![&list, "--every", "0", "--budget", "9"], 2, "between 1 second"),
        (vec![&list, "--tries", "0"], 2, "between 1 and 10"),
        (vec![&list, "--from", "Atlantis"], 2, "is not a place"),
        (vec!["-", "--notary-headers", "-"], 2, "cannot both"),
        (vec!["https://shop.test/"], 2, "earnest ask"),
    ] {
        let refused = world.home.run(&[&["survey"], &arguments[..], &["--bid", "2"]].concat()).await?;
        assert!(refused.status == status && refused.stderr.contains(cause), "{arguments:?}: {}", refused.stderr);
    }
    assert_eq!(std::fs::read_to_string(&notes)?, "mine");

    let tried = world.home.json(&["survey", &list, "--dry-run", "--pick", "price=json:price"]).await?;
    assert_eq!(json!([tried["list_rows"], tried["values"]]), json!([3, { "price": "12.5" }]));
    assert_eq!(world.audit().await?, Value::Null);
    assert_eq!(world.home.run(&["survey", "--json", "list"]).await?.stdout.trim(), r#"{"surveys":[]}"#);
    assert_eq!(world.home.run(&["survey", "--bid", "2", "list"]).await?.status, 2);
    Ok(())
}
