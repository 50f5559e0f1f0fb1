//! An HTTP proxy that records each call and does to it what a rule says.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::ws::{self, WebSocket, WebSocketUpgrade};
use axum::extract::{ConnectInfo, DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::net::TcpSocket;
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::Message;
use url::Url;

use crate::rate_limits::NutshellLimits;
use crate::server::{Running, listen, locked, serve};
use crate::until_true;

#[derive(Debug, Clone)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub body: Bytes,
}

impl Call {
    /// `null` if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

pub enum Fault {
    None,
    /// Answers in the server's place.
    Answer(u16, String),
    /// Answers with status 429 in the server's place, and with `Retry-After` if it has seconds.
    RateLimited(Option<u64>),
    /// Passes the request on after this long.
    Delay(Duration),
    /// Breaks the connection. The server gets nothing.
    LoseRequest,
    /// Breaks the connection once the server has answered.
    LoseReply,
    /// Never passes the request on, and never answers. See [`FaultProxy::stalled`].
    StallRequest,
    /// Passes the request on, and never answers.
    StallReply,
    /// Sends this JSON in place of the request's body.
    Replace(Value),
    /// Changes the server's JSON answer.
    Rewrite(Box<dyn FnOnce(&mut Value) + Send>),
}

type Rule = Box<dyn FnMut(&Call) -> Fault + Send>;

struct Shared {
    upstream: Url,
    client: reqwest::Client,
    rule: Mutex<Option<Rule>>,
    calls: Mutex<Vec<Call>>,
    stalls: watch::Sender<usize>,
    limits: Mutex<Option<NutshellLimits>>,
    rate_limited: AtomicUsize,
}

enum Socket {
    Open {
        _server: Running,
    },
    /// Bound and not listening: connections are refused, and nobody else gets the port.
    Closed(TcpSocket),
}

pub struct FaultProxy {
    pub url: Url,
    shared: Arc<Shared>,
    socket: tokio::sync::Mutex<Option<Socket>>,
}

impl FaultProxy {
    pub async fn start(upstream: &str) -> anyhow::Result<Self> {
        let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build()?;
        let shared = Arc::new(Shared {
            upstream: upstream.parse()?,
            client,
            rule: Mutex::default(),
            calls: Mutex::default(),
            stalls: watch::Sender::new(0),
            limits: Mutex::default(),
            rate_limited: AtomicUsize::new(0),
        });
        let (listener, url) = listen("http").await?;
        Ok(Self { url, socket: Some(Socket::Open { _server: serve(listener, routes(&shared)) }).into(), shared })
    }

    pub fn set_rule(&self, rule: impl FnMut(&Call) -> Fault + Send + 'static) {
        *locked(&self.shared.rule) = Some(Box::new(rule));
    }

    /// Does this to the next call whose path ends so, and nothing to any other.
    pub fn fail_once(&self, path: &'static str, fault: Fault) {
        let mut fault = Some(fault);
        self.set_rule(move |call| fault.take_if(|_| call.path.ends_with(path)).unwrap_or(Fault::None));
    }

    pub fn clear_rule(&self) {
        *locked(&self.shared.rule) = None;
    }

    /// Has a mint's info give this as its `version`, as in `Nutshell/0.18.2`. It takes the place of any rule.
    pub fn pose_as(&self, version: &'static str) {
        self.set_rule(move |call| match call.path.as_str() {
            "/v1/info" => Fault::Rewrite(Box::new(move |info| info["version"] = version.into())),
            _ => Fault::None,
        });
    }

    /// From now on each client is held to Nutshell's default rate limits.
    pub fn limit_like_nutshell(&self) {
        *locked(&self.shared.limits) = Some(NutshellLimits::default());
    }

    /// How many calls have been answered with status 429, by the proxy or by the server.
    pub fn rate_limited(&self) -> usize {
        self.shared.rate_limited.load(Ordering::Relaxed)
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut locked(&self.shared.calls))
    }

    /// Waits for a call to be stalled, which is the moment to kill its caller. Each stall is reported once.
    pub async fn stalled(&self) {
        self.shared.stalls.subscribe().wait_for(|stalls| *stalls > 0).await.ok();
        self.shared.stalls.send_modify(|stalls| *stalls -= 1);
    }

