//! The wallet.

use std::time::Duration;

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use earnest_app::{
    CancelledOperation, Event, Funds, Invoice, MAX_TEXT, Moved, NewMove, NewPayment, NewReceive, NewSend, NewTopUp,
    Operation, OperationId, Operations, PaymentPreview, QrAnimation, QrCode, Receipts, Recovery, RecoveryWords,
    Trusted, TrustedMints, Untrusted,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::body::body_limit;
use super::extract::{Body, CallersHome, IdempotencyKey, InPath, Params, idempotency_key, usual_limit};
use super::fields::{AMOUNT, INVOICE, MINT, PREIMAGE, TEXT, among};
use super::{Reply, Routes, described};
use crate::AppState;
use crate::failure::Failure;

/// For this long a new top-up is watched more closely than the wallet does by itself, as someone is waiting for it.
const TOP_UP_WATCH: Duration = Duration::from_secs(5 * 60);
const RECEIVING: &str = "Take in the tokens of any text. One that was offered before fails with `already_received`, unless \
    the call repeats the first one's Idempotency-Key header";

pub fn routes() -> Routes {
    let receiving = post_with(receive, described("receive", RECEIVING));
    let trusting = described("trust", "Trust a mint with money, and redeem what waited for that");
    let reading = described("read_invoice", "What an invoice asks for. Nothing is paid");
    let paying = described(
        "pay",
        "Pay an invoice, an LNURL or a Lightning address, which is paid only if the state is `finalized`. Or pay a \
        payment request, which gives a `send` that is delivered unless it has a `token`",
    );
    let previewing_payment = described("preview_payment", "The most that a payment can cost. Nothing is paid");
    let moving = described("move", "Move sats to another mint. They have arrived only if the top-up is `finalized`");
    let previewing_move = described("preview_move", "The most that a move can cost. Nothing is moved");
    let relocating = described("relocate", "Follow a mint to its new URL, if its keys are the same");
    let exporting = described("history_table", "All operations as CSV, oldest first");
    let redeeming = described("redeem", "Swap waiting tokens now, where they are worth the fee");
    let showing = described("operation", "One operation, with its token or invoice");
    let cancelling = described("cancel", "Hand back a deferred token, reclaim a send, or stop waiting for a top-up");
    let animating = described("qr_frames", "The QR code of an operation's token or invoice, animated if it is long");
    let revealing = described("recovery_words", "The recovery words. Whoever sees them can take the money");
    let previewing_send = described("preview_send", "What a token would cost to make. It asks no mint");
    let checking_mints = described("check_mints", "Recover, and name each trusted mint that does not answer");
    let checking_send = described("check_send", "Ask the mint whether a send has been claimed");
    let wallet = Routes::new()
        .api_route("/balance", get_with(balance, described("balance", "What is held at each mint. It asks none")))
        .api_route("/mints", get_with(mints, described("trusted_mints", "The mints that are trusted")))
        .api_route("/trust", post_with(trust, trusting))
        .api_route("/untrust", post_with(untrust, described("untrust", "Stop using a mint at which nothing is held")))
        .api_route("/receive", receiving.layer(body_limit(2 * MAX_TEXT)))
        .api_route("/topup", post_with(top_up, described("top_up", "Get an invoice. It is minted once it is paid")))
        .api_route("/send", post_with(send, described("send", "Make a token")))
        .api_route("/send/preview", post_with(preview_send, previewing_send))
        .api_route("/check", post_with(check_mints, checking_mints))
        .api_route("/operations/{id}/check", post_with(check_send, checking_send))
        .api_route("/invoice", post_with(read_invoice, reading))
        .api_route("/pay", post_with(pay, paying))
        .api_route("/pay/preview", post_with(preview_payment, previewing_payment))
        .api_route("/move", post_with(move_money, moving))
        .api_route("/move/preview", post_with(preview_move, previewing_move))
        .api_route("/relocate", post_with(relocate, relocating))
        .api_route("/history.csv", get_with(history_table, |call| exporting(call).response::<200, String>()))
        .api_route("/pending", get_with(pending, described("pending", "All operations that are not over")))
        .api_route("/history", get_with(history, described("history", "Operations, newest first and without tokens")))
        .api_route("/redeem", post_with(redeem, redeeming))
        .api_route("/recover", post_with(recover, described("recover", "Go once through all that is unfinished")))
        .api_route("/operations/{id}", get_with(operation, showing))
        .api_route("/operations/{id}/qr", get_with(qr_frames, animating))
        .api_route("/words", post_with(recovery_words, revealing))
        .api_route("/operations/{id}/cancel", post_with(cancel, cancelling));
    Routes::new().nest("/wallet", wallet)
}

/// An operation with its token or invoice.
#[derive(Serialize, JsonSchema)]
struct WithQrCode {
    #[serde(flatten)]
    operation: Operation,
    /// The QR code of the token or of a top-up's invoice, if that fits one: a row of `0` and `1` for each line, with no margin.
    qr_code: Option<QrCode>,
}

fn with_qr_code(operation: Operation) -> Json<WithQrCode> {
    Json(WithQrCode { qr_code: operation.scannable().and_then(|content| content.still()), operation })
}

async fn balance(home: CallersHome) -> Reply<Funds> {
    Ok(Json(home.balance()?))
}

async fn mints(home: CallersHome) -> Reply<TrustedMints> {
    Ok(Json(home.trusted_mints()?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NamedMint {
    mint: String,
}

async fn trust(app: AppState, home: CallersHome, named: Body<NamedMint>) -> Reply<Trusted> {
    let trusted = home.trust(&named.mint).await.map_err(among(&[MINT]))?;
    app.hub.tell(Event::Wallet);
    Ok(Json(trusted))
}

async fn untrust(app: AppState, home: CallersHome, named: Body<NamedMint>) -> Reply<Untrusted> {
    let untrusted = home.untrust(&named.mint).map_err(among(&[MINT]))?;
    app.hub.tell(Event::Wallet);
    Ok(Json(untrusted))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pasted {
    /// Any text with tokens in it.
    text: String,
    /// Whether to trust their mints.
    #[serde(default)]
    trust: bool,
    /// For a token that is locked to a hash, the preimage in hex.
    preimage: Option<String>,
    /// The call succeeds only if this many sats are now ours after fees, at a trusted mint. Else the tokens stay unspent.
    require: Option<u64>,
}

async fn receive(home: CallersHome, headers: HeaderMap, Body(pasted): Body<Pasted>) -> Reply<Receipts> {
    let Pasted { text, trust, preimage, require } = pasted;
    let idempotency_key = idempotency_key(&headers);
    let new = NewReceive { texts: vec![text], trust, preimage, require, idempotency_key };
    Ok(Json(home.receive(new).await.map_err(among(&[TEXT, PREIMAGE]))?))
}

async fn top_up(app: AppState, home: CallersHome, Body(new): Body<NewTopUp>) -> Reply<WithQrCode> {
    let top_up = home.top_up(new).await.map_err(among(&[AMOUNT, MINT]))?;
    let id = top_up.id;
    app.spawn(async move { tokio::time::timeout(TOP_UP_WATCH, home.await_top_up(id)).await });
    Ok(with_qr_code(top_up))
}

async fn send(home: CallersHome, key: IdempotencyKey, Body(new): Body<NewSend>) -> Reply<WithQrCode> {
    Ok(with_qr_code(home.send(new, Some(key.key)).await.map_err(among(&[AMOUNT, MINT]))?))
}

async fn read_invoice(home: CallersHome, Body(new): Body<NewPayment>) -> Reply<Invoice> {
    Ok(Json(home.read_invoice(&new.invoice).map_err(among(&[INVOICE]))?))
}

async fn pay(home: CallersHome, key: IdempotencyKey, Body(new): Body<NewPayment>) -> Reply<WithQrCode> {
    Ok(with_qr_code(home.pay(new, Some(key.key)).await.map_err(among(&[INVOICE, AMOUNT, MINT]))?))
}

async fn preview_payment(home: CallersHome, Body(new): Body<NewPayment>) -> Reply<PaymentPreview> {
    Ok(Json(home.plan_payment(&new).await.map_err(among(&[INVOICE, AMOUNT, MINT]))?.preview))
}

async fn move_money(home: CallersHome, key: IdempotencyKey, Body(new): Body<NewMove>) -> Reply<Moved> {
    Ok(Json(home.move_money(new, Some(key.key)).await.map_err(among(&[AMOUNT]))?))
}

async fn preview_move(home: CallersHome, Body(new): Body<NewMove>) -> Reply<PaymentPreview> {
    Ok(Json(home.plan_move(&new).await.map_err(among(&[AMOUNT]))?.preview))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Relocation {
    /// The address that the wallet knows the mint by.
    old_url: String,
    /// Its new address.
    new_url: String,
}

async fn relocate(app: AppState, home: CallersHome, urls: Body<Relocation>) -> Reply<Trusted> {
    let trusted = home.relocate(&urls.old_url, &urls.new_url).await?;
    app.hub.tell(Event::Wallet);
    Ok(Json(trusted))
}

async fn history_table(home: CallersHome) -> Result<Response, Failure> {
    let table =
        tokio::task::spawn_blocking(move || home.history_table(usize::MAX)).await.expect("it does not panic")?;
    let disposition = (header::CONTENT_DISPOSITION, "attachment; filename=\"history.csv\"");
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8"), disposition], table).into_response())
}

async fn pending(home: CallersHome) -> Reply<Operations> {
    Ok(Json(home.pending()?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PartOfHistory {
    /// How many to list at most.
    #[serde(default = "usual_limit")]
    limit: u32,
    /// Whether to leave out the operations that are not over.
    #[serde(default)]
    ended: bool,
}

async fn history(home: CallersHome, Params(part): Params<PartOfHistory>) -> Reply<Operations> {
    let limit = part.limit as usize;
    Ok(Json(if part.ended { home.ended_history(limit)? } else { home.history(limit)? }))
}

async fn preview_send(home: CallersHome, Body(new): Body<NewSend>) -> Reply<PaymentPreview> {
    Ok(Json(home.preview_send(&new).map_err(among(&[AMOUNT, MINT]))?))
}

async fn check_mints(home: CallersHome) -> Reply<Recovery> {
    Ok(Json(home.check_mints().await?))
}

async fn check_send(home: CallersHome, path: InPath<OfOperation>) -> Reply<Operation> {
    Ok(Json(home.check_send(path.id).await?))
}

async fn redeem(home: CallersHome) -> Reply<Operations> {
    Ok(Json(home.redeem(None, None).await?))
}

async fn recover(home: CallersHome) -> Reply<Recovery> {
    Ok(Json(home.recover().await?))
}

#[derive(Deserialize, JsonSchema)]
struct OfOperation {
    #[schemars(with = "String")]
    id: OperationId,
}

async fn operation(home: CallersHome, path: InPath<OfOperation>) -> Reply<WithQrCode> {
    Ok(with_qr_code(home.operation(path.id)?))
}

async fn qr_frames(home: CallersHome, path: InPath<OfOperation>) -> Reply<QrAnimation> {
    Ok(Json(home.qr_animation(path.id).await?))
}

/// A POST, so that no link, prefetch or cache ever gets the words.
async fn recovery_words(home: CallersHome) -> Reply<RecoveryWords> {
    Ok(Json(home.recovery_words()?))
}

async fn cancel(home: CallersHome, path: InPath<OfOperation>) -> Reply<CancelledOperation<WithQrCode>> {
    let CancelledOperation { operations, token } = home.cancel_operation(path.id).await?;
    Ok(Json(CancelledOperation { operations: operations.into_iter().map(|one| with_qr_code(one).0).collect(), token }))
}
