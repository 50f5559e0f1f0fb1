//! The wallet.

use std::sync::Arc;

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::HeaderMap;
use earnest_node::{Call, Funds, Recovery};
use earnest_wallet::{CurrencyUnit, Detailed, Filter, Kind, MAX_TEXT, MintUrl, Operation, OperationId, ReceiveOptions};
use earnest_wallet::{Received, SendAmount, SendRequest, find_tokens, parse_invoice, parse_mint_url};
use qrcode::{Color, EcLevel, QrCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extract::{Body, Home, IdempotencyKey, InPath, Params};
use super::{Answer, Routes, described};
use crate::App;
use crate::events::Event;
use crate::failure::Failure;

const RECEIVING: &str = "Take in the tokens of any text. One that was offered before fails with `already_received`, unless \
    the call repeats the first one's Idempotency-Key header";

pub fn routes() -> Routes {
    let receiving = post_with(receive, described("receive", RECEIVING));
    let wallet = Routes::new()
        .api_route("/balance", get_with(balance, described("balance", "What is held at each mint. It asks none")))
        .api_route("/mints", get_with(mints, described("trusted_mints", "The mints that are trusted")))
        .api_route(
            "/trust",
            post_with(trust, described("trust", "Trust a mint with money, and redeem what waited for that")),
        )
        .api_route("/untrust", post_with(untrust, described("untrust", "Stop using a mint at which nothing is held")))
        .api_route("/receive", receiving.layer(DefaultBodyLimit::max(2 * MAX_TEXT)))
        .api_route("/topup", post_with(top_up, described("top_up", "Get an invoice. It is minted once it is paid")))
        .api_route("/send", post_with(send, described("send", "Make a token")))
        .api_route(
            "/invoice",
            post_with(read_invoice, described("read_invoice", "What an invoice asks for. Nothing is paid")),
        )
        .api_route(
            "/pay",
            post_with(pay, described("pay", "Pay an invoice. It is paid only if the state is `finalized`")),
        )
        .api_route("/pending", get_with(pending, described("pending", "All operations that are not over")))
        .api_route("/history", get_with(history, described("history", "Operations, newest first and without tokens")))
        .api_route(
            "/redeem",
            post_with(redeem, described("redeem", "Swap waiting tokens now, where they are worth the fee")),
        )
        .api_route("/recover", post_with(recover, described("recover", "Go once through all that is unfinished")))
        .api_route(
            "/operations/{id}",
            get_with(operation, described("operation", "One operation, with its token or invoice")),
        )
        .api_route(
            "/operations/{id}/cancel",
            post_with(cancel, described("cancel", "Hand back a deferred token, or reclaim a send")),
        );
    Routes::new().nest("/wallet", wallet)
}

/// An operation, and why it waits or has failed.
#[derive(Serialize, JsonSchema)]
struct Explained {
    #[serde(flatten)]
    operation: Operation,
    explanation: Option<String>,
    is_incoming: bool,
}

#[derive(Serialize, JsonSchema)]
struct Operations {
    operations: Vec<Explained>,
}

fn listed(operations: Vec<Operation>) -> Json<Operations> {
    let explained = |operation: Operation| Explained {
        explanation: operation.explanation().map(str::to_owned),
        is_incoming: operation.kind.is_incoming(),
        operation,
    };
    Json(Operations { operations: operations.into_iter().map(explained).collect() })
}

#[derive(Serialize, JsonSchema)]
struct Shown {
    #[serde(flatten)]
    operation: Detailed,
    /// Of the token or of a top-up's invoice, if that fits one: a row of `0` and `1` for each line, with no margin.
    qr_code: Option<Vec<String>>,
}

fn shown(operation: &Operation) -> Shown {
    let operation = operation.detailed();
    // Capitals make a smaller QR code.
    let invoice =
        operation.invoice.as_ref().filter(|_| operation.operation.kind == Kind::TopUp).map(|text| text.to_uppercase());
    let code =
        operation.token.clone().or(invoice).and_then(|text| QrCode::with_error_correction_level(text, EcLevel::L).ok());
    let row = |row: &[Color]| row.iter().map(|module| module.select('1', '0')).collect();
    Shown { qr_code: code.map(|code| code.to_colors().chunks(code.width()).map(row).collect()), operation }
}

fn mint_named(text: Option<&str>) -> Result<Option<MintUrl>, Failure> {
    Ok(text.map(parse_mint_url).transpose()?)
}

fn unit_named(text: Option<&str>) -> Result<CurrencyUnit, Failure> {
    text.map_or(Ok(CurrencyUnit::Sat), str::parse).map_err(Failure::usage)
}

async fn balance(Home(node): Home) -> Answer<Funds> {
    Ok(Json(node.funds()?))
}

#[derive(Serialize, JsonSchema)]
struct TrustedMint {
    mint: String,
    /// The mint's own word.
    name: Option<String>,
    fee_ppk: Option<u64>,
    holds_escrow: bool,
}

#[derive(Serialize, JsonSchema)]
struct TrustedMints {
    mints: Vec<TrustedMint>,
}

async fn mints(Home(node): Home) -> Answer<TrustedMints> {
    let describe = |mint: MintUrl| {
        let profile = node.wallet().profile(&mint)?;
        Ok(TrustedMint {
            fee_ppk: profile.as_ref().and_then(|profile| profile.sat_fee_ppk()),
            holds_escrow: profile.as_ref().is_some_and(|profile| profile.features().holds_escrow()),
            name: profile.and_then(|profile| profile.name),
            mint: mint.to_string(),
        })
    };
    Ok(Json(TrustedMints {
        mints: node.wallet().trusted_mints()?.into_iter().map(describe).collect::<Result<_, Failure>>()?,
    }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NamedMint {
    mint: String,
}

async fn trust(
    State(app): State<Arc<App>>,
    Home(node): Home,
    Body(NamedMint { mint }): Body<NamedMint>,
) -> Answer<TrustedMints> {
    let mint = parse_mint_url(&mint)?;
    node.wallet().trust(&mint).await?;
    node.wallet().settle_queue(&mint).await?;
    app.hub.tell(Event::Wallet);
    mints(Home(node)).await
}

async fn untrust(
    State(app): State<Arc<App>>,
    Home(node): Home,
    Body(NamedMint { mint }): Body<NamedMint>,
) -> Answer<TrustedMints> {
    node.untrust(&parse_mint_url(&mint)?)?;
    app.hub.tell(Event::Wallet);
    mints(Home(node)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pasted {
    /// Anything with tokens in it.
    text: String,
    /// Trust their mints.
    #[serde(default)]
    trust: bool,
    /// For a token that is locked to a hash, in hex.
    preimage: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Receipts {
    operations: Vec<Received>,
    /// What is wrong with whatever else was meant to be a token.
    errors: Vec<Failure>,
}

async fn receive(Home(node): Home, headers: HeaderMap, Body(pasted): Body<Pasted>) -> Answer<Receipts> {
    let Pasted { text, trust, preimage } = pasted;
    let preimage = preimage.map(|text| hex::FromHex::from_hex(text.trim())).transpose();
    let preimage = preimage.map_err(|_| Failure::usage("a preimage is 64 hex digits"))?;
    let key = headers.get("idempotency-key").map(|key| Call::new(&String::from_utf8_lossy(key.as_bytes()), &"receive"));
    let options = ReceiveOptions { trust, preimage, idempotency_key: key.transpose()?.as_ref().map(Call::wallet_key) };
    let found = find_tokens(&text).map_err(earnest_wallet::Error::from)?;
    let (operations, errors) = node.wallet().receive_found(found, &options).await?;
    Ok(Json(Receipts { operations, errors: errors.into_iter().map(Failure::from).collect() }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TopUp {
    amount: u64,
    /// It may be left out if only one is trusted.
    mint: Option<String>,
    /// By default `sat`.
    unit: Option<String>,
}

async fn top_up(
    State(app): State<Arc<App>>,
    Home(node): Home,
    Body(TopUp { amount, mint, unit }): Body<TopUp>,
) -> Answer<Shown> {
    let mint = match (mint_named(mint.as_deref())?, &node.wallet().trusted_mints()?[..]) {
        (Some(named), _) => named,
        (None, [only]) => only.clone(),
        (None, []) => return Err(earnest_node::Error::NoMint.into()),
        (None, _) => return Err(Failure::usage("the wallet trusts several mints; name one")),
    };
    let top_up = node.wallet().begin_top_up(&mint, amount.into(), &unit_named(unit.as_deref())?).await?;
    // Sooner than the wallet's round, for someone who is watching.
    let minted = async move { node.wallet().await_top_up(top_up.id).await };
    app.spawn(tokio::time::timeout(std::time::Duration::from_secs(5 * 60), minted));
    Ok(Json(shown(&top_up)))
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sending {
    amount: Option<u64>,
    /// In place of `amount`: all that is held at the mint.
    #[serde(default)]
    all: bool,
    /// By default, the one at which most is held.
    mint: Option<String>,
    /// By default `sat`.
    unit: Option<String>,
}

async fn send(Home(node): Home, key: IdempotencyKey, Body(sending): Body<Sending>) -> Answer<Shown> {
    let amount = match (sending.amount, sending.all) {
        (Some(amount), false) => SendAmount::Exactly(amount.into()),
        (None, true) => SendAmount::All,
        _ => return Err(Failure::usage("give either `amount` or `all`")),
    };
    let (call, unit) = (key.of("send", &sending)?, unit_named(sending.unit.as_deref())?);
    let mint = node.mint_for(&call, mint_named(sending.mint.as_deref())?, &unit)?;
    let request = SendRequest { mint, unit, amount, lock: None, idempotency_key: Some(call.wallet_key()) };
    Ok(Json(shown(&node.wallet().send(&request).await?)))
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Paying {
    /// A BOLT11 invoice, or a link with one.
    invoice: String,
    /// By default, the one at which most is held.
    mint: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Invoice {
    /// In sats, rounded up and without fees.
    amount: Option<u64>,
    /// The payee's own words.
    description: String,
    expires_at: Option<u64>,
}

async fn read_invoice(Body(Paying { invoice, .. }): Body<Paying>) -> Answer<Invoice> {
    let invoice = parse_invoice(&invoice)?;
    Ok(Json(Invoice {
        amount: invoice.amount_milli_satoshis().map(|msat| msat.div_ceil(1000)),
        description: invoice.description().to_string(),
        expires_at: invoice.expires_at().map(|time| time.as_secs()),
    }))
}

async fn pay(Home(node): Home, key: IdempotencyKey, Body(paying): Body<Paying>) -> Answer<Shown> {
    let (call, mint) = (key.of("pay", &paying)?, mint_named(paying.mint.as_deref())?);
    Ok(Json(shown(&node.pay(&call, mint, &parse_invoice(&paying.invoice)?).await?)))
}

async fn pending(Home(node): Home) -> Answer<Operations> {
    Ok(listed(node.wallet().in_flight()?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    /// By default 50.
    limit: Option<u32>,
}

impl Limit {
    pub fn get(&self) -> u32 {
        self.limit.unwrap_or(50)
    }
}

async fn history(Home(node): Home, Params(limit): Params<Limit>) -> Answer<Operations> {
    Ok(listed(node.wallet().history(limit.get() as usize)?))
}

async fn redeem(Home(node): Home) -> Answer<Operations> {
    Ok(listed(node.wallet().redeem(&Filter::default()).await?))
}

async fn recover(Home(node): Home) -> Answer<Recovery> {
    Ok(Json(node.recover().await?))
}

#[derive(Deserialize, JsonSchema)]
struct OfOperation {
    #[schemars(with = "String")]
    id: OperationId,
}

async fn operation(Home(node): Home, InPath(OfOperation { id }): InPath<OfOperation>) -> Answer<Shown> {
    Ok(Json(shown(&node.wallet().operation(id)?)))
}

#[derive(Serialize, JsonSchema)]
struct Cancelled {
    /// The first is the one that was named. For a deferred receive it has the token, which the wallet will not redeem.
    operations: Vec<Shown>,
}

async fn cancel(Home(node): Home, InPath(OfOperation { id }): InPath<OfOperation>) -> Answer<Cancelled> {
    Ok(Json(Cancelled { operations: node.wallet().cancel(id).await?.iter().map(shown).collect() }))
}
