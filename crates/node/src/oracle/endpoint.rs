//! An Oracle's HTTP routes: the last resort for a release and for a result, the witness notary, a caller's place,
//! blobs, and a mailbox.

use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::{ConnectInfo, Path, Request, State, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use earnest_evidence::Place;
use earnest_net::{auth, under};
use earnest_protocol::oracle::{Oracle, Outcome, Release};
use earnest_protocol::{BountyId, Ignored, Inbound, Input, Party};
use nostr::{EventId, PublicKey};
use tokio::net::TcpListener;

use super::notary::{order_for, run_session};
use super::{OracleEngine, batch};
use crate::blob_server::{self, HttpError, authorization};
use crate::places::{PLACE_PATH, PlaceAnswer};
use crate::witness::NotarySession;
use crate::{Error, mailbox};

/// The answer to a stranger. It is the same for a bounty that does not exist, so that nobody learns which do.
const NOT_A_PARTY: HttpError = (StatusCode::FORBIDDEN, "there is nothing here for this key");

pub const NO_SESSION_FREE: HttpError = (StatusCode::SERVICE_UNAVAILABLE, "this try has all its sessions already");

/// How long a session waits for its selection to be accepted, which takes the mint's answer.
const WAIT_FOR_ACCEPTANCE: Duration = Duration::from_secs(3);

type HttpResult<T = Response> = Result<T, HttpError>;

pub async fn serve(engine: OracleEngine, listener: TcpListener) {
    let skew = engine.node.settings.timing.skew;
    let blobs = blob_server::routes(engine.clone(), engine.role.endpoint.clone(), engine.node.clock.clone(), skew);
    let host = engine.clone();
    let mailbox = mailbox::routes(engine.role.mailbox.clone(), move |event| has_money_at_stake(&host, event));
    let routes = Router::new()
        .route("/health", get(super::monitor::health))
        .route("/oracle/preimage/{bounty_id}", get(release))
        .route("/oracle/result/{bounty_id}", get(result))
        .route("/oracle/selections/{after}", get(selections))
        .route(&format!("/{PLACE_PATH}"), get(own_place))
        .route("/notary/{bounty_id}/{selection}", get(notary));
    // A TLS handshake is several small messages in turn, and each would wait for the last one's acknowledgement.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let routes = routes.with_state(engine.clone()).merge(blobs).merge(mailbox);
    let routes = routes.layer(from_fn_with_state(engine, while_running));
    if let Err(error) = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await {
        tracing::error!("the endpoint has stopped: {error}");
    }
}

/// Clients keep their connections, and those outlive the listener. An Oracle that has stopped must not go on taking
/// events over them, which the one that is started in its place would never hear of.
async fn while_running(State(engine): State<OracleEngine>, request: Request, next: Next) -> Response {
    let stopped = (StatusCode::SERVICE_UNAVAILABLE, [(header::CONNECTION, "close")], "this Oracle has stopped");
    engine.until_stopped(next.run(request)).await.unwrap_or_else(|| stopped.into_response())
}

fn has_money_at_stake(engine: &OracleEngine, event: &Inbound) -> bool {
    let Ok(oracle) = engine.load(event.bounty_id()).map(|state| state.machine) else { return false };
    let Some(accepted) = oracle.accepted() else { return false };
    let mut parties = accepted.sealed.selection.worker_and_oracles().chain([oracle.request().author()]);
    parties.any(|party| party == event.author())
}

pub fn http_error(error: Error) -> HttpError {
    match error {
        Error::NotPossible(Ignored::Unwanted(why)) => (StatusCode::TOO_MANY_REQUESTS, why),
        Error::NotPossible(_) | Error::NoSuchBounty(_) => NOT_A_PARTY,
        other => {
            tracing::warn!("a request to the endpoint failed: {other}");
            (StatusCode::SERVICE_UNAVAILABLE, "try again later")
        }
    }
}

/// Who signed the authorization of a GET of this path, and the bounty that `id` names.
fn caller(engine: &OracleEngine, headers: &HeaderMap, path: &[&str], id: &str) -> HttpResult<(PublicKey, BountyId)> {
    Ok((signer_of(engine, headers, path)?, id.parse().map_err(|_| NOT_A_PARTY)?))
}

/// The URL is rebuilt from the endpoint, since behind a proxy the request does not say what its caller signed.
fn signer_of(engine: &OracleEngine, headers: &HeaderMap, path: &[&str]) -> HttpResult<PublicKey> {
    let url = under(&engine.role.endpoint, path);
    auth::verify_get(authorization(headers), &url, engine.node.now(), engine.node.settings.timing.skew)
        .map_err(|_| (StatusCode::UNAUTHORIZED, "this needs a fresh NIP-98 authorization for exactly this URL"))
}

async fn release(State(engine): State<OracleEngine>, Path(bounty_id): Path<String>, headers: HeaderMap) -> HttpResult {
    let (caller, id) = caller(&engine, &headers, &["oracle", "preimage", &bounty_id], &bounty_id)?;
    match engine.load(id).map_err(http_error)?.machine.release_for(caller) {
        Release::NotTheWorker => Err(NOT_A_PARTY),
        Release::NoVerdictYet => Ok((StatusCode::ACCEPTED, "there is no verdict yet").into_response()),
        Release::Gone => Err((StatusCode::GONE, "the result was rejected, or the release is no longer kept")),
        Release::Ready(release) => {
            // The Worker gets its release even if that cannot be noted.
            engine.step(id, Input::Outcome(Outcome::ReleaseConfirmed)).map_err(http_error).ok();
            Ok(([(header::CACHE_CONTROL, "no-store")], Json(release)).into_response())
        }
    }
}

async fn result(State(engine): State<OracleEngine>, Path(bounty_id): Path<String>, headers: HeaderMap) -> HttpResult {
    let (caller, id) = caller(&engine, &headers, &["oracle", "result", &bounty_id], &bounty_id)?;
    let oracle = engine.load(id).map_err(http_error)?.machine;
    if caller != oracle.request().author() {
        return Err(NOT_A_PARTY);
    }
    let approval = oracle.accepted().and_then(|accepted| accepted.approval());
    Ok(Json(approval.ok_or(NOT_A_PARTY)?).into_response())
}

/// The place of a request's sender. Its address goes no further than this.
fn place_of(engine: &OracleEngine, peer: SocketAddr, headers: &HeaderMap) -> Option<Place> {
    engine.role.locator.as_ref()?.place_of(peer.ip(), headers)
}

async fn own_place(
    State(engine): State<OracleEngine>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
) -> Response {
    let answer = PlaceAnswer { place: place_of(&engine, peer, &headers) };
    ([(header::CACHE_CONTROL, "no-store")], Json(answer)).into_response()
}

/// The selections that the caller is a party to, for a home that is being restored. A stranger gets an empty list.
async fn selections(State(engine): State<OracleEngine>, Path(after): Path<u64>, headers: HeaderMap) -> HttpResult {
    let caller = signer_of(&engine, &headers, &["oracle", "selections", &after.to_string()])?;
    let page = engine.node.store.accepted_selections(caller, after).map_err(http_error)?;
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(page)).into_response())
}

