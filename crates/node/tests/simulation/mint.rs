//! A mint with real keys and the `cashu` crate's check of locks, and wallets whose calls are safe to repeat.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use cashu::dhke::{blind_message, construct_proofs, sign_message};
use cashu::{BlindSignature, CurrencyUnit, Id, KeySet, Proof, SecretKey, State, Token, secret::Secret};
use earnest_protocol::escrow::MintReport;
use earnest_protocol::message::TokenPlan;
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
    /// The swaps that have spent some of its proofs.
    pub swaps: Vec<Swap>,
    /// The places of the proofs for which someone has shown a witness, by its way, whether or not they were still unspent.
    opened: BTreeSet<(usize, Way)>,
}

impl Locked {
    pub fn opens_both_ways(&self) -> bool {
        self.opened.iter().any(|(place, way)| *way == Way::Paid && self.opened.contains(&(*place, Way::Returned)))
    }

    pub fn swap(&self, way: Way) -> Option<&Swap> {
        self.swaps.iter().find(|swap| swap.way == way)
    }

    /// The places of the proofs that are not spent.
    pub fn unspent(&self) -> Vec<usize> {
        (0..self.proofs.len()).filter(|place| self.swaps.iter().all(|swap| !swap.proofs.contains(place))).collect()
    }

    pub fn sats_in(&self, places: &[usize]) -> u64 {
        places.iter().map(|place| self.proofs[*place].amount.to_u64()).sum()
    }
}

/// Which path of a lock is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Paid,
    Returned,
    Refunded,
}

#[derive(Debug, Clone)]
pub struct Swap {
    /// Their places in the token that was locked.
    pub proofs: Vec<usize>,
    pub by: Who,
    pub way: Way,
    pub netted: u64,
    pub at: Timestamp,
}

pub struct Mint {
    keyset: &'static KeySet,
    /// Every token that has been locked, by its text.
    pub locked: BTreeMap<String, Locked>,
    /// The token that each proof was locked in and its place there, by the hash of its secret.
    origins: BTreeMap<[u8; 32], (String, usize)>,
    /// What each party has gained or lost.
    pub balances: BTreeMap<Who, i64>,
    pub fees: u64,
}

impl Mint {
    pub fn new(has_fee: bool) -> Self {
        Self {
            keyset: &KEYSETS[usize::from(has_fee)],
            locked: BTreeMap::new(),
            origins: BTreeMap::new(),
            balances: BTreeMap::new(),
            fees: 0,
        }
    }

    pub fn fee_on(&self, proofs: usize) -> u64 {
        (proofs as u64 * self.keyset.input_fee_ppk).div_ceil(1000)
    }

