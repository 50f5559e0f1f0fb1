//! Mints and spends proofs with no wallet in between, so that tests can hand a wallet exactly what they choose and
//! check what it hands back.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use cashu::dhke::construct_proofs;
use cashu::secret::Secret;
use cashu::{Amount, CurrencyUnit, KeysResponse, KeysetResponse, MintUrl, PreMintSecrets, Proof, SwapResponse, Token};
use earnest_protocol::{Hash32, Lock, Spenders};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const MOST_AT_ONCE: usize = 1000;

pub struct Issuer {
    client: reqwest::Client,
    mint: MintUrl,
    /// What tokens say that their mint is, which may be a proxy in front of it.
    named: MintUrl,
    pub unit: CurrencyUnit,
    /// The network on which it pays the mint's invoices, unless those pay themselves.
    pub lightning: Option<crate::Lightning>,
}

impl Issuer {
    pub fn new(mint: &MintUrl, named: &MintUrl) -> anyhow::Result<Self> {
        let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build()?;
        Ok(Self { client, mint: mint.clone(), named: named.clone(), unit: CurrencyUnit::Sat, lightning: None })
    }

    /// One proof for each amount, each a power of two.
    pub async fn proofs(&self, amounts: &[u64]) -> anyhow::Result<Vec<Proof>> {
        self.proofs_with(amounts, Secret::generate).await
    }

    pub async fn proofs_with(&self, amounts: &[u64], secret: impl Fn() -> Secret) -> anyhow::Result<Vec<Proof>> {
        let keyset = self.active_keyset().await?;
        let mut proofs = Vec::new();
        for amounts in amounts.chunks(MOST_AT_ONCE) {
            let quote: Value = self
                .call("v1/mint/quote/bolt11", Some(json!({ "amount": amounts.iter().sum::<u64>(), "unit": self.unit })))
                .await?;
            if let Some(network) = &self.lightning {
                network.pay(quote["request"].as_str().context("the quote has no invoice")?)?;
            }
            let quote = quote["quote"].as_str().context("the quote has no id")?;
            while self.call::<Value>(&format!("v1/mint/quote/bolt11/{quote}"), None).await?["state"] != "PAID" {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            let outputs = PreMintSecrets::from_secrets(
                keyset.id,
                amounts.iter().copied().map(Amount::from).collect(),
                amounts.iter().map(|_| secret()).collect(),
            )?;
            let signed: SwapResponse = self
                .call("v1/mint/bolt11", Some(json!({ "quote": quote, "outputs": outputs.blinded_messages() })))
                .await?;
            proofs.extend(construct_proofs(signed.signatures, outputs.rs(), outputs.secrets(), &keyset.keys)?);
        }
        Ok(proofs)
    }

    pub fn token(&self, proofs: &[Proof]) -> String {
        Token::new(self.named.clone(), proofs.to_vec(), None, self.unit.clone()).to_string()
    }

    /// One token for each amount, each a power of two.
    pub async fn tokens(&self, amounts: &[u64]) -> anyhow::Result<Vec<String>> {
        Ok(self.proofs(amounts).await?.chunks(1).map(|proof| self.token(proof)).collect())
    }

    pub async fn proofs_in(&self, token: &Token) -> anyhow::Result<Vec<Proof>> {
        Ok(token.proofs(&self.call::<KeysetResponse>("v1/keysets", None).await?.keysets)?)
    }

    /// Spends a token at the mint, which is the only proof that it is money, and gives its face value.
    pub async fn spend(&self, token: &str) -> anyhow::Result<u64> {
        let keysets = self.call::<KeysetResponse>("v1/keysets", None).await?.keysets;
        let (all, active) = (token.parse::<Token>()?.proofs(&keysets)?, self.active_keyset().await?.id);
        let value = |proofs: &[Proof]| proofs.iter().map(|proof| proof.amount.to_u64()).sum::<u64>();
        for proofs in all.chunks(MOST_AT_ONCE - 1) {
            // With a proof of our own, even dust covers its fee.
            let inputs = [proofs, &self.proofs(&[1 << 13]).await?].concat();
            let ppk = |proof: &Proof| {
                keysets.iter().find(|keyset| keyset.id == proof.keyset_id).map_or(0, |keyset| keyset.input_fee_ppk)
            };
            let net = value(&inputs) - inputs.iter().map(ppk).sum::<u64>().div_ceil(1000);
            let amounts: Vec<Amount> =
                (0..63).map(|bit| net & 1 << bit).filter(|part| *part > 0).map(Into::into).collect();
            let outputs = PreMintSecrets::from_secrets(
                active,
                amounts.clone(),
                amounts.iter().map(|_| Secret::generate()).collect(),
            )?;
            self.call::<Value>("v1/swap", Some(json!(cashu::SwapRequest::new(inputs, outputs.blinded_messages()))))
                .await?;
        }
        Ok(value(&all))
    }

    /// How long the mint takes over the two swaps of a bounty of 100 sats: locking its escrow and fee with change, and
    /// redeeming the escrow. Only the two requests are timed.
    pub async fn time_an_escrow(&self) -> anyhow::Result<Duration> {
        let (keyset, worker, preimage) = (self.active_keyset().await?, cashu::SecretKey::generate(), [7; 32]);
        let spenders = Spenders::Htlc { hash: Hash32::of(&preimage), worker: worker.public_key() };
        let lock = Lock {
            spenders,
            return_keys: Vec::new(),
            nonce_prefix: Vec::new(),
            locktime: nostr::Timestamp::now() + 3600,
            refund: cashu::SecretKey::generate().public_key(),
        };
        let (mut proofs, mut time) = (self.proofs(&[128]).await?, Duration::ZERO);
        for (amounts, locked) in [(&[64, 32, 4, 1, 4, 16, 4, 2][..], 5), (&[64, 32, 4], 0)] {
            let secret =
                |place| if place < locked { Secret::new(lock.secret(&rand::random())) } else { Secret::generate() };
            let (secrets, amounts) =
                ((0..amounts.len()).map(secret).collect(), amounts.iter().copied().map(Amount::from));
            let outputs = PreMintSecrets::from_secrets(keyset.id, amounts.collect(), secrets)?;
            let (request, began) = (json!(cashu::SwapRequest::new(proofs, outputs.blinded_messages())), Instant::now());
            let signed: SwapResponse = self.call("v1/swap", Some(request)).await?;
            time += began.elapsed();
            proofs = construct_proofs(signed.signatures, outputs.rs(), outputs.secrets(), &keyset.keys)?;
            proofs.truncate(4);
            for proof in &mut proofs {
                proof.add_preimage(hex::encode(preimage));
                proof.sign_p2pk(worker.clone())?;
            }
        }
        Ok(time)
    }

    pub async fn active_keyset(&self) -> anyhow::Result<cashu::KeySet> {
        let active = self.call::<KeysResponse>("v1/keys", None).await?.keysets;
        active.into_iter().find(|keyset| keyset.unit == self.unit).context("the mint has no keyset in this unit")
    }

    async fn call<T: DeserializeOwned>(&self, path: &str, body: Option<Value>) -> anyhow::Result<T> {
        let url = self.mint.join(path)?;
        let response = body
            .map_or_else(|| self.client.get(url.clone()), |body| self.client.post(url.clone()).json(&body))
            .send()
            .await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{path}: {status} {text}");
        Ok(serde_json::from_str(&text)?)
    }
}
