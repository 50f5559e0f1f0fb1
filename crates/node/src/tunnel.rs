//! What a Worker and a witness notary say on their WebSocket.
//!
//! Binary messages are the bytes of the TLS connection; an empty one from the Worker says that the site has closed it.
//! The notary ends with one text message, a [`SessionEnd`].

use std::time::Duration;

use earnest_net::WebSocket;
use earnest_protocol::Reason;
use futures_util::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;

pub const SESSION_TIME: Duration = Duration::from_secs(60);
pub const MAX_CHUNK: usize = 64 << 10;
/// The largest body, with room for its head, its chunking and the TLS around it.
pub const MAX_RECEIVED: usize = earnest_evidence::http::MAX_BODY + (1 << 20);
pub const MAX_SESSION_END: usize = 2 * MAX_RECEIVED;
/// A notary's request is a few kilobytes. It may not use the Worker's address to send a site more.
const MAX_SENT: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionEnd {
    /// The signed presentation, in base64.
    Presentation(String),
    Error(Reason),
}

/// The Worker's side: copies bytes both ways until the notary says how the session ended.
pub async fn carry(socket: WebSocket, site: TcpStream) -> Option<SessionEnd> {
    let (mut to_notary, mut from_notary) = socket.split();
    let (from_site, mut to_site) = site.into_split();
    let upwards = async {
        // One byte more than the notary takes, so that it can name the cause.
        let mut from_site = from_site.take(MAX_RECEIVED as u64 + 1);
        let mut buffer = vec![0; MAX_CHUNK];
        loop {
            let length = from_site.read(&mut buffer).await.unwrap_or(0);
            if to_notary.send(Message::binary(buffer[..length].to_vec())).await.is_err() || length == 0 {
                return std::future::pending().await;
            }
        }
    };
    let downwards = async {
        let mut sent = 0;
        loop {
            match from_notary.next().await?.ok()? {
                Message::Text(end) => return serde_json::from_str(&end).ok(),
                Message::Binary(bytes) if sent + bytes.len() > MAX_SENT => return None,
                Message::Binary(bytes) => {
                    sent += bytes.len();
                    // If the site has gone, reading from it says so.
                    to_site.write_all(&bytes).await.ok();
                }
                _ => {}
            }
        }
    };
    tokio::select! {
        end = downwards => end,
        never = upwards => never,
    }
}