async fn notary(
    State(engine): State<OracleEngine>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Path((bounty_id, selection)): Path<(String, String)>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> HttpResult {
    let (caller, id) = caller(&engine, &headers, &["notary", &bounty_id, &selection], &bounty_id)?;
    let selection = EventId::from_hex(&selection).map_err(|_| NOT_A_PARTY)?;
    let oracle = once_accepted(&engine, id, selection).await?;
    if !oracle.request().terms.uses_witness_notary() {
        return Err((StatusCode::FORBIDDEN, "this request names its own notaries"));
    }
    match oracle.accepted() {
        Some(accepted) if accepted.sealed.selection.worker() != caller => return Err(NOT_A_PARTY),
        Some(accepted) if accepted.is_open() => {}
        _ => return Err((StatusCode::CONFLICT, "this try takes no more sessions")),
    }
    let place = place_of(&engine, peer, &headers);
    if oracle.request().terms.batch().is_some() {
        let seat = batch::take_seat(&engine, id, caller, selection)?;
        return Ok(NotarySession::accept(upgrade, move |session| async move {
            engine.until_stopped(batch::run_session(session, seat, &engine, place)).await;
        }));
    }
    let live = engine.role.live_sessions.begin(selection).ok_or(NO_SESSION_FREE)?;
    let oracle =
        engine.step(id, Input::Outcome(Outcome::Witnessing { caller, selection })).map_err(http_error)?.machine;
    let order = order_for(&engine.node, &oracle, place).ok_or(NOT_A_PARTY)?;
    Ok(NotarySession::accept(upgrade, move |session| async move {
        engine.until_stopped(run_session(session, live, &engine, &oracle, &order)).await;
    }))
}

/// The bounty once this selection is accepted. A Worker asks for its session while the Oracle still checks the escrow.
async fn once_accepted(engine: &OracleEngine, id: BountyId, selection: EventId) -> HttpResult<Oracle> {
    let mut acceptances = engine.role.acceptances.subscribe();
    let accepted = async {
        loop {
            let oracle = engine.load(id).map_err(http_error)?.machine;
            if oracle.accepted().is_some_and(|accepted| accepted.sealed.event.id == selection) {
                return Ok(oracle);
            }
            // A reader that has fallen behind looks again too.
            while acceptances.recv().await.is_ok_and(|accepted| accepted != selection) {}
        }
    };
    let too_early = Err((StatusCode::TOO_EARLY, "this selection is not accepted"));
    tokio::time::timeout(WAIT_FOR_ACCEPTANCE, accepted).await.unwrap_or(too_early)
}
