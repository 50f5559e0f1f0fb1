//! Mint quotes, for top-ups, and melt quotes, for payments: what a mint says of one when it is asked, and over its
//! WebSocket (NUT-17), which saves asking again and again.

use std::time::Duration;

use cashu::Amount;
use earnest_net::WebSocket;
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::MintClient;

const MAX_MESSAGE: usize = 64 << 10;
const CONFIRMATION_TIME: Duration = Duration::from_secs(10);

/// A mint quote or a melt quote, in the forms that mints of all ages give it.
#[derive(Deserialize)]
pub struct QuoteReply {
    pub quote: String,
    pub request: Option<String>,
    pub amount: Option<Amount>,
    pub fee_reserve: Option<Amount>,
    pub expiry: Option<u64>,
    pub payment_preimage: Option<String>,
    state: Option<QuoteState>,
    /// What the newest mints give in place of `state`.
    amount_paid: Option<u64>,
    amount_issued: Option<u64>,
    /// What the oldest mints give in place of `state`.
    paid: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum QuoteState {
    #[serde(alias = "FAILED")]
    Unpaid,
    Paid,
    Issued,
    /// Whatever is not known to be over is taken to be under way.
    #[serde(other)]
    Pending,
}

impl QuoteReply {
    pub fn state(&self) -> QuoteState {
        match (self.state, self.amount_paid, self.paid) {
            (Some(state), ..) => state,
            (None, Some(0), _) | (None, None, Some(false)) => QuoteState::Unpaid,
            (None, Some(paid), _) if self.amount_issued >= Some(paid) => QuoteState::Issued,
            (None, Some(_), _) | (None, None, Some(true)) => QuoteState::Paid,
            (None, None, None) => QuoteState::Pending,
        }
    }

    /// Whether a top-up's proofs may have been issued. The oldest mints go on calling such a quote paid.
    pub fn may_be_issued(&self) -> bool {
        let says_only_paid = self.state.is_none() && self.amount_paid.is_none() && self.paid == Some(true);
        says_only_paid || self.state() == QuoteState::Issued
    }
}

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
