//! The mint's HTTP API. Replies are read for just the fields that are used, since mints differ in the rest.

use std::{collections::HashMap, time::Duration};

use cashu::{
    Amount, BlindSignature, BlindedMessage, CurrencyUnit, Id, KeySet, KeySetInfo, MintRequest, MintUrl, Proof,
    PublicKey,
};
use earnest_net::{Address, Limits, Repeat, Request, Source, WebSocket};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{MintError, Profile, QuoteReply, base64_id};
use crate::store::CLEARING_SILENCE;
use crate::{Error, Result, Wallet};

const QUESTION_TIME: Duration = Duration::from_secs(10);
/// Nutshell takes some 8 ms for each input and output of a swap on a busy machine.
const TIME_PER_ITEM: Duration = Duration::from_millis(40);
const PAYMENT_TIME: Duration = Duration::from_secs(90);
const MAX_REPLY: usize = 4 << 20;

pub const SWAP_PATH: &[&str] = &["swap"];
pub const MINT_PATH: &[&str] = &["mint", "bolt11"];
pub const MELT_PATH: &[&str] = &["melt", "bolt11"];

/// One mint's HTTP client. It makes no request on a path that the mint has told any process of the home to leave alone.
pub struct MintClient<'w> {
    wallet: &'w Wallet,
    url: MintUrl,
    base: Address,
}

/// The mint's signatures, by the blinded message that each is on.
pub type BlindSignatures = HashMap<PublicKey, BlindSignature>;

impl<'w> MintClient<'w> {
    pub fn new(wallet: &'w Wallet, url: &MintUrl, source: Source) -> Result<Self> {
        let address = Address { url: url.to_string().parse().map_err(|_| Error::BadMintUrl)?, source };
        Ok(Self { wallet, url: url.clone(), base: address.join(&["v1"]) })
    }

    /// Fails while the mint's rate limit keeps this path silent.
    pub fn check_not_silenced(&self, path: &[&str]) -> Result<(), MintError> {
        match self.wallet.store.read(|db| db.check_not_silenced(&self.url, path)) {
            Err(Error::Mint(rate_limited)) => Err(rate_limited),
            _ => Ok(()),
        }
    }

    /// Begins to open a connection for a coming call, with no request.
    pub fn connect_ahead(&self, repeat: Repeat) {
        self.wallet.net.connect_ahead(&self.base, 1, repeat);
    }

    pub async fn websocket(&self, max_message: usize) -> Option<WebSocket> {
        self.wallet.net.websocket(&self.base.join(&["ws"]), None, max_message).await.ok()
    }

    pub async fn profile(&self) -> Result<Profile, MintError> {
        let asked_at = self.wallet.store.now();
        let (info, keysets) = tokio::try_join!(self.get(&["info"]), self.keysets())?;
        Profile::new(&info, keysets, asked_at, self.wallet.store.now())
    }

    async fn keysets(&self) -> Result<Vec<KeySetInfo>, MintError> {
        let mut keysets = keysets_in::<KeySetInfo>(self.get(&["keysets"]).await?)?;
        for keyset in &mut keysets {
            // NUT-13 has no derivation for a base64 id, so no new proof is made in such a keyset.
            keyset.active &= base64_id::original(&keyset.id.to_bytes()).is_none();
            // Nutshell writes 0 for "never".
            keyset.final_expiry.take_if(|expiry| *expiry == 0);
        }
        Ok(keysets)
    }

    pub async fn keyset(&self, id: Id) -> Result<KeySet, MintError> {
        let name = match base64_id::original(&id.to_bytes()) {
            Some(original) => original.replace('+', "-").replace('/', "_"),
            None => id.to_string(),
        };
        let served = keysets_in::<KeySet>(self.get(&["keys", &name]).await?)?;
        let asked_for = served.into_iter().find(|keyset| keyset.id == id);
        asked_for.ok_or(MintError::BadReply("it lacks the keys that were asked for"))
    }

    pub async fn states(&self, ys: &[PublicKey]) -> Result<Vec<cashu::State>, MintError> {
        #[derive(Deserialize)]
        struct Reply {
            states: Vec<StateEntry>,
        }
        #[derive(Deserialize)]
        struct StateEntry {
            #[serde(rename = "Y")]
            y: String,
            state: cashu::State,
        }
        let reply: Reply = self.ask(&["checkstate"], json!({ "Ys": ys }), time_for(ys.len())).await?;
        let by_y: HashMap<_, _> = reply.states.into_iter().map(|entry| (entry.y, entry.state)).collect();
        let states = ys.iter().map(|y| by_y.get(&y.to_hex()).copied()).collect::<Option<_>>();
        states.ok_or(MintError::BadReply("it lacks the state of a proof"))
    }

    pub async fn restore(&self, outputs: &[BlindedMessage]) -> Result<BlindSignatures, MintError> {
        let reply: cashu::RestoreResponse =
            self.ask(&["restore"], json!({ "outputs": outputs }), time_for(outputs.len())).await?;
        pair(&reply.outputs, reply.signatures)
    }

    pub async fn swap(&self, inputs: &[Proof], outputs: &[BlindedMessage]) -> Result<BlindSignatures, MintError> {
        let mut body = json!({ "inputs": inputs, "outputs": outputs });
        base64_id::swap_out(&mut body["inputs"]);
        let reply: cashu::SwapResponse = self.post(SWAP_PATH, body, time_for(inputs.len() + outputs.len())).await?;
        pair(outputs, reply.signatures)
    }

