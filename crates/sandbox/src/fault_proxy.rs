//! An HTTP proxy that records each call and does to it what a rule says.

use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::net::TcpSocket;
use tokio::sync::watch;
use url::Url;

use crate::server::{Running, listen, locked, serve};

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
                bound.bind(self.url.socket_addrs(|| None)?[0])?;
                Socket::Closed(bound)
            }
            Some(unchanged) => unchanged,
            None => anyhow::bail!("the proxy has lost its port"),
        });
        Ok(())
    }
}

fn routes(shared: &Arc<Shared>) -> axum::Router {
    axum::Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(shared.clone())
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    mut headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut call = Call { method, path: uri.path().to_owned(), body };
    locked(&shared.calls).push(call.clone());
    let fault = locked(&shared.rule).as_mut().map_or(Fault::None, |rule| rule(&call));
    if let Fault::Replace(body) = &fault {
        call.body = body.to_string().into();
        headers.remove(header::CONTENT_LENGTH);
    }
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
            (status, [(header::CONNECTION, "close"), (header::CONTENT_TYPE, "application/json")], body).into_response()
        }
        None => Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>("lost")])).into_response(),
    }
}
