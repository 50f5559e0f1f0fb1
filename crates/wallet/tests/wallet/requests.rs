//! Payments that arrive for our requests, and other people's requests as text.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use cashu::{PaymentRequest, Proof};
use earnest_sandbox::{FaultProxy, Issuer, Mint, MintConfig};
use earnest_wallet::{
    DeferredReason, Error, Inbox, MintUrl, OwnRequest, Payment, RequestState, State, find_payment_request,
};
use serde_json::json;

use crate::bench::*;

/// The example of NUT-18.
const EXAMPLE: &str = "creqApWF0gaNhdGVub3N0cmFheKlucHJvZmlsZTFxeTI4d3VtbjhnaGo3dW45ZDNzaGp0bnl2OWtoMnVld2Q5aHN6OW1od2RlbjV0ZTB3\
    ZmprY2N0ZTljdXJ4dmVuOWVlaHFjdHJ2NWhzenJ0aHdkZW41dGUwZGVoaHh0bnZkYWtxcWd5ZGFxeTdjdXJrNDM5eWtwdGt5c3Y3dWRoZGh1NjhzdWNtMjk1\
    YWtxZWZkZWhrZjBkNDk1Y3d1bmw1YWeBgmFuYjE3YWloYjdhOTAxNzZhYQphdWNzYXRhbYF4Imh0dHBzOi8vbm9mZWVzLnRlc3RudXQuY2FzaHUuc3BhY2U=";

fn request(bench: &Bench, sats: u64) -> OwnRequest {
    let inbox = Inbox::Http { url: "https://shop.test/pay".into() };
    bench.wallet.add_request(sats, None, vec![bench.url.clone()], inbox).unwrap()
}

fn payment(id: &str, mint: &MintUrl, proofs: &[Proof]) -> Payment {
    Payment::read(json!({ "id": id, "mint": mint, "unit": "sat", "proofs": proofs }).to_string().as_bytes()).unwrap()
}

#[tokio::test]
async fn what_does_not_pay_a_request_is_kept_as_ordinary_money() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let (open, cancelled) = (request(&bench, 64), request(&bench, 7));
    bench.wallet.cancel_request(&cancelled.id)?;
    let keep = async |id: &str, amounts: &[u64]| {
        let proofs = bench.issuer.proofs(amounts).await?;
        let kept = bench.wallet.keep_payment(payment(id, &bench.url, &proofs)).await?.unwrap();
        assert!(bench.wallet.keep_payment(payment(id, &bench.url, &proofs)).await?.is_none());
        anyhow::Ok(kept)
    };
    // Short by the fee, late, and for a request that a restored wallet no longer knows.
    for (id, amount) in [(open.id.as_str(), 64), (&cancelled.id, 8), ("unknown", 128)] {
        assert_eq!(keep(id, &[amount]).await?.state, State::Finalized);
    }
    let other = Mint::start(MintConfig::default()).await?;
    let foreign = Issuer::new(&other.url, &other.url)?.proofs(&[128]).await?;
    let waiting = bench.wallet.keep_payment(payment(&open.id, &other.url, &foreign)).await?.unwrap();
    assert_eq!(waiting.deferred_reason, Some(DeferredReason::UntrustedMint));
    bench.wallet.trust(&other.url).await?;
    assert_eq!(bench.wallet.settle_queue(&other.url).await?[0].state, State::Finalized);
    assert_eq!(bench.wallet.paid_request_count()?, 0);

    // With this dust in its swap, the payment would bear a fee of 2.
    bench.receive_all(&bench.issuer.tokens(&[1; 9]).await?).await?;
    let paying = keep(&open.id, &[64, 1]).await?;
    keep(&open.id, &[128]).await?;
    assert_eq!(bench.wallet.request(&open.id)?.paid_by, Some(paying.id));
    assert_eq!(bench.wallet.request(&cancelled.id)?.state, RequestState::Cancelled);
    assert_eq!(bench.spend_all().await?, 63 + 7 + 127 + 64 + 127 + 9);
    Ok(())
}

#[tokio::test]
async fn a_payment_whose_mint_is_down_pays_its_request_once_it_is_swapped() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let open = request(&bench, 63);
    let proofs = bench.issuer.proofs(&[64]).await?;
    bench.proxy.set_down(true).await?;
    bench.wallet.keep_payment(payment(&open.id, &bench.url, &proofs)).await?;
    assert_eq!(bench.wallet.request(&open.id)?.state, RequestState::Open);
    bench.proxy.set_down(false).await?;
    bench.reopen().recover().await?;
    assert_eq!((bench.wallet.request(&open.id)?.state, bench.spend_all().await?), (RequestState::Paid, 63));
    Ok(())
}

