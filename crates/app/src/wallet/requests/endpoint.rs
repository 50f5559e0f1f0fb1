//! Taking one request's payment by HTTP. The payer hears the answer, so whatever does not pay it is left unspent.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::post;
use axum::{Json, Router};
use earnest_wallet::{MAX_PAYMENT, Payment, Wallet};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::{Error, ErrorCode, Result};

/// Payments are judged one after another, and this many may wait for that.
const MOST_WAITING: usize = 16;

/// A port on which [`Home::await_payment`](crate::Home::await_payment) takes a payment, at any path.
pub struct PaymentListener {
    listener: TcpListener,
    /// The address that is listened on.
    pub address: SocketAddr,
}

struct Endpoint {
    wallet: Arc<Wallet>,
    request: String,
    places: Arc<Semaphore>,
    /// Two payments at different mints must not both be taken.
    turn: tokio::sync::Mutex<()>,
}

impl PaymentListener {
    /// Opens the port. It speaks plain HTTP, so on the public network it belongs behind a TLS proxy.
    pub async fn bind(address: SocketAddr) -> Result<Self> {
        let cannot_listen = |error| Error::new(ErrorCode::CannotListen, format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
        Ok(Self { address: listener.local_addr().map_err(cannot_listen)?, listener })
    }

    /// Serves until `stop`, and then until the calls under way are answered.
    pub(super) async fn serve(self, wallet: Arc<Wallet>, request: String, stop: CancellationToken) {
        let endpoint = Endpoint { wallet, request, places: Semaphore::new(MOST_WAITING).into(), turn: ().into() };
        let routes = Router::new()
            .fallback(post(answer).options(async || StatusCode::NO_CONTENT))
            .layer(DefaultBodyLimit::max(MAX_PAYMENT))
            .layer(axum::middleware::map_response(open_to_pages))
            .with_state(Arc::new(endpoint));
        axum::serve(self.listener, routes).with_graceful_shutdown(stop.cancelled_owned()).await.ok();
    }
}

/// Lets wallets that are web pages post here. There is no login that a page could borrow.
async fn open_to_pages(mut response: Response) -> Response {
    response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static("content-type"));
    response
}

async fn answer(State(endpoint): State<Arc<Endpoint>>, body: Bytes) -> (StatusCode, Json<Value>) {
    use ErrorCode::*;
    let Err(error) = take(endpoint, &body).await else { return (StatusCode::OK, Json(json!({ "state": "paid" }))) };
    let (status, message) = match error.code {
        BadToken => (StatusCode::BAD_REQUEST, error.message.as_str()),
        NoSuchPaymentRequest => (StatusCode::NOT_FOUND, error.message.as_str()),
        TooSmall | AlreadySpent | UnfitPayment | RequestClosed | Forged | MissingKey | MissingPreimage
        | TooManyProofs => (StatusCode::CONFLICT, error.message.as_str()),
        // The other messages could tell a stranger about the home.
        AlreadyReceived => (StatusCode::CONFLICT, "this token was already received"),
        Unfinished => (StatusCode::SERVICE_UNAVAILABLE, "the mint has yet to answer; send the same payment again"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the payment cannot be taken now, and was left unspent"),
    };
    (status, Json(json!({ "error": { "code": error.code, "message": message } })))
}

async fn take(endpoint: Arc<Endpoint>, body: &[u8]) -> Result<()> {
    let busy = || Error::new(ErrorCode::Busy, "too many payments are waiting");
    let place = endpoint.places.clone().try_acquire_owned().map_err(|_| busy())?;
    let payment = Payment::read(body)?;
    // A task of its own goes on when the payer hangs up.
    let taking = tokio::spawn(async move {
        let _place = place;
        let _turn = endpoint.turn.lock().await;
        endpoint.wallet.accept_payment(&endpoint.request, payment).await
    });
    taking.await.map_err(|_| busy())??;
    Ok(())
}
