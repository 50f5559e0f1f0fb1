//! Paying other people's payment requests.

use anyhow::Result;
use cashu::nut10::Kind as LockKind;
use cashu::{
    CurrencyUnit, Nut10SecretRequest, PaymentRequest, PaymentRequestPayload, SupportedMethod, Transport, TransportType,
};
use earnest_net::relay::{Relays, Transport as _};
use earnest_sandbox::{Fault, FaultProxy, Mint, MintConfig, RelayFault, Running, Sandbox, serving};
use nostr::{EventBuilder, Keys, Kind, Tag, ToBech32};
use serde_json::{Value, json};

use crate::home::*;
use crate::requests::payer_and_shop;
use crate::server::Api;

/// A payee that answers yes to every POST, and swaps nothing.
struct Payee {
    proxy: FaultProxy,
    _server: Running,
}

impl Payee {
    async fn start() -> Result<Self> {
        let (url, _server) = serving(axum::Router::new().fallback(async || "{}")).await?;
        Ok(Self { proxy: FaultProxy::start(url.as_str()).await?, _server })
    }

    fn request(&self, sats: u64) -> PaymentRequest {
        PaymentRequest {
            transports: vec![transport(TransportType::HttpPost, self.proxy.url.as_str())],
            ..request(sats)
        }
    }

    fn take_payloads(&self) -> Vec<Value> {
        self.proxy.take_calls().iter().map(|call| call.json()).collect()
    }
}

fn request(sats: u64) -> PaymentRequest {
    let id = rand::random::<u32>().to_string();
    PaymentRequest::builder().payment_id(id).amount(sats).unit(CurrencyUnit::Sat).single_use(true).build()
}

fn transport(kind: TransportType, target: &str) -> Transport {
    Transport { _type: kind, target: target.into(), tags: Vec::new() }
}

async fn spend(sandbox: &Sandbox, payload: &Value) -> Result<u64> {
    let payload: PaymentRequestPayload = serde_json::from_value(payload.clone())?;
    sandbox.issuer()?.spend(&sandbox.issuer()?.token(&payload.proofs)).await
}

async fn error_of(home: &Home, request: &PaymentRequest, flags: &[&str]) -> Result<Value> {
    Ok(home.try_json(&[&["wallet", "pay", &request.to_string()], flags].concat()).await?.1["error"].clone())
}

