//! Hearing from a mint that a mint quote has changed, over its WebSocket (NUT-17), in place of asking again and again.

use std::time::Duration;

use earnest_net::WebSocket;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::{MintClient, QuoteReply, QuoteState};

const MAX_MESSAGE: usize = 64 << 10;
const CONFIRMATION_TIME: Duration = Duration::from_secs(10);

/// A subscription to one mint quote.
pub struct QuoteSubscription {
    socket: WebSocket,
    /// The mint reported a payment before it confirmed the subscription.
    is_paid: bool,
}

impl QuoteSubscription {
    /// Subscribes. `None` if the mint cannot be reached this way or refuses, in which case the caller polls.
    pub async fn open(client: &MintClient<'_>, quote: &str) -> Option<Self> {
        let socket = client.websocket(MAX_MESSAGE).await?;
        let mut subscription = Self { socket, is_paid: false };
        let parameters = json!({ "kind": "bolt11_mint_quote", "subId": "top-up", "filters": [quote] });
        let request = json!({ "jsonrpc": "2.0", "id": 0, "method": "subscribe", "params": parameters });
        subscription.socket.send(Message::text(request.to_string())).await.ok()?;
        tokio::time::timeout(CONFIRMATION_TIME, subscription.confirmation()).await.ok()??;
        Some(subscription)
    }

    /// Returns once the mint reports the quote as paid, or the connection has ended. Either is a reason to ask.
    pub async fn paid_or_ended(mut self) {
        while !self.is_paid && self.next().await.is_some() {}
    }

    async fn confirmation(&mut self) -> Option<()> {
        loop {
            let message = self.next().await?;
            if !message["error"].is_null() {
                return None;
            }
            if message["result"]["status"] == "OK" {
                return Some(());
            }
        }
    }

    async fn next(&mut self) -> Option<Value> {
        let frame = self.socket.next().await?.ok()?;
        let message: Value = serde_json::from_slice(&frame.into_data()).unwrap_or_default();
        if let Ok(quote) = serde_json::from_value::<QuoteReply>(message["params"]["payload"].clone()) {
            self.is_paid |= matches!(quote.state(), QuoteState::Paid | QuoteState::Issued);
        }
        Some(message)
    }
}
