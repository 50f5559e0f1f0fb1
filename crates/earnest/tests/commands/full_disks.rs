//! Output that cannot be written, and files that a command cannot use.

use std::process::Stdio;

use anyhow::Result;
use earnest_sandbox::{Sandbox, Site};

use crate::home::*;
use crate::market::Market;

/// Runs a command whose stdout is a full disk. It has to fail, and this gives the first command that it then advises.
async fn advice_after(home: &Home, arguments: &[&str]) -> Result<Vec<String>> {
    let full = std::fs::File::options().write(true).open("/dev/full")?;
    let process = home.command(arguments).stdout(full).stderr(Stdio::piped()).spawn()?;
    let output = eventually(process.wait_with_output()).await??;
    let told = String::from_utf8(output.stderr)?;
    assert_eq!(output.status.code(), Some(1), "{told}");
    let error = told.lines().find(|line| line.contains("could not be written")).unwrap();
    Ok(error.split('`').nth(1).unwrap().split(' ').skip(1).map(Into::into).collect())
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_token_or_an_answer_that_cannot_be_written_fails_the_command_and_can_be_had_again() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let (home, url) = (&market.homes[0], market.page("/price"));
    let follow = async |advice: Vec<String>| home.json(&advice.iter().map(String::as_str).collect::<Vec<_>>()).await;
    for form in [&[][..], &["--json"]] {
        let shown = follow(advice_after(home, &[&["wallet", "send", "100"], form].concat()).await?).await?;
        assert_eq!(market.issuer.spend(&text(&shown["token"])).await?, 100);
        assert_eq!(follow(advice_after(home, &market.ask(&url, form)).await?).await?["body"], Site::PRICE);
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_trust_list_is_reported_and_stops_neither_balance_nor_recover() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.wallet("home", 64).await?;
    std::fs::write(sandbox.trust_list_file(), "no certificate")?;
    let home = Home::empty(&sandbox, "home");
    for command in [&["wallet", "balance"][..], &["recover"]] {
        let (_, answer) = home.try_json(command).await?;
        assert!(text(&answer["problems"][0]).contains("trust list"), "{answer}");
    }
    assert_eq!(home.balance().await?, [64, 0, 0]);
    Ok(())
}

#[tokio::test]
async fn a_home_that_has_lost_a_database_is_refused_untouched() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    for name in ["wallet.db", "bounties.db"] {
        let home = Home::new(&sandbox, name, &sandbox.mint_url.to_string()).await?;
        home.json(&["recover"]).await?;
        let file = home.path.join(name);
        for is_missing in [false, true] {
            if is_missing {
                std::fs::remove_file(&file)?
            } else {
                std::fs::write(&file, "")?
            }
            let copy = sandbox.path("copy").display().to_string();
            for command in [&["recover"][..], &["wallet", "balance"], &["init"], &["backup", &copy]] {
                assert_eq!(home.try_json(command).await?.0, 1, "{name}: {command:?}");
            }
            assert!(text(&home.try_json(&["recover"]).await?.1["error"]["message"]).contains(name));
            assert_eq!(std::fs::read(&file).ok(), (!is_missing).then(Vec::new));
        }
    }
    Ok(())
}