    /// Asks for a mint quote. With a `lock`, only that key's signature mints it (NUT-20).
    pub async fn new_mint_quote(
        &self,
        amount: Amount,
        unit: &CurrencyUnit,
        lock: Option<PublicKey>,
    ) -> Result<QuoteReply, MintError> {
        let mut body = json!({ "amount": amount, "unit": unit });
        if let Some(key) = lock {
            body["pubkey"] = json!(key);
        }
        self.post(&["mint", "quote", "bolt11"], body, 2 * QUESTION_TIME).await
    }

    pub async fn mint_quote(&self, quote: &str) -> Result<QuoteReply, MintError> {
        self.get(&["mint", "quote", "bolt11", quote]).await
    }

    pub async fn mint(&self, request: &MintRequest<String>) -> Result<BlindSignatures, MintError> {
        let reply: cashu::MintResponse = self.post(MINT_PATH, json!(request), time_for(request.outputs.len())).await?;
        pair(&request.outputs, reply.signatures)
    }

    /// Asks for a melt quote. `msat` is for an invoice that names no amount (NUT-23).
    pub async fn new_melt_quote(
        &self,
        invoice: &str,
        unit: &CurrencyUnit,
        msat: Option<u64>,
    ) -> Result<QuoteReply, MintError> {
        let mut body = json!({ "request": invoice, "unit": unit });
        if let Some(msat) = msat {
            body["options"] = json!({ "amountless": { "amount_msat": msat } });
        }
        self.post(&["melt", "quote", "bolt11"], body, 2 * QUESTION_TIME).await
    }

    pub async fn melt_quote(&self, quote: &str) -> Result<QuoteReply, MintError> {
        self.get(&["melt", "quote", "bolt11", quote]).await
    }

    pub async fn melt(
        &self,
        quote: &str,
        inputs: &[Proof],
        outputs: &[BlindedMessage],
    ) -> Result<QuoteReply, MintError> {
        self.post(MELT_PATH, json!({ "quote": quote, "inputs": inputs, "outputs": outputs }), PAYMENT_TIME).await
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, MintError> {
        self.call(path, Request::get(self.base.join(path)), QUESTION_TIME).await
    }

    /// Posts a question, which changes nothing at the mint.
    async fn ask<T: DeserializeOwned>(&self, path: &[&str], body: Value, time: Duration) -> Result<T, MintError> {
        self.call(path, Request::post_json(self.base.join(path), &body).repeatable(), time).await
    }

    async fn post<T: DeserializeOwned>(&self, path: &[&str], body: Value, time: Duration) -> Result<T, MintError> {
        self.call(path, Request::post_json(self.base.join(path), &body), time).await
    }

    async fn call<T: DeserializeOwned>(&self, path: &[&str], request: Request, time: Duration) -> Result<T, MintError> {
        #[derive(Deserialize)]
        struct ErrorBody {
            code: u32,
            #[serde(default)]
            detail: String,
        }
        self.check_not_silenced(path)?;
        let response = self.wallet.net.send(request, Limits { time, bytes: MAX_REPLY }).await?;
        if response.status == 429 {
            return Err(self.fall_silent(path, response.retry_after.unwrap_or(CLEARING_SILENCE)));
        }
        if response.is_success() {
            return serde_json::from_slice(&response.body)
                .map_err(|_| MintError::BadReply("it is not the JSON that the NUTs describe"));
        }
        Err(match serde_json::from_slice(&response.body) {
            Ok(ErrorBody { code, detail }) if (400..429).contains(&response.status) => {
                MintError::refused(code, &detail)
            }
            _ if response.status == 401 => MintError::NeedsLogin,
            _ => MintError::Status(response.status),
        })
    }

    fn fall_silent(&self, path: &[&str], asked_for: Duration) -> MintError {
        match self.wallet.store.write(|db| db.keep_silent(&self.url, &path.join("/"), asked_for)) {
            Ok(stored) => MintError::RateLimited(stored),
            Err(error) => {
                tracing::warn!("a mint's rate limit was not stored: {error}");
                MintError::RateLimited(CLEARING_SILENCE)
            }
        }
    }
}

/// The keysets of a reply that this wallet can read. One of a later version is left out.
fn keysets_in<T: DeserializeOwned>(mut reply: Value) -> Result<Vec<T>, MintError> {
    let listed = reply.get_mut("keysets").and_then(Value::as_array_mut);
    let mut keysets = Vec::new();
    for keyset in listed.ok_or(MintError::BadReply("it lists no keysets"))? {
        // NUT-01 allows a null fee, and the `cashu` crate does not.
        if let Some(fields) = keyset.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        base64_id::swap_in(keyset);
        keysets.extend(serde_json::from_value(keyset.take()).ok());
    }
    Ok(keysets)
}

fn time_for(items: usize) -> Duration {
    QUESTION_TIME + TIME_PER_ITEM * items as u32
}

fn pair(outputs: &[BlindedMessage], signatures: Vec<BlindSignature>) -> Result<BlindSignatures, MintError> {
    if outputs.len() != signatures.len() {
        return Err(MintError::BadReply("it has the wrong number of signatures"));
    }
    Ok(outputs.iter().map(|output| output.blinded_secret).zip(signatures).collect())
}
