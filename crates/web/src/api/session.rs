//! Signing in and out, and what the server offers its caller.

use aide::axum::routing::{get_with, post_with};
use axum::http::HeaderMap;
use axum::{Extension, Json};
use earnest_app::ErrorCode;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Reply, Routes, described};
use crate::AppState;
use crate::failure::Failure;
use crate::guard::Caller;

pub fn reads() -> Routes {
    Routes::new().api_route("/session", get_with(show, described("session", "What this server offers the caller")))
}

pub fn writes() -> Routes {
    let signing_in = described("sign_in", "Trade the server's token for one that lasts until sign-out or a restart");
    let signing_out = described("sign_out", "End the caller's session or, with the server's token, every session");
    Routes::new()
        .api_route("/sign-in", post_with(sign_in, signing_in))
        .api_route("/sign-out", post_with(sign_out, signing_out))
}

#[derive(Serialize, JsonSchema)]
struct Session {
    /// `false` for a public directory.
    has_wallet: bool,
    signed_in: bool,
    /// Once signed in, whether the home's wallet is still to be made, with `/wallet/create`.
    needs_wallet: bool,
    /// Once signed in, the home's folder on the server.
    folder: Option<String>,
    /// The home's key, once signed in.
    pubkey: Option<String>,
    /// Once signed in, those that the server was started with, or else those that the home trusts.
    oracles: Vec<String>,
}

async fn show(app: AppState, headers: HeaderMap) -> Json<Session> {
    let signed_in = app.guard.caller(&headers).is_some();
    let mut session = Session {
        has_wallet: !app.is_directory_only,
        signed_in,
        needs_wallet: false,
        folder: None,
        pubkey: None,
        oracles: Vec::new(),
    };
    if signed_in {
        let wallet = app.open_wallet();
        session.needs_wallet = wallet.as_ref().is_err_and(|error| error.code == ErrorCode::NoWallet);
        session.pubkey = wallet.ok().map(|wallet| wallet.key.to_hex());
        session.folder = Some(app.home.folder().display().to_string());
        // A list that cannot be read must not lock the user out of the wallet. `/oracles` says what is wrong with it.
        let oracles = app.home.usual_oracles(&app.oracles).unwrap_or_default();
        session.oracles = oracles.iter().map(ToString::to_string).collect();
    }
    Json(session)
}

#[derive(Serialize, JsonSchema)]
struct NewSession {
    /// To be sent as `Authorization: Bearer`.
    token: String,
}

async fn sign_in(app: AppState, Extension(caller): Extension<Caller>) -> Reply<NewSession> {
    // Otherwise a session could outlive its sign-out through another.
    if let Caller::Session { .. } = caller {
        let why = "only the token that `earnest serve` printed can begin a session";
        return Err(Failure::new(ErrorCode::Unauthorized, why));
    }
    Ok(Json(NewSession { token: app.guard.sessions.begin() }))
}

#[derive(Serialize, JsonSchema)]
struct SignedOut {}

async fn sign_out(app: AppState, Extension(caller): Extension<Caller>) -> Json<SignedOut> {
    match caller {
        Caller::Owner => app.guard.sessions.end_all(),
        Caller::Session { token, .. } => app.guard.sessions.end(&token),
    }
    Json(SignedOut {})
}
