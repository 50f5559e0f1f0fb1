use std::path::PathBuf;

use anyhow::Result;
use bitcoin::hashes::{Hash, sha256};
use cashu::{Conditions, Proof, SpendingConditions};
use earnest_net::{Net, Network};
use earnest_sandbox::{Fault, FaultProxy, Issuer, Mint, MintConfig, Nutshell, Outside, Payment, invoice};
use earnest_wallet::{
    Amount, Balance, Error, MintUrl, Operation, ReceiveOptions, Refund, Seed, SendAmount, SendRequest, Token, Wallet,
    parse_invoice,
};
use tempfile::TempDir;

#[derive(Clone, Copy)]
pub enum Software {
    Cdk,
    Nutshell(Nutshell),
}

/// A wallet that trusts one mint, which it reaches through a fault proxy.
pub struct Bench {
    pub wallet: Wallet,
    pub url: MintUrl,
    pub proxy: FaultProxy,
    pub issuer: Issuer,
    pub cdk: Option<Mint>,
    _nutshell: Option<Outside>,
    folder: TempDir,
}

pub fn net() -> Net {
    Net::new(Network::Loopback)
}

pub fn trusting() -> ReceiveOptions {
    ReceiveOptions { trust: true, ..ReceiveOptions::default() }
}

pub fn parse(tokens: &[String]) -> Vec<Token> {
    tokens.iter().map(|text| text.parse().unwrap()).collect()
}

impl Bench {
    pub async fn new(software: Software) -> Result<Self> {
        Self::with(software, MintConfig::default()).await
    }

    pub async fn with(software: Software, config: MintConfig) -> Result<Self> {
        let (cdk, nutshell) = match software {
            Software::Cdk => (Some(Mint::start(config).await?), None),
            Software::Nutshell(release) => (None, Some(Outside::nutshell(release, config.fee_ppk).await?)),
        };
        let direct = cdk
            .iter()
            .map(|mint| mint.url.to_string())
            .chain(nutshell.iter().map(|mint| mint.url.to_string()))
            .collect::<String>();
        let (proxy, folder) = (FaultProxy::start(&direct).await?, tempfile::tempdir()?);
        let (url, wallet) =
            (proxy.url.as_str().parse()?, Wallet::create(&folder.path().join("main"), &Seed::generate(), net())?);
        wallet.trust(&url).await?;
        let mut issuer = Issuer::new(&direct.parse()?, &url)?;
        issuer.lightning = cdk.as_ref().and_then(|mint| mint.lightning.clone());
        Ok(Self { wallet, issuer, url, proxy, cdk, _nutshell: nutshell, folder })
    }

    pub fn home(&self) -> PathBuf {
        self.folder.path().join("main")
    }

    /// The same home, as another process would open it.
    pub fn reopen(&self) -> Wallet {
        Wallet::open(&self.home(), net()).unwrap()
    }

    /// A new home, which trusts no mint yet.
    pub fn other_home(&self, name: &str, seed: &Seed) -> Wallet {
        Wallet::create(&self.folder.path().join(name), seed, net()).unwrap()
    }

    pub async fn restored(&self, name: &str) -> Result<Wallet> {
        let wallet = self.other_home(name, self.wallet.seed());
        wallet.trust(&self.url).await?;
        wallet.restore(&self.url, drop).await?;
        Ok(wallet)
    }

    pub async fn fund(&self, amount: u64) -> Result<()> {
        earnest_sandbox::fund(&self.wallet, &self.url, amount, &self.issuer.unit).await
    }

    /// Adds one proof and no small change, so that a send of less needs a swap. Only a bounty's money arrives so.
    pub async fn fund_one_proof(&self, amount: u64) -> Result<()> {
        let key = cashu::SecretKey::generate();
        let lock = SpendingConditions::new_p2pk(cashu::SecretKey::generate().public_key(), Some(refundable_to(&key)));
        let escrow = self.issuer.token(&self.locked(&[amount, 1], &lock).await?).parse()?;
        self.refund(&key.public_key().to_hex(), &escrow, &key).await?;
        self.proxy.take_calls();
        Ok(())
    }

    pub async fn receive(&self, token: &str) -> Result<Operation> {
        Ok(self.wallet.receive(token.parse()?, &ReceiveOptions::default()).await?.operation)
    }

