//! The history adds up to the balance, and says what became of each send.

use anyhow::Result;
use earnest_sandbox::{Fault, Payment, invoice};
use earnest_wallet::{Kind, Operation, State, Token, Wallet, parse_invoice};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::bench::*;

#[track_caller]
pub fn assert_adds_up(wallet: &Wallet, context: &str) {
    let history = wallet.history(usize::MAX).unwrap();
    for held in wallet.balances().unwrap() {
        let rows = history.iter().filter(|row| row.mint == held.mint && row.unit == held.unit);
        let balance = (held.spendable + held.reserved + held.expired).to_u64() as i64;
        assert_eq!(rows.map(Operation::balance_change).sum::<i64>(), balance, "{context}: {history:#?}");
    }
}

/// Spends those proofs of a token whose amounts are chosen, as a payee might.
async fn claim(bench: &Bench, token: &str, is_chosen: impl Fn(u64) -> bool) -> Result<u64> {
    let keysets = bench.wallet.profile(&bench.url)?.unwrap().keysets;
    let mut proofs = token.parse::<cashu::Token>()?.proofs(&keysets)?;
    proofs.retain(|proof| is_chosen(proof.amount.to_u64()));
    bench.issuer.spend(&bench.issuer.token(&proofs)).await
}

#[tokio::test]
async fn the_history_adds_up_after_every_step_of_any_use() -> Result<()> {
    for seed in 0..4 {
        let bench = Bench::new(Software::Cdk).await?;
        let mut rng = StdRng::seed_from_u64(seed);
        let mut tokens: Vec<String> = Vec::new();
        bench.fund(1000).await?;
        for step in 0..45 {
            let fault = [Fault::None, Fault::LoseRequest, Fault::LoseReply].into_iter().nth(rng.gen_range(0..9));
            bench.proxy.fail_once(["/swap", "/melt/bolt11"][rng.gen_range(0..2)], fault.unwrap_or(Fault::None));
            let amount = [1, 3, 21, 100][rng.gen_range(0..4)];
            let token = tokens.choose(&mut rng).cloned();
            let open = bench.wallet.in_flight()?.choose(&mut rng).map(|operation| operation.id);
            // Any step may fail, and the sums have to hold all the same.
            match (rng.gen_range(0..12), token, open) {
                (0, ..) => bench.fund(amount).await?,
                (1, ..) => drop(bench.receive_new(&[1, 8][..rng.gen_range(1..=2)]).await?),
                (2, Some(token), _) => drop(claim(&bench, &token, |proof| proof >= amount).await),
                (3, Some(token), _) => drop(bench.receive(&token).await),
                (4 | 5, _, Some(id)) => drop(bench.wallet.cancel(id).await),
                (6, ..) => drop(bench.wallet.recover().await?),
                (7, ..) => {
                    let outcome = [Payment::Succeeds, Payment::Fails][rng.gen_range(0..2)];
                    let invoice = parse_invoice(&invoice(amount, outcome))?;
                    drop(bench.wallet.pay(&bench.url, &bench.issuer.unit, &invoice, None).await);
                }
                (8, ..) if step % 3 == 0 => {
                    // Another wallet with the same words spends, and this one finds its token's proofs by a restore.
                    let twin = bench.restored(&format!("twin {step}")).await?;
                    let sent = twin.send(&earnest_wallet::SendRequest::sats(&bench.url, amount + 200)).await;
                    tokens.extend(sent.ok().and_then(|sent| sent.token().map(str::to_owned)));
                    bench.wallet.restore(&bench.url, drop).await?;
                }
                _ => tokens.extend(bench.send(amount).await.ok().and_then(|sent| sent.token().map(str::to_owned))),
            }
            assert_adds_up(&bench.wallet, &format!("seed {seed}, step {step}"));
        }
        bench.proxy.clear_rule();
        bench.wallet.recover().await?;
        bench.wallet.restore(&bench.url, drop).await?;
        let sum: i64 = bench.wallet.history(usize::MAX)?.iter().map(Operation::balance_change).sum();
        assert_eq!(bench.spend_all().await? as i64, sum, "seed {seed}");
    }
    Ok(())
}

#[tokio::test]
async fn a_send_that_is_taken_back_says_how_much_its_payee_had_claimed() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(1000).await?;
    let whole = bench.wallet.cancel(bench.send(100).await?.id).await?;
    assert_eq!((whole[0].state, whole[0].balance_change(), whole[1].balance_change()), (State::Cancelled, -100, 99));

    let sent = bench.send(100).await?;
    assert_eq!(claim(&bench, sent.token().unwrap(), |proof| proof == 64).await?, 64);
    let part = bench.wallet.cancel(sent.id).await?;
    assert_eq!((part[0].state, part[0].explanation().unwrap()), (State::Finalized, "64 claimed, 36 taken back".into()));
    assert_adds_up(&bench.wallet, "");
    assert_eq!(bench.spend_all().await?, 1000 - 1 - 64 - 1 - sent.fee.to_u64());
    Ok(())
}

