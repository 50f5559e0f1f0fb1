//! A mint with real keys and the `cashu` crate's check of locks, and wallets whose calls are safe to repeat.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use cashu::dhke::{blind_message, construct_proofs, sign_message};
use cashu::{BlindSignature, CurrencyUnit, Id, KeySet, Proof, SecretKey, State, Token, secret::Secret};
use earnest_protocol::escrow::MintReport;
use earnest_protocol::{Amount, Features, Hash32, Lock, MintUrl, TokenText};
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
    /// Who took it, and what that netted.
    pub spent: Option<(Who, u64)>,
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
        self.locked.insert(token.clone(), Locked { proofs, lock, is_forged, spent: None });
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

    /// Spends a token. `witness` gets each proof with its place, and has to open its lock.
    pub fn redeem(&mut self, who: Who, token: &TokenText, witness: impl Fn(usize, &mut Proof)) -> Amount {
        for (place, mut proof) in self.locked[token.expose()].proofs.iter().cloned().enumerate() {
            witness(place, &mut proof);
            assert!(
                proof.verify_p2pk().is_ok() || proof.verify_htlc().is_ok(),
                "invariant 3: a release does not open its lock"
            );
        }
        self.spend(who, token)
    }

    /// Takes a token back, or gives `None` before its locktime.
    pub fn refund(&mut self, who: Who, token: &TokenText, key: cashu::PublicKey, now: Timestamp) -> Option<Amount> {
        let lock = &self.locked[token.expose()].lock;
        assert_eq!(lock.refund, key, "invariant 15: the Requester has lost its refund key");
        (now > lock.locktime).then(|| self.spend(who, token))
    }

    /// What spending a token nets: zero if someone else has it. For the one who has, a repeat gives the same again.
    fn spend(&mut self, who: Who, token: &TokenText) -> Amount {
        let fee = self.fee_on(self.locked[token.expose()].proofs.len());
        let locked = self.locked.get_mut(token.expose()).unwrap();
        if locked.spent.is_none() && !locked.is_forged {
            let net = locked.proofs.iter().map(|proof| proof.amount.to_u64()).sum::<u64>() - fee;
            locked.spent = Some((who, net));
            self.fees += fee;
            *self.balances.entry(who).or_default() += net as i64;
        }
        locked.spent.filter(|(taker, _)| *taker == who).map_or(0, |(_, net)| net).into()
    }
}