    pub async fn receive_all(&self, tokens: &[String]) -> Result<Vec<Operation>> {
        let receipts = self.wallet.receive_many(parse(tokens), &ReceiveOptions::default()).await?;
        receipts.into_iter().map(|receipt| Ok(receipt?.operation)).collect()
    }

    /// Receives one new token that holds a proof of each amount.
    pub async fn receive_new(&self, amounts: &[u64]) -> Result<Operation> {
        self.receive(&self.issuer.token(&self.issuer.proofs(amounts).await?)).await
    }

    /// Leaves the tokens in the queue, by offering them while the mint is down.
    pub async fn queue(&self, tokens: &[String]) -> Result<Vec<Operation>> {
        self.proxy.set_down(true).await?;
        let queued = self.receive_all(tokens).await;
        self.proxy.set_down(false).await.and(queued)
    }

    pub async fn send(&self, amount: u64) -> Result<Operation> {
        Ok(self.wallet.send(&SendRequest::sats(&self.url, amount)).await?)
    }

    /// Starts a payment that never arrives. Left to itself, the mint would take a minute to say so.
    pub async fn pay_in_vain(&self, sats: u64) -> Result<Operation> {
        self.proxy.set_rule(|call| match call.json() {
            mut melt if call.path.ends_with("/melt/bolt11") => {
                melt["prefer_async"] = true.into();
                Fault::Replace(melt)
            }
            _ => Fault::None,
        });
        Ok(self
            .wallet
            .pay(&self.url, &self.issuer.unit, &parse_invoice(&invoice(sats, Payment::StaysPending))?, None)
            .await?)
    }

    pub async fn refund(&self, key: &str, escrow: &Token, signer: &cashu::SecretKey) -> Result<Amount, Error> {
        let refund = Refund { idempotency_key: key.into(), tokens: vec![escrow.clone()], signer };
        self.wallet.refund(&self.url, vec![refund]).await?.remove(0)
    }

    pub fn now(&self, operation: &Operation) -> Operation {
        self.wallet.operation(operation.id).unwrap()
    }

    /// Spendable, deferred and reserved.
    pub fn balance(&self) -> [u64; 3] {
        let held = self.wallet.balances().unwrap().into_iter().find(|held| held.unit == self.issuer.unit);
        held.map_or([0; 3], |Balance { spendable, deferred, reserved, .. }| {
            [spendable, deferred, reserved].map(Into::into)
        })
    }

    pub async fn locked(&self, amounts: &[u64], lock: &SpendingConditions) -> Result<Vec<Proof>> {
        self.issuer.proofs_with(amounts, || lock.clone().try_into().unwrap()).await
    }

    /// How many of the calls since the last look went to a path that begins so.
    pub fn calls_to(&self, path: &str) -> usize {
        self.proxy.take_calls().iter().filter(|call| call.path.starts_with(path)).count()
    }

    pub fn swaps(&self) -> usize {
        self.calls_to("/v1/swap")
    }

    /// Spends all that the wallet calls spendable at the mint, and gives how much that was.
    pub async fn spend_all(&self) -> Result<u64> {
        self.spend_all_of(&self.wallet).await
    }

    pub async fn spend_all_of(&self, wallet: &Wallet) -> Result<u64> {
        let all =
            SendRequest { amount: SendAmount::All, unit: self.issuer.unit.clone(), ..SendRequest::sats(&self.url, 0) };
        self.issuer.spend(wallet.send(&all).await?.token().unwrap()).await
    }
}

/// The amount less the fee.
pub fn net_of(operation: &Operation) -> u64 {
    operation.amount.to_u64() - operation.fee.to_u64()
}

pub fn hash_lock(preimage: &[u8; 32], conditions: Conditions) -> SpendingConditions {
    SpendingConditions::HTLCConditions { data: sha256::Hash::hash(preimage), conditions: Some(conditions) }
}

/// A locktime that passed a moment ago, after which this key spends.
pub fn refundable_to(key: &cashu::SecretKey) -> Conditions {
    let locktime = Some(cashu::util::unix_time() - 10);
    Conditions { locktime, refund_keys: Some(vec![key.public_key()]), ..Conditions::default() }
}
