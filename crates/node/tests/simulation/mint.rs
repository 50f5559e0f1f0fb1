//! A mint with real keys and the `cashu` crate's check of locks, and wallets whose calls are safe to repeat.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use cashu::dhke::{blind_message, construct_proofs, sign_message};
use cashu::{BlindSignature, CurrencyUnit, Id, KeySet, Proof, SecretKey, State, Token, secret::Secret};
use earnest_protocol::escrow::MintReport;
use earnest_protocol::{Amount, Features, Hash32, KeySecret, Lock, MintUrl, TokenText, Unlock};
use nostr::Timestamp;
use rand::{Rng, rngs::StdRng};

use crate::world::Who;

/// The mint's two possible keysets: one without a fee, and one at 100 ppk.
static KEYSETS: LazyLock<[KeySet; 2]> = LazyLock::new(|| {
    let keys = cashu::Keys::new((0..9).map(|bit| ((1u64 << bit).into(), key_for(1 << bit).public_key())).collect());
    [0, 100].map(|input_fee_ppk| {
        let unit = CurrencyUnit::Sat;
        let id = Id::v2_from_data(&keys, &unit, input_fee_ppk, None);
        KeySet { id, unit, active: Some(true), keys: keys.clone(), input_fee_ppk, final_expiry: None }
    })
});

fn key_for(amount: u64) -> SecretKey {
    SecretKey::from_slice(&[amount.ilog2() as u8 + 100; 32]).unwrap()
}

pub fn url() -> MintUrl {
    "https://mint.test".parse().unwrap()
}

pub struct Locked {
    pub proofs: Vec<Proof>,
    pub lock: Lock,
    pub is_forged: bool,
    pub spent: Option<Spent>,
    /// The ways for which someone has shown a witness that opens it, whether or not it was still unspent.
    pub opened: BTreeSet<Way>,
}

/// Which path of a lock is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Paid,
    Returned,
    Refunded,
}

#[derive(Debug, Clone, Copy)]
pub struct Spent {
    pub by: Who,
    pub way: Way,
    pub netted: u64,
    pub at: Timestamp,
}

pub struct Mint {
    keyset: &'static KeySet,
    /// Every token that has been locked, by its text.
    pub locked: BTreeMap<String, Locked>,
    /// What each party has gained or lost.
    pub balances: BTreeMap<Who, i64>,
    pub fees: u64,
}

impl Mint {
    pub fn new(has_fee: bool) -> Self {
        Self { keyset: &KEYSETS[usize::from(has_fee)], locked: BTreeMap::new(), balances: BTreeMap::new(), fees: 0 }
    }

    fn fee_on(&self, proofs: usize) -> u64 {
        (proofs as u64 * self.keyset.input_fee_ppk).div_ceil(1000)
    }