#[tokio::test]
async fn made_up_payments_are_stored_up_to_a_limit_and_keep_no_real_one_out() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let open = request(&bench, 63);
    let real = bench.issuer.proofs(&[64]).await?;
    let untrusted = FaultProxy::start(bench.proxy.url.as_str()).await?;
    let made_up = || [Proof { secret: cashu::secret::Secret::generate(), dleq: None, ..real[0].clone() }];
    for _ in 0..30 {
        for (id, mint) in [(open.id.as_str(), untrusted.url.as_str().parse()?), ("unknown", bench.url.clone())] {
            bench.wallet.keep_payment(payment(id, &mint, &made_up())).await.ok();
        }
    }
    assert!(bench.wallet.keep_payment(payment(&open.id, &bench.url, &made_up())).await.is_err());
    assert!(bench.wallet.accept_payment(&open.id, payment(&open.id, &bench.url, &made_up())).await.is_err());
    assert_eq!((bench.wallet.history(99)?.len(), untrusted.take_calls().len()), (20, 0));
    assert_eq!(bench.calls_to("/v1/checkstate"), 0);

    bench.wallet.keep_payment(payment(&open.id, &bench.url, &real)).await?;
    assert_eq!((bench.wallet.request(&open.id)?.state, bench.spend_all().await?), (RequestState::Paid, 63));
    Ok(())
}

#[tokio::test]
async fn a_payer_who_hears_the_answer_keeps_what_does_not_pay() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let open = request(&bench, 63);
    let proofs = bench.issuer.proofs(&[32, 64, 128]).await?;
    let offer = async |id: &str, at: usize| {
        bench.wallet.accept_payment(&open.id, payment(id, &bench.url, &proofs[at..=at])).await
    };
    assert!(matches!(offer(&open.id, 0).await, Err(Error::TooSmall { .. })));
    assert!(matches!(offer("another", 1).await, Err(Error::NoSuchPaymentRequest)));
    assert_eq!(offer(&open.id, 1).await?.id, offer(&open.id, 1).await?.id);
    assert!(matches!(offer(&open.id, 2).await, Err(Error::RequestClosed)));
    assert!(matches!(bench.wallet.cancel_request(&open.id), Err(Error::NotCancellable(_))));
    let refused = bench.issuer.token(&[proofs[0].clone(), proofs[2].clone()]);
    assert_eq!([bench.spend_all().await?, bench.issuer.spend(&refused).await?], [63, 160]);
    Ok(())
}

#[tokio::test]
async fn a_relay_is_read_until_a_month_after_its_last_request_was_closed() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let relay = "wss://relay.test/";
    let inbox = Inbox::Nostr { nprofile: "nprofile1".into(), relays: vec![relay.into()] };
    let request = bench.wallet.add_request(8, None, vec![bench.url.clone()], inbox)?;
    let is_read_after = |days: u64| {
        let time = SystemTime::now() + Duration::from_secs(days * 24 * 60 * 60);
        let wallet = bench.reopen().with_clock(Arc::new(move || time));
        wallet.retire_relay_if_idle(relay).unwrap();
        !wallet.request_relays().unwrap().is_empty()
    };
    assert!(is_read_after(400));
    bench.wallet.cancel_request(&request.id)?;
    assert_eq!([is_read_after(29), is_read_after(31)], [true, false]);
    Ok(())
}

#[test]
fn a_request_is_found_however_it_is_pasted() -> Result<()> {
    let example: PaymentRequest = EXAMPLE.parse()?;
    let in_bech32 = example.to_bech32_string()?;
    let quoted = |text: &str| {
        let lines = text.as_bytes().chunks(70).map(|line| format!("> {}\r\n", String::from_utf8_lossy(line)));
        format!("Please pay\r\n{}thanks", lines.collect::<String>())
    };
    for text in [
        format!("\u{feff}cashu:{EXAMPLE}\n"),
        format!("https://wallet.test/?r={}&x=1", EXAMPLE.replace('=', "%3D")),
        format!("<a href=\"web+cashu://{EXAMPLE}\">{EXAMPLE}</a>"),
        format!("{} and thanks", EXAMPLE.trim_end_matches('=')),
        quoted(EXAMPLE.trim_end_matches('=')),
    ] {
        assert_eq!(find_payment_request(&text).unwrap()?, example, "{text}");
    }
    for text in [format!("bitcoin:?creq={in_bech32}&label=tea"), quoted(&in_bech32.to_lowercase())] {
        assert_eq!(find_payment_request(&text).unwrap()?, in_bech32.parse()?, "{text}");
    }
    let another = PaymentRequest::builder().amount(5).build();
    let too_long = EXAMPLE.to_owned() + &" ".repeat(64 << 10);
    for text in [format!("{} and thanks", &EXAMPLE[..EXAMPLE.len() - 8]), format!("{EXAMPLE} {another}"), too_long] {
        assert!(matches!(find_payment_request(&text), Some(Err(Error::BadPaymentRequest(_)))), "{text}");
    }
    assert!(find_payment_request("lnbc1 is no creq").is_none());
    Ok(())
}