#[tokio::test]
async fn a_send_stays_in_sight_for_as_long_as_its_payee_can_claim_it() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(1000).await?;
    let kept = bench.send(16).await?;
    let claimed = bench.send(8).await?;
    bench.proxy.set_down(true).await?;
    let waiting = bench.wallet.cancel(kept.id).await?;
    let too_late = bench.wallet.cancel(claimed.id).await?;
    assert_eq!([waiting[0].state, waiting[1].state], [State::Pending, State::Deferred]);
    assert!(waiting[0].explanation().unwrap().contains("can still claim"));

    bench.wallet.cancel(waiting[1].id).await?;
    assert_eq!(bench.now(&kept), kept);
    bench.issuer.spend(claimed.token().unwrap()).await?;
    bench.proxy.set_down(false).await?;
    bench.wallet.recover().await?;
    assert_eq!([bench.now(&claimed).state, bench.now(&too_late[1]).state], [State::Finalized, State::Failed]);

    assert_eq!(bench.spend_all().await?, 1000 - 24);
    let unclaimed: Vec<_> = bench.wallet.untrust(&bench.url)?.iter().map(|send| send.id).collect();
    assert!(unclaimed.contains(&kept.id));
    bench.wallet.trust(&bench.url).await?;
    assert_eq!(bench.wallet.cancel(kept.id).await?[0].state, State::Cancelled);
    assert_eq!(bench.spend_all().await?, 15);
    Ok(())
}

#[tokio::test]
async fn a_take_back_whose_reply_is_lost_is_not_taken_for_a_claim() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(1000).await?;
    let sent = bench.send(16).await?;
    bench.proxy.set_rule(|call| match call.path.as_str() {
        "/v1/swap" => Fault::LoseReply,
        "/v1/restore" => Fault::Answer(500, String::new()),
        _ => Fault::None,
    });
    bench.wallet.cancel(sent.id).await?;
    bench.wallet.recover().await?;
    assert_eq!(bench.now(&sent).state, State::Pending);
    bench.proxy.clear_rule();
    bench.wallet.recover().await?;
    assert_eq!((bench.now(&sent).state, bench.spend_all().await?), (State::Cancelled, 999));
    Ok(())
}

#[tokio::test]
async fn a_token_that_was_partly_spent_says_how_much() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let token = bench.issuer.token(&bench.issuer.proofs(&[64, 32, 4]).await?);
    claim(&bench, &token, |proof| proof == 64).await?;
    let received = bench.receive(&token).await?;
    assert_eq!(received.explanation().unwrap(), "64 of the token's 100 were already spent");
    assert_eq!((received.amount.to_u64(), bench.spend_all().await?), (36, 35));
    Ok(())
}

#[tokio::test]
async fn what_another_wallet_with_the_same_words_has_spent_is_written_off() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(1000).await?;
    bench.spend_all_of(&bench.restored("twin").await?).await?;
    bench.wallet.restore(&bench.url, drop).await?;
    let last = &bench.wallet.history(1)?[0];
    assert_eq!((last.kind, last.balance_change(), bench.balance()), (Kind::WriteOff, -1000, [0; 3]));
    Ok(())
}

#[tokio::test]
async fn most_sends_need_no_swap() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(16_384).await?;
    assert_eq!((bench.send(1).await?.fee.to_u64(), bench.swaps()), (0, 0));
    let mut rng = StdRng::seed_from_u64(1);
    let mut fees = 0;
    for _ in 0..100 {
        let bits = rng.gen_range(1..=9);
        let sent = bench.send(rng.gen_range(1..1 << bits)).await?;
        assert!(sent.token().unwrap().parse::<Token>()?.proof_count() <= 10, "its payee would pay a second sat");
        fees += sent.fee.to_u64();
    }
    let swaps = bench.swaps() as u64;
    println!("{swaps} swaps for 100 sends");
    assert!(swaps <= 30 && fees == swaps, "{swaps} swaps, {fees} sats");
    Ok(())
}

#[tokio::test]
async fn small_change_does_not_make_a_small_balance_dearer_to_spend() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    for sats in [7, 106, 255, 399] {
        bench.fund(sats).await?;
        let all = bench.send(sats).await?;
        assert!(all.token().unwrap().parse::<Token>()?.proof_count() <= 10, "{sats}");
    }
    Ok(())
}

#[tokio::test]
async fn a_long_history_is_read_whole_and_in_order() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(8).await?;
    rusqlite::Connection::open(bench.home().join(Wallet::FILE))?.execute_batch(
        "WITH RECURSIVE copies (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < 2001)
            INSERT INTO operations (kind, state, mint, unit, amount, fee, details, created_at)
            SELECT kind, state, mint, unit, n, fee, details, created_at FROM copies JOIN operations ON id = 1",
    )?;
    let mut newest_first: Vec<_> = bench.wallet.whole_history()?.collect::<Result<_, _>>()?;
    newest_first.reverse();
    assert!(newest_first.len() == 2001 && newest_first == bench.wallet.history(usize::MAX)?);
    assert_eq!(bench.wallet.operation_before_the_latest(3)?, Some(newest_first[3].id));
    assert_eq!(bench.wallet.operation_before_the_latest(2001)?, None);
    Ok(())
}