    /// Issues a locked token. A forged one costs nothing, and is signed with a key that is not the mint's.
    pub fn lock(&mut self, payer: Who, lock: Lock, net: u64, is_forged: bool, rng: &mut StdRng) -> TokenText {
        let gross = (net..).find(|gross| *gross >= net + self.fee_on(gross.count_ones() as usize)).unwrap();
        let issue = |amount: u64| {
            let secret = Secret::new(lock.secret(&rng.r#gen()));
            let key = key_for(if is_forged { 2 * amount } else { amount });
            let factor = SecretKey::from_slice(&Hash32::of(secret.as_bytes()).0).ok();
            let (blinded, factor) = blind_message(secret.as_bytes(), factor).unwrap();
            let signed = sign_message(&key, &blinded).unwrap();
            let signature = BlindSignature::new(amount.into(), signed, self.keyset.id, &blinded, &key).unwrap();
            construct_proofs(vec![signature], vec![factor], vec![secret], &self.keyset.keys).unwrap().remove(0)
        };
        let proofs: Vec<_> = (0..9).map(|bit| gross & (1 << bit)).filter(|amount| *amount > 0).map(issue).collect();
        let token = Token::new(url(), proofs.clone(), None, CurrencyUnit::Sat).to_string();
        *self.balances.entry(payer).or_default() -= if is_forged { 0 } else { gross as i64 };
        self.locked.insert(token.clone(), Locked { proofs, lock, is_forged, spent: None, opened: BTreeSet::new() });
        TokenText::new(token)
    }

    pub fn is_spent(&self, token: &TokenText) -> bool {
        self.locked[token.expose()].spent.is_some()
    }

    pub fn report<'a>(&self, tokens: impl IntoIterator<Item = &'a TokenText>) -> MintReport {
        let states = tokens.into_iter().flat_map(|token| {
            let state = if self.is_spent(token) { State::Spent } else { State::Unspent };
            self.locked[token.expose()].proofs.iter().map(move |proof| (proof.y().unwrap(), state))
        });
        MintReport {
            features: Features::new(Some("cdk-mintd/0.18.3"), 1..=14, true),
            clock_offset: None,
            keysets: vec![self.keyset.clone()],
            states: states.collect(),
        }
    }

    /// Spends a token as its payee. The Oracles' part, if it needs one, and the keys have to open its lock.
    pub fn redeem(
        &mut self,
        who: Who,
        token: &TokenText,
        unlock: Option<&Unlock>,
        keys: &[KeySecret],
        now: Timestamp,
    ) -> Amount {
        assert!(self.opens(token, Way::Paid, unlock, keys), "invariant 3: a release does not open its lock");
        self.spend(who, token, Way::Paid, now)
    }

    /// Spends a token that was returned. As at many mints, that is refused after the locktime.
    pub fn take_back(
        &mut self,
        who: Who,
        token: &TokenText,
        unlock: &Unlock,
        keys: &[KeySecret],
        now: Timestamp,
    ) -> Amount {
        assert!(self.opens(token, Way::Returned, Some(unlock), keys), "invariant 2: a return does not open its lock");
        let locked = &self.locked[token.expose()];
        if locked.spent.is_none() && now > locked.lock.locktime {
            return Amount::ZERO;
        }
        self.spend(who, token, Way::Returned, now)
    }

    fn opens(&mut self, token: &TokenText, way: Way, unlock: Option<&Unlock>, keys: &[KeySecret]) -> bool {
        let locked = self.locked.get_mut(token.expose()).unwrap();
        let is_opened = |(place, mut proof): (usize, Proof)| {
            match unlock {
                None => {}
                Some(Unlock::Preimage(preimage)) => proof.add_preimage(hex::encode(preimage.expose())),
                Some(Unlock::Signatures(signers)) => {
                    let signatures = signers.iter().map(|signatures| signatures[place].to_string()).collect();
                    proof.witness = Some(cashu::P2PKWitness { signatures }.into());
                }
                Some(Unlock::Share { signatures, .. }) => {
                    proof.witness = Some(cashu::P2PKWitness { signatures: vec![signatures[place].to_string()] }.into());
                }
            }
            keys.iter().for_each(|key| proof.sign_p2pk(key.expose().clone()).unwrap());
            if let Some(Unlock::Preimage(_)) = unlock {
                proof.verify_htlc().is_ok()
            } else {
                proof.verify_p2pk().is_ok()
            }
        };
        // A call that is repeated has the same witness.
        !locked.opened.insert(way) || locked.proofs.iter().cloned().enumerate().all(is_opened)
    }

    /// Takes a token back, or gives `None` before its locktime.
    pub fn refund(&mut self, who: Who, token: &TokenText, key: cashu::PublicKey, now: Timestamp) -> Option<Amount> {
        let lock = &self.locked[token.expose()].lock;
        assert_eq!(lock.refund, key, "invariant 15: the Requester has lost its refund key");
        (now > lock.locktime).then(|| self.spend(who, token, Way::Refunded, now))
    }

    /// What spending a token nets: zero if it has gone elsewhere or another way. A repeat gives the same again.
    fn spend(&mut self, by: Who, token: &TokenText, way: Way, at: Timestamp) -> Amount {
        let fee = self.fee_on(self.locked[token.expose()].proofs.len());
        let locked = self.locked.get_mut(token.expose()).unwrap();
        if locked.spent.is_none() && !locked.is_forged {
            let netted = locked.proofs.iter().map(|proof| proof.amount.to_u64()).sum::<u64>() - fee;
            locked.spent = Some(Spent { by, way, netted, at });
            self.fees += fee;
            *self.balances.entry(by).or_default() += netted as i64;
        }
        locked.spent.filter(|spent| spent.by == by && spent.way == way).map_or(0, |spent| spent.netted).into()
    }
}
