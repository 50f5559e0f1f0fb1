//! The limits on tokens and on a mint's answers.

use anyhow::Result;
use cashu::secret::Secret;
use earnest_sandbox::{Fault, Payment, invoice, waited_out};
use earnest_wallet::{CurrencyUnit::Sat, State, Token, parse_invoice};

use crate::bench::*;

#[tokio::test]
async fn a_token_is_worth_2_to_the_53_at_most_and_has_secrets_of_1024_bytes() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let mut proofs = bench.issuer.proofs(&[1, 1]).await?;
    let is_read = |amounts: [u64; 2]| {
        proofs.iter_mut().zip(amounts).for_each(|(proof, amount)| proof.amount = amount.into());
        bench.issuer.token(&proofs).parse::<Token>().is_ok()
    };
    assert_eq!([[1 << 52, 1 << 52], [1 << 53, 1], [u64::MAX, 2]].map(is_read), [true, false, false]);

    let with_secret = async |bytes| {
        let proofs = bench.issuer.proofs_with(&[8], || Secret::new("a".repeat(bytes))).await?;
        bench.receive(&bench.issuer.token(&proofs)).await
    };
    assert!(with_secret(1025).await.unwrap_err().to_string().contains("longer than any mint takes"));
    assert_eq!((with_secret(1024).await?.state, bench.spend_all().await?), (State::Finalized, 7));
    Ok(())
}

#[tokio::test]
async fn a_mint_gets_4_mib_and_ten_seconds_to_answer_and_ninety_to_pay() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    for (bytes, is_read) in [((4 << 20) - 10_000, true), (4 << 20, false)] {
        bench.proxy.fail_once("/info", Fault::Rewrite(Box::new(move |info| info["motd"] = "a".repeat(bytes).into())));
        assert_eq!(bench.wallet.trust(&bench.url).await.is_ok(), is_read);
    }
    bench.proxy.fail_once("/info", Fault::StallRequest);
    let (trusted, seconds) = waited_out(bench.wallet.trust(&bench.url), bench.proxy.stalled()).await;
    assert!(trusted.is_err() && seconds == 10, "{seconds}");

    bench.fund(256).await?;
    let invoice = parse_invoice(&invoice(100, Payment::Succeeds))?;
    bench.proxy.fail_once("/melt/bolt11", Fault::StallRequest);
    // What it then asks the mint gets no answer either, as the clock runs on.
    let (_, seconds) = waited_out(bench.wallet.pay(&bench.url, &Sat, &invoice, None), bench.proxy.stalled()).await;
    assert!((90..=110).contains(&seconds), "{seconds}");
    let paid = bench.wallet.recover().await?.remove(0);
    assert_eq!((paid.state, bench.spend_all().await?), (State::Finalized, 156 - paid.fee.to_u64()));
    Ok(())
}