    /// While it is down, connections are refused.
    pub async fn set_down(&self, is_down: bool) -> anyhow::Result<()> {
        let mut socket = self.socket.lock().await;
        *socket = Some(match socket.take() {
            Some(Socket::Closed(bound)) if !is_down => {
                Socket::Open { _server: serve(bound.listen(1024)?, routes(&self.shared)) }
            }
            Some(Socket::Open { _server: server }) if is_down => {
                server.abort();
                server.await.ok();
                let bound = TcpSocket::new_v4()?;
                bound.set_reuseaddr(true)?;
                // A child process that is being started has a copy of the listener until it runs its program.
                let address = self.url.socket_addrs(|| None)?[0];
                until_true(|| bound.bind(address).is_ok()).await?;
                Socket::Closed(bound)
            }
            Some(unchanged) => unchanged,
            None => anyhow::bail!("the proxy has lost its port"),
        });
        Ok(())
    }
}

impl Shared {
    fn fault_for(&self, call: &Call, client: SocketAddr) -> Fault {
        locked(&self.calls).push(call.clone());
        if locked(&self.limits).as_mut().is_some_and(|limits| !limits.admits(client.ip(), &call.path)) {
            return Fault::RateLimited(None);
        }
        locked(&self.rule).as_mut().map_or(Fault::None, |rule| rule(call))
    }
}

fn routes(shared: &Arc<Shared>) -> axum::Router {
    let routes = axum::Router::new().route("/v1/ws", axum::routing::get(subscribe)).fallback(handle);
    routes.layer(DefaultBodyLimit::disable()).with_state(shared.clone())
}

/// A mint's WebSocket (NUT-17). Any fault refuses it.
async fn subscribe(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let call = Call { method: Method::GET, path: "/v1/ws".into(), body: Bytes::new() };
    if !matches!(shared.fault_for(&call, client), Fault::None) {
        return StatusCode::BAD_GATEWAY.into_response();
    }
    let upstream = format!("ws://{}{}", shared.upstream.authority(), call.path);
    upgrade.on_upgrade(async move |client| drop(pass_texts_on(client, &upstream).await))
}

async fn pass_texts_on(mut client: WebSocket, upstream: &str) -> anyhow::Result<()> {
    let (mut server, _) = tokio_tungstenite::connect_async(upstream).await?;
    loop {
        tokio::select! {
            message = client.next() => match message.transpose()? {
                Some(ws::Message::Text(text)) => server.send(Message::text(text.as_str())).await?,
                Some(_) => {}
                None => return Ok(()),
            },
            message = server.next() => match message.transpose()? {
                Some(Message::Text(text)) => client.send(ws::Message::text(text.as_str())).await?,
                Some(_) => {}
                None => return Ok(()),
            },
        }
    }
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    method: Method,
    uri: Uri,
    mut headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut call = Call { method, path: uri.path().to_owned(), body };
    let fault = shared.fault_for(&call, client);
    if let Fault::Replace(body) = &fault {
        call.body = body.to_string().into();
        headers.remove(header::CONTENT_LENGTH);
    }
    // Nutshell takes a client's address from this header, and exempts only 127.0.0.1 from its limits.
    headers.insert("x-forwarded-for", client.ip().to_string().parse().expect("an address is a header value"));
    let retry_after = match fault {
        Fault::RateLimited(seconds) => seconds.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]),
        _ => None,
    };
    let forward = async {
        let request = shared.client.request(call.method.clone(), shared.upstream.join(&call.path).ok()?);
        let response = request.headers(headers).body(call.body.clone()).send().await.ok()?;
        Some((response.status(), response.bytes().await.ok()?))
    };
    let stall = async {
        shared.stalls.send_modify(|stalls| *stalls += 1);
        std::future::pending().await
    };
    let answer = match fault {
        Fault::None | Fault::Replace(_) => forward.await,
        Fault::Answer(status, body) => StatusCode::from_u16(status).ok().zip(Some(body.into())),
        Fault::RateLimited(_) => Some((StatusCode::TOO_MANY_REQUESTS, r#"{"detail":"Rate limit exceeded."}"#.into())),
        Fault::Delay(delay) => {
            tokio::time::sleep(delay).await;
            forward.await
        }
        Fault::LoseRequest => None,
        Fault::LoseReply => forward.await.and(None),
        Fault::StallRequest => stall.await,
        Fault::StallReply => forward.await.and(stall.await),
        Fault::Rewrite(rewrite) => forward.await.map(|(status, body)| {
            let mut json = serde_json::from_slice(&body).unwrap_or_default();
            rewrite(&mut json);
            (status, json.to_string().into())
        }),
    };
    match answer {
        // Closed after each call, so that no old connection outlives `set_down`.
        Some((status, body)) => {
            shared.rate_limited.fetch_add((status == StatusCode::TOO_MANY_REQUESTS).into(), Ordering::Relaxed);
            let headers = [(header::CONNECTION, "close"), (header::CONTENT_TYPE, "application/json")];
            (status, headers, retry_after, body).into_response()
        }
        None => Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>("lost")])).into_response(),
    }
}
