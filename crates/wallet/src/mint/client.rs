//! The mint's HTTP API. Replies are read for just the fields that are used, since mints differ in the rest.

use std::{collections::HashMap, time::Duration};

use cashu::{Amount, BlindSignature, BlindedMessage, CurrencyUnit, Id, KeySet, KeySetInfo, MintUrl, Proof, PublicKey};
use earnest_net::{Address, Limits, Net, Request, Source};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::MintError;
use crate::Error;

const QUESTION_TIME: Duration = Duration::from_secs(10);
/// Nutshell takes some 8 ms for each input and output of a swap on a busy machine.
const TIME_PER_ITEM: Duration = Duration::from_millis(40);
const PAYMENT_TIME: Duration = Duration::from_secs(90);
const MAX_REPLY: usize = 4 << 20;

pub struct Client {
    net: Net,
    base: Address,
}

#[derive(Deserialize)]
pub struct Quote {
    pub quote: String,
    pub request: Option<String>,
    pub amount: Option<Amount>,
    pub fee_reserve: Option<Amount>,
    pub state: QuoteState,
    pub expiry: Option<u64>,
    pub payment_preimage: Option<String>,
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

/// The mint's signatures, by the blinded message that each is on.
pub type Signed = HashMap<PublicKey, BlindSignature>;

#[derive(Deserialize)]
struct Signatures {
    signatures: Vec<BlindSignature>,
}

impl Client {
    pub fn new(net: Net, url: &MintUrl, source: Source) -> Result<Self, Error> {
        Ok(Self {
            net,
            base: Address { url: url.to_string().parse().map_err(|_| Error::BadMintUrl)?, source }.join(&["v1"]),
        })
    }

    pub async fn info(&self) -> Result<Value, MintError> {
        self.get(&["info"]).await
    }

    pub async fn keysets(&self) -> Result<Vec<KeySetInfo>, MintError> {
        Ok(self.get::<cashu::KeysetResponse>(&["keysets"]).await?.keysets)
    }

    pub async fn keyset(&self, id: Id) -> Result<KeySet, MintError> {
        let mut served: Value = self.get(&["keys", &id.to_string()]).await?;
        let keysets = served.get_mut("keysets").and_then(Value::as_array_mut).into_iter().flatten();
        // NUT-01 allows a null fee, and the `cashu` crate does not.
        let without_nulls = keysets.filter_map(Value::as_object_mut).map(|keyset| {
            keyset.retain(|_, value| !value.is_null());
            serde_json::from_value::<KeySet>(std::mem::take(keyset).into())
        });
        without_nulls
            .flatten()
            .find(|keyset| keyset.id == id)
            .ok_or(MintError::BadReply("it lacks the keys that were asked for"))
    }

    pub async fn states(&self, ys: &[PublicKey]) -> Result<Vec<cashu::State>, MintError> {
        #[derive(Deserialize)]
        struct Reply {
            states: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            #[serde(rename = "Y")]
            y: String,
            state: cashu::State,
        }
        let reply: Reply = self.post(&["checkstate"], json!({ "Ys": ys }), time_for(ys.len())).await?;
        let by_y: HashMap<_, _> = reply.states.into_iter().map(|entry| (entry.y, entry.state)).collect();
        let states = ys.iter().map(|y| by_y.get(&y.to_hex()).copied()).collect::<Option<_>>();
        states.ok_or(MintError::BadReply("it lacks the state of a proof"))
    }

    pub async fn restore(&self, outputs: &[BlindedMessage]) -> Result<Signed, MintError> {
        let reply: cashu::RestoreResponse =
            self.post(&["restore"], json!({ "outputs": outputs }), time_for(outputs.len())).await?;
        pair(&reply.outputs, reply.signatures)
    }

    pub async fn swap(&self, inputs: &[Proof], outputs: &[BlindedMessage]) -> Result<Signed, MintError> {
        let body = json!({ "inputs": inputs, "outputs": outputs });
        pair(
            outputs,
            self.post::<Signatures>(&["swap"], body, time_for(inputs.len() + outputs.len())).await?.signatures,
        )
    }

    pub async fn new_mint_quote(&self, amount: Amount, unit: &CurrencyUnit) -> Result<Quote, MintError> {
        self.post(&["mint", "quote", "bolt11"], json!({ "amount": amount, "unit": unit }), 2 * QUESTION_TIME).await
    }

    pub async fn mint_quote(&self, quote: &str) -> Result<Quote, MintError> {
        self.get(&["mint", "quote", "bolt11", quote]).await
    }

    pub async fn mint(&self, quote: &str, outputs: &[BlindedMessage]) -> Result<Signed, MintError> {
        let body = json!({ "quote": quote, "outputs": outputs });
        pair(outputs, self.post::<Signatures>(&["mint", "bolt11"], body, time_for(outputs.len())).await?.signatures)
    }

    pub async fn new_melt_quote(&self, invoice: &str, unit: &CurrencyUnit) -> Result<Quote, MintError> {
        self.post(&["melt", "quote", "bolt11"], json!({ "request": invoice, "unit": unit }), 2 * QUESTION_TIME).await
    }

    pub async fn melt_quote(&self, quote: &str) -> Result<Quote, MintError> {
        self.get(&["melt", "quote", "bolt11", quote]).await
    }

    pub async fn melt(&self, quote: &str, inputs: &[Proof], outputs: &[BlindedMessage]) -> Result<Quote, MintError> {
        self.post(&["melt", "bolt11"], json!({ "quote": quote, "inputs": inputs, "outputs": outputs }), PAYMENT_TIME)
            .await
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, MintError> {
        self.call(Request::get(self.base.join(path)), QUESTION_TIME).await
    }

    async fn post<T: DeserializeOwned>(&self, path: &[&str], body: Value, time: Duration) -> Result<T, MintError> {
        self.call(Request::post_json(self.base.join(path), &body), time).await
    }

    async fn call<T: DeserializeOwned>(&self, request: Request, time: Duration) -> Result<T, MintError> {
        #[derive(Deserialize)]
        struct Refusal {
            code: u32,
            #[serde(default)]
            detail: String,
        }
        let response = self.net.send(request, Limits { time, bytes: MAX_REPLY }).await?;
        if response.is_success() {
            return serde_json::from_slice(&response.body)
                .map_err(|_| MintError::BadReply("it is not the JSON that the NUTs describe"));
        }
        Err(match serde_json::from_slice(&response.body) {
            Ok(Refusal { code, detail }) if (400..429).contains(&response.status) => MintError::refused(code, &detail),
            _ => MintError::Status(response.status),
        })
    }
}

fn time_for(items: usize) -> Duration {
    QUESTION_TIME + TIME_PER_ITEM * items as u32
}

fn pair(outputs: &[BlindedMessage], signatures: Vec<BlindSignature>) -> Result<Signed, MintError> {
    if outputs.len() != signatures.len() {
        return Err(MintError::BadReply("it has the wrong number of signatures"));
    }
    Ok(outputs.iter().map(|output| output.blinded_secret).zip(signatures).collect())
}
