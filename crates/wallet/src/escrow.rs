//! Locking money for someone else, and collecting what is locked for us. Each call takes an idempotency key, so that
//! a caller that stores its own state elsewhere can simply repeat it after a crash.

use std::collections::HashMap;

use cashu::secret::Secret;
use cashu::{Amount, CurrencyUnit, Id, KeySet, MintUrl, PublicKey, SecretKey, nut10};
use rand::Rng;

use crate::batch::y_of;
use crate::fees::{split_netting, total};
use crate::mint::Mint;
use crate::receive::{Entry, Scope, Trigger};
use crate::send::{Spend, Wanted, cover};
use crate::{Error, Kind, Operation, State, Token, TokenError, Wallet};

/// One token of a lock.
pub struct LockedPart<'a> {
    /// What its payee is left with after the mint's fee.
    pub net: Amount,
    pub most_proofs: usize,
    /// Writes a proof's secret around a random nonce.
    pub secret: &'a (dyn Fn(&[u8; 32]) -> String + Sync),
}

/// What a mint has just said about itself and some tokens.
#[derive(Debug, Clone)]
pub struct Inspection {
    pub nuts: Vec<u8>,
    pub clock_offset: Option<u64>,
    /// Those that the tokens name and the mint has.
    pub keysets: Vec<KeySet>,
    /// By each proof's `Y`.
    pub states: HashMap<PublicKey, cashu::State>,
}

/// What opens an escrow, besides the signatures of its payee.
pub enum Release<'a> {
    Preimage([u8; 32]),
    /// Gives the others' signatures, in hex, on a proof's secret.
    Signatures(&'a (dyn Fn(&[u8]) -> Vec<String> + Sync)),
}