    /// Issues a locked token. A forged one costs nothing, and is signed with a key that is not the mint's.
    pub fn lock(&mut self, payer: Who, plan: TokenPlan, is_forged: bool, rng: &mut StdRng) -> TokenText {
        let TokenPlan { lock, net, is_divisible, .. } = plan;
        let split = if is_divisible { split_divisibly } else { split_in_fewest };
        let net = net.to_u64();
        let gross = (net..).find(|gross| *gross >= net + self.fee_on(split(*gross).len())).unwrap();
        let issue = |amount: u64| {
            let secret = Secret::new(lock.secret(&rng.r#gen()));
            let key = key_for(if is_forged { 2 * amount } else { amount });
            let factor = SecretKey::from_slice(&Hash32::of(secret.as_bytes()).0).ok();
            let (blinded, factor) = blind_message(secret.as_bytes(), factor).unwrap();
            let signed = sign_message(&key, &blinded).unwrap();
            let signature = BlindSignature::new(amount.into(), signed, self.keyset.id, &blinded, &key).unwrap();
            construct_proofs(vec![signature], vec![factor], vec![secret], &self.keyset.keys).unwrap().remove(0)
        };
        let proofs: Vec<_> = split(gross).into_iter().map(issue).collect();
        let token = Token::new(url(), proofs.clone(), None, CurrencyUnit::Sat).to_string();
        *self.balances.entry(payer).or_default() -= if is_forged { 0 } else { gross as i64 };
        for (place, proof) in proofs.iter().enumerate() {
            self.origins.insert(Hash32::of(proof.secret.as_bytes()).0, (token.clone(), place));
        }
        self.locked
            .insert(token.clone(), Locked { proofs, lock, is_forged, swaps: Vec::new(), opened: BTreeSet::new() });
        TokenText::new(token)
    }

    /// The locked token that this one is all or part of, and the places of its proofs there.
    fn origin_of(&self, token: &TokenText) -> (String, Vec<usize>) {
        let origins = Vec::from_iter(token.digests().iter().map(|digest| &self.origins[&digest.0]));
        (origins[0].0.clone(), origins.iter().map(|(_, place)| *place).collect())
    }

    /// Whether every proof of a locked token is spent.
    pub fn is_spent(&self, token: &TokenText) -> bool {
        self.locked[token.expose()].unspent().is_empty()
    }

    pub fn report<'a>(&self, tokens: impl IntoIterator<Item = &'a TokenText>) -> MintReport {
        let states = tokens.into_iter().flat_map(|token| {
            let locked = &self.locked[token.expose()];
            let unspent = locked.unspent();
            let state_of = move |place| if unspent.contains(&place) { State::Unspent } else { State::Spent };
            locked.proofs.iter().enumerate().map(move |(place, proof)| (proof.y().unwrap(), state_of(place)))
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

    /// Spends a token that was returned. As at many mints, that takes the refund key after the locktime.
    pub fn take_back(
        &mut self,
        who: Who,
        token: &TokenText,
        unlock: &Unlock,
        keys: &[KeySecret],
        now: Timestamp,
    ) -> Amount {
        assert!(self.opens(token, Way::Returned, Some(unlock), keys), "invariant 2: a return does not open its lock");
        let locked = &self.locked[&self.origin_of(token).0];
        let has_refund_key = keys.iter().any(|key| key.lock_key() == locked.lock.refund);
        if locked.swap(Way::Returned).is_none() && now > locked.lock.locktime && !has_refund_key {
            return Amount::ZERO;
        }
        self.spend(who, token, Way::Returned, now)
    }

    fn opens(&mut self, token: &TokenText, way: Way, unlock: Option<&Unlock>, keys: &[KeySecret]) -> bool {
        let (origin, places) = self.origin_of(token);
        let locked = self.locked.get_mut(&origin).unwrap();
        // A call that is repeated has the same witness.
        if places.iter().all(|place| locked.opened.contains(&(*place, way))) {
            return true;
        }
        locked.opened.extend(places.iter().map(|place| (*place, way)));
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
        places.iter().map(|place| locked.proofs[*place].clone()).enumerate().all(is_opened)
    }

    /// Takes back what is unspent of a token, or gives `None` before its locktime.
    pub fn refund(&mut self, who: Who, token: &TokenText, key: cashu::PublicKey, now: Timestamp) -> Option<Amount> {
        let lock = &self.locked[token.expose()].lock;
        assert_eq!(lock.refund, key, "invariant 15: the Requester has lost its refund key");
        (now > lock.locktime).then(|| self.spend(who, token, Way::Refunded, now))
    }

    /// What spending a token's unspent proofs nets. A repeat gives the same again. Dust, which would net nothing, is left.
    fn spend(&mut self, by: Who, token: &TokenText, way: Way, at: Timestamp) -> Amount {
        let (origin, mut proofs) = self.origin_of(token);
        let locked = &self.locked[&origin];
        if let Some(earlier) = locked.swaps.iter().find(|swap| swap.by == by && swap.way == way) {
            return earlier.netted.into();
        }
        let unspent = locked.unspent();
        proofs.retain(|place| unspent.contains(place));
        let fee = self.fee_on(proofs.len());
        let netted = locked.sats_in(&proofs).saturating_sub(fee);
        if netted == 0 || locked.is_forged {
            return Amount::ZERO;
        }
        self.locked.get_mut(&origin).unwrap().swaps.push(Swap { proofs, by, way, netted, at });
        self.fees += fee;
        *self.balances.entry(by).or_default() += netted as i64;
        netted.into()
    }
}

fn split_in_fewest(sats: u64) -> Vec<u64> {
    (0..9).map(|bit| sats & (1 << bit)).filter(|amount| *amount > 0).collect()
}

/// Amounts of which some add up to any part of their sum: 1, 2, 4 and so on, and then what is left.
fn split_divisibly(sats: u64) -> Vec<u64> {
    let ladder = (1 << (sats + 1).ilog2()) - 1;
    [split_in_fewest(ladder), split_in_fewest(sats - ladder)].concat()
}
