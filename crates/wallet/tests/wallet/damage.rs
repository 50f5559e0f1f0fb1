//! A wallet whose file is damaged or gone.

use anyhow::Result;
use earnest_wallet::{Seed, State, Wallet};

use crate::bench::*;

#[tokio::test]
async fn an_unreadable_row_is_reported_and_holds_up_no_other() -> Result<()> {
    for damage in [
        "UPDATE operations SET details = '{' WHERE id = 1",
        "UPDATE operations SET kind = 'mystery' WHERE id = 1",
        "UPDATE incoming SET queued = '{' WHERE operation = 1",
    ] {
        let bench = Bench::new(Software::Cdk).await?;
        let queued = bench.queue(&bench.issuer.tokens(&[8, 16]).await?).await?;
        let file = rusqlite::Connection::open(bench.home().join("wallet.db"))?;
        assert_eq!(file.execute(damage, [])?, 1);

        let wallet = bench.reopen();
        wallet.recover().await?;
        assert_eq!(wallet.operation(queued[1].id)?.state, State::Finalized, "{damage}");
        assert_eq!((wallet.balances()?[0].spendable, wallet.unreadable_rows().len()), (15.into(), 1), "{damage}");
    }
    Ok(())
}

#[tokio::test]
async fn a_damaged_proof_is_passed_over_and_a_restore_makes_it_anew() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund_one_proof(8).await?;
    bench.fund_one_proof(64).await?;
    rusqlite::Connection::open(bench.home().join("wallet.db"))?
        .execute("UPDATE proofs SET proof = '{}' WHERE amount = 8", [])?;
    assert_eq!(bench.issuer.spend(bench.send(8).await?.token().unwrap()).await?, 8);
    let other_process = bench.reopen();
    assert_eq!((other_process.balances()?[0].spendable, other_process.unreadable_rows().len()), (55.into(), 1));

    bench.wallet.restore(&bench.url, drop).await?;
    crate::history::assert_adds_up(&bench.wallet, "");
    assert_eq!(bench.spend_all().await?, 55 + 8);
    Ok(())
}

#[tokio::test]
async fn an_open_swap_whose_operation_is_damaged_holds_up_no_other() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.proxy.fail_once("/swap", earnest_sandbox::Fault::StallReply);
    tokio::select! {
        _ = bench.receive_new(&[8]) => unreachable!(),
        () = bench.proxy.stalled() => {}
    }
    rusqlite::Connection::open(bench.home().join("wallet.db"))?.execute("UPDATE operations SET details = '{'", [])?;
    assert_eq!(bench.receive_new(&[16]).await?.state, State::Finalized);
    bench.wallet.recover().await?;
    assert_eq!(bench.wallet.unreadable_rows().len(), 1);
    Ok(())
}

#[test]
fn a_used_wallet_that_is_emptied_or_missing_is_refused_and_not_made_anew() -> Result<()> {
    let home = tempfile::tempdir()?;
    let file = home.path().join("wallet.db");
    Wallet::create(home.path(), &Seed::generate(), net())?;
    let is_refused = || {
        let refusals =
            [Wallet::open(home.path(), net()).err(), Wallet::create(home.path(), &Seed::generate(), net()).err()];
        refusals.iter().all(|refusal| refusal.as_ref().is_some_and(|error| error.to_string().contains("wallet.db")))
    };
    std::fs::write(&file, "")?;
    assert!(is_refused() && std::fs::read(&file)?.is_empty());
    std::fs::remove_file(&file)?;
    assert!(is_refused() && !file.exists());
    Ok(())
}