impl Wallet {
    /// Locks sats in one swap and gives one token for each part. Their keyset lasts until `needed_until`, and with
    /// the fee they take no more than `most_cost`.
    pub async fn lock(
        &self,
        key: &str,
        mint: &MintUrl,
        parts: &[LockedPart<'_>],
        nuts: &[u8],
        needed_until: u64,
        most_cost: Option<Amount>,
    ) -> Result<Vec<String>, Error> {
        let _lock = self.lock_mint(mint).await?;
        let mut mint = Mint::cached(self, mint)?;
        match mint.earlier(Some(key), Kind::Lock).await? {
            Some(earlier) if earlier.state == State::Finalized => return Ok(earlier.details.tokens),
            Some(_) => return Err(Error::KeyUsed),
            None => mint.resume_open_batches().await?,
        }
        mint.refresh_if_stale().await?;
        mint.profile.require(nuts)?;
        let spend =
            Spend { kind: Kind::Lock, unit: &CurrencyUnit::Sat, idempotency_key: Some(key), needed_until, most_cost };
        let locked = mint.spend(&spend, |keyset, held, _| {
            let amounts = |part: &LockedPart| {
                split_netting(part.net.to_u64(), keyset.info.input_fee_ppk, &keyset.denominations, part.most_proofs)
            };
            let amounts: Vec<_> = parts.iter().map(amounts).collect::<Option<_>>().ok_or(Error::BadAmount)?;
            let inputs = cover(held, total(amounts.iter().flatten().copied()))?;
            let wanted = parts.iter().zip(amounts).map(|(part, amounts)| {
                Wanted::Locked(
                    amounts
                        .into_iter()
                        .map(|amount| (amount, Secret::new((part.secret)(&rand::thread_rng().r#gen()))))
                        .collect(),
                )
            });
            Ok((inputs, wanted.collect()))
        });
        Ok(locked.await?.details.tokens)
    }

    /// Makes sure that no lock is made under this key from now on, by any process. If one was, gives its tokens.
    pub async fn forgo_lock(&self, key: &str, mint: &MintUrl) -> Result<Option<Vec<String>>, Error> {
        let _lock = self.lock_mint(mint).await?;
        let earlier = match Mint::cached(self, mint) {
            Ok(mut mint) => mint.earlier(Some(key), Kind::Lock).await?,
            Err(_) => self.store.read(|db| db.operation_with_key(key))?,
        };
        if earlier.is_none() {
            let never = Operation::new(Kind::Lock, State::Cancelled, mint, &CurrencyUnit::Sat, Amount::ZERO);
            self.store.write(|db| db.add_operation(never, Some(key)))?;
        }
        Ok(earlier.filter(|lock| lock.state == State::Finalized).map(|lock| lock.details.tokens))
    }

    /// Asks a trusted mint afresh about tokens, without spending them.
    pub async fn inspect(&self, mint: &MintUrl, tokens: &[Token]) -> Result<Inspection, Error> {
        let (mut mint, asking) = (Mint::cached(self, mint)?, Mint::cached(self, mint)?);
        let proofs = || tokens.iter().flat_map(|token| &token.proofs);
        let ys: Vec<_> = proofs().map(|proof| y_of(&proof.secret)).collect();
        let (_, states) = tokio::try_join!(mint.refresh(), async { Ok(asking.states(&ys).await?) })?;

        let named: HashMap<Id, _> = proofs()
            .filter_map(|proof| mint.profile.keyset_named(&proof.keyset_id))
            .map(|info| (info.id, info.clone()))
            .collect();
        let mut keysets = Vec::new();
        for (id, info) in named {
            let keys = (*mint.keys(id).await?).clone();
            keysets.push(KeySet {
                id,
                unit: info.unit,
                active: Some(info.active),
                keys,
                input_fee_ppk: info.input_fee_ppk,
                final_expiry: info.final_expiry,
            });
        }
        Ok(Inspection {
            nuts: mint.profile.nuts,
            clock_offset: mint.profile.clock_offset,
            keysets,
            states: ys.into_iter().zip(states).collect(),
        })
    }

    /// Whether a trusted mint shows every proof of the token as spent.
    pub async fn is_spent(&self, token: &Token) -> Result<bool, Error> {
        let ys: Vec<_> = token.proofs.iter().map(|proof| y_of(&proof.secret)).collect();
        Ok(Mint::cached(self, &token.mint)?.states(&ys).await?.iter().all(|state| *state == cashu::State::Spent))
    }

    /// Collects an escrow in a swap of its own, and gives what that netted: zero if someone else had spent it.
    pub async fn redeem_escrow(
        &self,
        key: &str,
        escrow: Token,
        release: Release<'_>,
        signers: &[&SecretKey],
    ) -> Result<Amount, Error> {
        self.collect(key, Entry::unchecked(witnessed(escrow, Some(release), signers)?, Kind::Redeem)).await
    }

    /// Takes back what is unspent of our own locked tokens, once their locktime has passed, and gives what that netted.
    pub async fn refund(&self, key: &str, tokens: Vec<Token>, signer: &SecretKey) -> Result<Amount, Error> {
        let all = tokens.into_iter().reduce(|all, token| Token { proofs: [all.proofs, token.proofs].concat(), ..all });
        let all = all.ok_or(TokenError::Empty)?;
        // The usual case, an escrow that was collected, should leave no failed refund in the history.
        if self.store.read(|db| db.operation_with_key(key))?.is_none() && self.is_spent(&all).await? {
            return Ok(Amount::ZERO);
        }
        self.collect(key, Entry::unchecked(witnessed(all, None, &[signer])?, Kind::Refund)).await
    }

    /// Queues a fee that is locked to `signer`. A small one waits for others to share a swap with, until `redeem_by`.
    pub async fn collect_fee(
        &self,
        key: &str,
        fee: Token,
        signer: &SecretKey,
        redeem_by: u64,
    ) -> Result<Operation, Error> {
        let mut entry = Entry::unchecked(witnessed(fee, None, &[signer])?, Kind::Fee);
        entry.operation.details.deadline = Some(redeem_by);
        let queued = self.queue_once(key, entry)?;
        self.work_queue(&queued.mint, &Scope::Fresh([queued.id].into(), vec![queued.unit]), Trigger::Receive).await?;
        self.operation(queued.id)
    }

    async fn collect(&self, key: &str, mut entry: Entry) -> Result<Amount, Error> {
        entry.operation.details.alone = true;
        let queued = self.queue_once(key, entry)?;
        self.work_queue(&queued.mint, &Scope::Only(queued.id), Trigger::Redeem).await?;
        let parts = self.store.read(|db| Ok([vec![db.operation(queued.id)?], db.parts_of(queued.id)?].concat()))?;
        let is_open = |part: &&Operation| {
            part.state == State::Executing
                || part.deferred_reason.is_some_and(|reason| reason != crate::DeferredReason::Dust)
        };
        if let Some(open) = parts.iter().find(is_open) {
            let cause = open.cause.clone().or(open.deferred_reason.map(|reason| reason.to_string()));
            return Err(Error::Unfinished { id: open.id, cause: cause.unwrap_or_default() });
        }
        let finalized = parts.iter().filter(|part| part.state == State::Finalized);
        Ok(total(finalized.map(|part| part.amount.to_u64() - part.fee.to_u64())).into())
    }

    fn queue_once(&self, key: &str, mut entry: Entry) -> Result<Operation, Error> {
        entry.operation.details.locked_to_us = true;
        self.store.write(|db| match db.operation_with_key(key)? {
            Some(earlier) if earlier.kind == entry.operation.kind => Ok(earlier),
            Some(_) => Err(Error::KeyUsed),
            None => db.operation(entry.store(db, Some(key))?.0),
        })
    }
}

/// Signs every proof. An HTLC also gets the preimage, which for a refund is empty: the one form that all mints take.
fn witnessed(mut token: Token, release: Option<Release>, signers: &[&SecretKey]) -> Result<Token, Error> {
    for proof in &mut token.proofs {
        let (preimage, mut signatures) = match &release {
            None => Default::default(),
            Some(Release::Preimage(preimage)) => (hex::encode(preimage), Vec::new()),
            Some(Release::Signatures(on)) => (String::new(), on(proof.secret.as_bytes())),
        };
        for signer in signers {
            signatures.push(signer.sign(proof.secret.as_bytes()).map_err(|_| Error::MissingKey)?.to_string());
        }
        proof.witness = Some(match nut10::Secret::try_from(&proof.secret).map_err(|_| Error::BadLock)?.kind() {
            nut10::Kind::HTLC => cashu::HTLCWitness { preimage, signatures: Some(signatures) }.into(),
            nut10::Kind::P2PK => cashu::P2PKWitness { signatures }.into(),
        });
    }
    Ok(token)
}