#[tokio::test]
async fn a_payment_that_is_killed_at_any_step_is_made_once() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let ((payer, _), payee) = (payer_and_shop(&sandbox).await?, Payee::start().await?);
    for (proxy, path) in [(&sandbox.mint_proxy, "/swap"), (&payee.proxy, "/")] {
        for fault in [Fault::StallRequest, Fault::StallReply] {
            let before = payer.balance().await?[0];
            let request = PaymentRequest { description: Some("tea".into()), ..payee.request(100) };
            proxy.fail_once(path, fault);
            let mut killed = payer.start(&["wallet", "pay", &request.to_string()])?;
            proxy.stalled().await;
            killed.process.kill().await?;
            // The other way to write it is the same request.
            let sent = payer.json(&["wallet", "pay", &request.to_bech32_string()?]).await?;
            assert_eq!(sent["description"], "tea");
            assert_eq!(error_of(&payer, &request, &[]).await?["code"], "already_paid");

            let payloads = payee.take_payloads();
            assert!(payloads.iter().all(|payload| *payload == payloads[0]));
            assert_eq!(spend(&sandbox, &payloads[0]).await?, 101);
            assert_eq!(payer.balance().await?, [before - 101 - sent["fee"].as_u64().unwrap(), 0, 0]);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_call_that_is_held_to_its_preview_sends_the_same_token_again_and_never_a_new_one() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let ((payer, _), payee) = (payer_and_shop(&sandbox).await?, Payee::start().await?);
    let reusable = PaymentRequest { single_use: None, ..payee.request(50) };
    payee.proxy.set_rule(|_| Fault::Answer(500, "{}".into()));
    let undelivered = error_of(&payer, &reusable, &[]).await?["operation"].take();
    payee.proxy.set_rule(|_| Fault::None);

    let api = Api::start(&payer, &["--no-probe"]).await?;
    let (_, preview) = api.spend("/wallet/pay/preview", "", &json!({ "invoice": reusable.to_string() })).await?;
    assert_eq!(preview["resend"], undelivered);
    let again = json!({ "invoice": reusable.to_string(), "resend": undelivered });
    assert_eq!(api.spend("/wallet/pay", "first", &again).await?.1["id"], undelivered);
    let payloads = payee.take_payloads();
    assert!(payloads.len() == 2 && payloads[0] == payloads[1]);

    payer.json(&["wallet", "cancel", &text(&undelivered)]).await?;
    assert_eq!(api.spend("/wallet/pay", "second", &again).await?.1["error"]["code"], "bad_payment_request");
    assert!(payee.take_payloads().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_failed_delivery_can_be_sent_again_or_taken_back() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let ((payer, shop), payee) = (payer_and_shop(&sandbox).await?, Payee::start().await?);
    let by_nostr: PaymentRequest =
        text(&shop.json(&["wallet", "request", "100", "--no-wait"]).await?["text"]).parse()?;
    sandbox.relays.iter().for_each(|relay| relay.set_rule(|_| RelayFault::Refuse));
    let failed = error_of(&payer, &by_nostr, &[]).await?;
    assert_eq!(failed["code"], "not_delivered");
    sandbox.relays[1].set_rule(|_| RelayFault::None);
    assert_eq!(payer.json(&["wallet", "pay", &by_nostr.to_string()]).await?["id"], failed["operation"]);
    shop.json(&["recover"]).await?;
    assert_eq!(sandbox.issuer()?.spend(&shop.send_all().await?).await?, 100);

    let by_http = payee.request(50);
    payee.proxy.set_rule(|_| Fault::Answer(400, "{}".into()));
    let refused = error_of(&payer, &by_http, &[]).await?;
    payer.json(&["wallet", "cancel", &text(&refused["operation"])]).await?;
    assert!(spend(&sandbox, &payee.take_payloads()[0]).await.is_err());

    // A payee that has claimed the token is paid, whatever it answers.
    let anew = error_of(&payer, &by_http, &[]).await?;
    assert_ne!(anew["operation"], refused["operation"]);
    assert_eq!(spend(&sandbox, &payee.take_payloads()[0]).await?, 51);
    assert_eq!(payer.json(&["wallet", "pay", &by_http.to_string()]).await?["state"], "finalized");
    Ok(())
}

#[tokio::test]
async fn a_request_that_cannot_be_paid_spends_nothing() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let ((payer, _), payee) = (payer_and_shop(&sandbox).await?, Payee::start().await?);
    let with = |kind, target: &str| PaymentRequest { transports: vec![transport(kind, target)], ..request(9) };
    let no_key = Nut10SecretRequest::new(LockKind::P2PK, "not a key", None::<Vec<Vec<String>>>);
    let elsewhere = vec![payee.proxy.url.as_str().parse()?];
    let dear = vec![SupportedMethod::with_fee("bolt11", 500)];
    for (request, flags, code) in [
        (payee.request(1000), &[][..], "insufficient_funds"),
        (payee.request(9), &["--max-fee", "1"], "fee_too_high"),
        (payee.request(9), &["--amount", "8"], "usage"),
        (PaymentRequest { supported_methods: dear, ..payee.request(9) }, &[], "fee_too_high"),
        (PaymentRequest { amount: None, ..payee.request(9) }, &[], "amount_needed"),
        (PaymentRequest { unit: Some(CurrencyUnit::Usd), ..payee.request(9) }, &[], "usage"),
        (PaymentRequest { mints: elsewhere, ..payee.request(9) }, &[], "no_common_mint"),
        (PaymentRequest { nut10: Some(no_key), ..payee.request(9) }, &[], "bad_lock"),
        (with(TransportType::Nostr, &Keys::generate().public_key().to_bech32()?), &[], "bad_payment_request"),
        // On the public network, a stranger's address must not lead into this machine.
        (payee.request(9), &["--network", "public"], "bad_payment_request"),
    ] {
        assert_eq!(error_of(&payer, &request, flags).await?["code"], code, "{request:?}");
    }
    assert!(payee.take_payloads().is_empty());
    assert_eq!(sandbox.issuer()?.spend(&payer.send_all().await?).await?, 1000);
    Ok(())
}

#[tokio::test]
async fn a_locked_request_with_no_transport_gives_a_token_of_the_mint_that_it_takes() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (payer, shop) = payer_and_shop(&sandbox).await?;
    let poorer = Mint::start(MintConfig::default()).await?;
    let mint = poorer.url.to_string();
    payer.json(&["wallet", "trust", &mint]).await?;
    payer.json(&["wallet", "topup", "200", "--mint", &mint]).await?;
    shop.json(&["wallet", "trust", &mint]).await?;

    let key = format!("02{}", text(&shop.json(&["id"]).await?["pubkey"]));
    let lock = Nut10SecretRequest::new(LockKind::P2PK, key, Some(vec![vec!["order".to_owned(), "7".to_owned()]]));
    let request = PaymentRequest { mints: vec![poorer.url.clone()], nut10: Some(lock), amount: None, ..request(1) };
    let token = text(&payer.json(&["wallet", "pay", &request.to_string(), "--amount", "100"]).await?["token"]);
    assert!(token.parse::<cashu::Token>()?.token_secrets().iter().all(|secret| secret.to_string().contains("order")));
    assert_eq!(payer.try_json(&["wallet", "receive", &token]).await?.1["error"]["code"], "missing_key");
    shop.json(&["wallet", "receive", &token, "--require", "100"]).await?;
    assert_eq!(earnest_sandbox::Issuer::new(&poorer.url, &poorer.url)?.spend(&shop.send_all().await?).await?, 100);
    Ok(())
}

