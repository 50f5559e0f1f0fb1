//! The wallet's own payment requests.

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use earnest_app::{Event, NewPaymentRequest, PaymentRequest, PaymentRequests, QrCode, Scannable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extract::{Body, CallersHome, InPath, Limit, Params};
use super::fields::{AMOUNT, among};
use super::{Reply, Routes, described};
use crate::AppState;

pub fn routes() -> Routes {
    let making = described("request_payment", "Ask for one payment by Nostr. The event `request_paid` tells of it");
    let listing = described("payment_requests", "Payment requests, newest first");
    let showing = described("payment_request", "One payment request, with the payments that came for it");
    let cancelling = described("cancel_payment_request", "Close a request. What still comes is ordinary money");
    Routes::new()
        .api_route("/wallet/requests", post_with(make, making).get_with(list, listing))
        .api_route("/wallet/requests/{id}", get_with(show, showing))
        .api_route("/wallet/requests/{id}/cancel", post_with(cancel, cancelling))
}

/// A payment request as it is shown to a payer.
#[derive(Serialize, JsonSchema)]
struct RequestWithQrCode {
    #[serde(flatten)]
    request: PaymentRequest,
    /// The QR code of its `text`, if that fits one: a row of `0` and `1` for each line, with no margin.
    qr_code: Option<QrCode>,
}

#[derive(Deserialize, JsonSchema)]
struct OfRequest {
    id: String,
}

fn with_qr_code(request: PaymentRequest) -> Json<RequestWithQrCode> {
    Json(RequestWithQrCode { qr_code: Scannable::Still(request.terms.text.clone()).still(), request })
}

async fn make(app: AppState, home: CallersHome, Body(new): Body<NewPaymentRequest>) -> Reply<RequestWithQrCode> {
    let request = home.request_payment(new).map_err(among(&[AMOUNT]))?;
    app.hub.tell(Event::Wallet);
    Ok(with_qr_code(request))
}

async fn list(home: CallersHome, Params(Limit { limit }): Params<Limit>) -> Reply<PaymentRequests> {
    Ok(Json(home.payment_requests(limit as usize)?))
}

async fn show(home: CallersHome, path: InPath<OfRequest>) -> Reply<RequestWithQrCode> {
    Ok(with_qr_code(home.payment_request(&path.id)?))
}

async fn cancel(app: AppState, home: CallersHome, path: InPath<OfRequest>) -> Reply<PaymentRequest> {
    let request = home.cancel_payment_request(&path.id)?;
    app.hub.tell(Event::Wallet);
    Ok(Json(request))
}
