//! Any number of made-up mints behind one port, each under a path of its own.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::get};
use earnest_sandbox::{Running, serving};
use futures_util::{StreamExt, stream};
use nostr::Keys;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::rig::eventually;

pub const GIGABYTE: u64 = 1 << 30;
static CHUNK: [u8; 1 << 16] = [b' '; 1 << 16];

#[derive(Clone)]
pub enum Reply {
    Text(String),
    Status(StatusCode),
    Silence,
    Drip,
    Gigabyte,
}

#[derive(Default)]
struct Shared {
    replies: Mutex<HashMap<String, Reply>>,
    /// The name in each request for an info, in order.
    asked: Mutex<Vec<String>>,
    /// Requests wait while more than this many have come.
    allowed: watch::Sender<Option<usize>>,
    bytes_sent: AtomicU64,
}

pub struct Mints {
    base: String,
    shared: Arc<Shared>,
    _server: Running,
}

pub fn info_naming(operator: &Keys) -> Value {
    json!({ "name": "A mint", "pubkey": format!("02{}", operator.public_key()), "nuts": {} })
}

impl Mints {
    pub async fn start() -> Self {
        let shared = Arc::<Shared>::default();
        let routes = Router::new().route("/{name}/v1/info", get(answer)).with_state(shared.clone());
        let (url, _server) = serving(routes).await.unwrap();
        Self { base: url.origin().ascii_serialization(), shared, _server }
    }

    /// Gives the mint's URL.
    pub fn set(&self, name: &str, reply: Reply) -> String {
        self.shared.replies.lock().unwrap().insert(name.into(), reply);
        format!("{}/{name}", self.base)
    }

    pub fn serve(&self, name: &str, info: Value) -> String {
        self.set(name, Reply::Text(info.to_string()))
    }

    pub fn fail(&self, name: &str) -> String {
        self.set(name, Reply::Status(StatusCode::BAD_GATEWAY))
    }

    pub fn asked(&self) -> Vec<String> {
        self.shared.asked.lock().unwrap().clone()
    }

    pub async fn until_asked(&self, times: usize) {
        eventually(|| self.asked().len() >= times).await;
    }

    /// Only the first `requests` ever made are answered, until this is called again.
    pub fn allow(&self, requests: usize) {
        self.shared.allowed.send_replace(Some(requests));
    }

    pub fn bytes_sent(&self) -> u64 {
        self.shared.bytes_sent.load(Ordering::Relaxed)
    }
}

async fn answer(State(shared): State<Arc<Shared>>, Path(name): Path<String>) -> Response {
    let reply = shared.replies.lock().unwrap().get(&name).cloned().unwrap_or(Reply::Status(StatusCode::NOT_FOUND));
    let position = {
        let mut asked = shared.asked.lock().unwrap();
        asked.push(name);
        asked.len()
    };
    shared.allowed.subscribe().wait_for(|allowed| allowed.is_none_or(|allowed| position <= allowed)).await.unwrap();
    match reply {
        Reply::Text(text) => text.into_response(),
        Reply::Status(status) => status.into_response(),
        Reply::Silence => std::future::pending().await,
        Reply::Drip => {
            let pause = |()| tokio::time::sleep(Duration::from_millis(200));
            Body::from_stream(stream::repeat(()).then(pause).map(|()| Ok::<_, Infallible>(" "))).into_response()
        }
        Reply::Gigabyte => {
            let chunk = move |_| {
                shared.bytes_sent.fetch_add(CHUNK.len() as u64, Ordering::Relaxed);
                Ok::<_, Infallible>(Bytes::from_static(&CHUNK))
            };
            Body::from_stream(stream::iter(0..GIGABYTE / CHUNK.len() as u64).map(chunk)).into_response()
        }
    }
}