#[tokio::test]
async fn a_bare_key_is_paid_on_the_relay_that_it_has_announced() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (payer, _) = payer_and_shop(&sandbox).await?;
    let (payee, [own, theirs]) = (Keys::generate(), &sandbox.relays);
    let list = EventBuilder::new(Kind::InboxRelays, "").tag(Tag::parse(["relay", theirs.url.as_str()])?);
    Relays::new(sandbox.net()?, Vec::new()).publish(&own.url, &list.sign_with_keys(&payee)?).await?;
    let transports = vec![transport(TransportType::Nostr, &payee.public_key().to_bech32()?)];
    payer.json(&["wallet", "pay", &PaymentRequest { transports, ..request(20) }.to_string()]).await?;
    let gift = nostr::nips::nip59::extract_rumor(&payee, &theirs.seen()[0]).await?;
    assert_ne!(json!(gift.sender), payer.json(&["id"]).await?["pubkey"]);
    assert_eq!(spend(&sandbox, &serde_json::from_str(&gift.rumor.content)?).await?, 21);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_at_once_pay_a_single_use_request_once_and_another_once_for_each_key() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let ((payer, _), payee) = (payer_and_shop(&sandbox).await?, Payee::start().await?);
    let api = Api::start(&payer, &["--no-probe"]).await?;
    let once = json!({ "invoice": payee.request(20).to_string() });
    let (one, two) = tokio::try_join!(api.spend("/wallet/pay", "1", &once), api.spend("/wallet/pay", "2", &once))?;
    assert_eq!((one.0.min(two.0), one.0.max(two.0), payee.take_payloads().len()), (200, 409, 1));

    let often = json!({ "invoice": PaymentRequest { single_use: None, ..payee.request(20) }.to_string() });
    for key in ["3", "4", "3"] {
        assert_eq!(api.spend("/wallet/pay", key, &often).await?.0, 200);
    }
    assert_eq!(api.spend("/wallet/pay", "3", &once).await?.1["error"]["code"], "key_reused");
    let payloads = payee.take_payloads();
    assert_eq!((payloads.len(), spend(&sandbox, &payloads[0]).await? + spend(&sandbox, &payloads[1]).await?), (2, 42));
    Ok(())
}
