//! Who takes part, what can go wrong, and the clock.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use earnest_node::Store;
use earnest_protocol::frost::Keyring;
use earnest_protocol::{BountyId, Env, Hash32, Timing};
use nostr::{Keys, PublicKey, Timestamp};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::audit::Audit;
use crate::mint::Mint;
use crate::relay::Relay;

/// Far ahead, since the `cashu` crate compares a lock's time with the real clock.
pub const START: u64 = 4_000_000_000;
pub const SECOND: u64 = 1000;
/// In seconds. It leaves honest parties time to finish before any locktime.
const LONGEST_STORM: u64 = 150;
pub const TIME_ALLOWED: u64 = 120;
pub const TIMING: Timing = Timing { skew: 20, margin: 300, release_wait: 30 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Requester,
    Worker,
    Oracle,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conduct {
    Honest,
    /// A Requester that withdraws at some moment, which it may.
    Fickle,
    Underpays,
    /// It locks the escrow so that it can take it back early.
    LocksBadly,
    ForgesMoney,
    /// It sends two selections for one commitment, each with its own escrow.
    HiresTwice,
    /// A Worker whose evidence is false, and who forges verdicts and asks for signatures twice.
    Cheats,
    /// A Worker that says that it gives up, and then submits.
    Retracts,
    /// A Worker that delivers nothing, or an Oracle that gives no verdict.
    Dawdles,
    ApprovesAll,
    RejectsAll,
}

/// A party's place in [`World::parties`].
pub type Who = usize;

pub struct Party {
    pub kind: Kind,
    pub conduct: Conduct,
    pub keys: Keys,
    pub keyring: Keyring,
    pub rng: StdRng,
    /// Shared with one party of each other kind, as in a home that has all three roles.
    pub store: Rc<Store>,
    pub clock_error: i64,
    /// Counts its crashes. What an earlier life had planned never happens.
    pub life: u32,
    pub is_up: bool,
    /// The effects and alarms that this life has under way.
    pub running: BTreeSet<String>,
    /// What this life has last stored. Reading it back for each effect would take most of the time.
    pub remembered: BTreeMap<BountyId, Rc<dyn Any>>,
}

/// The odds of each fault, for as long as the storm lasts.
#[derive(Debug, Clone, Copy, Default)]
pub struct Storm {
    pub ends_at: u64,
    pub crash: f64,
    pub relay_refuses: f64,
    /// It acknowledges the event, and drops it for good.
    pub relay_swallows: f64,
    pub delay: f64,
    pub repeat: f64,
    pub server_fails: f64,
}

type Happening = Box<dyn FnOnce(&mut World)>;

pub struct World {
    /// Milliseconds since [`START`].
    pub elapsed: u64,
    pub rng: StdRng,
    pub parties: Vec<Party>,
    pub storm: Storm,
    pub relay: Relay,
    pub mint: Mint,
    pub blossom: BTreeMap<[u8; 32], Vec<u8>>,
    pub audit: Audit,
    /// A hash of all that has happened.
    pub story: Hash32,
    is_told: bool,
    agenda: BTreeMap<(u64, u64), Happening>,
    planned: u64,
}

pub fn keys_of(kind: Kind, place: usize) -> Keys {
    Keys::new(nostr::SecretKey::from_slice(&[10 * (kind as u8 + 1) + place as u8; 32]).unwrap())
}

impl World {
    pub fn new(seed: u64, is_told: bool) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let ends_at = rng.gen_range(0..LONGEST_STORM * SECOND);
        let [crash, relay_refuses, relay_swallows, delay, repeat, server_fails] =
            [0.04, 0.3, 0.15, 0.3, 0.3, 0.4].map(|most| if rng.r#gen() { rng.gen_range(0.0..most) } else { 0.0 });
        let storm = Storm { ends_at, crash, relay_refuses, relay_swallows, delay, repeat, server_fails };

        use Conduct::*;
        let casting: [(_, &[usize], &[Conduct]); 3] = [
            (
                Kind::Requester,
                &[1, 1, 1, 1, 2, 2, 4],
                &[Fickle, Fickle, Underpays, LocksBadly, ForgesMoney, HiresTwice],
            ),
            (Kind::Worker, &[1, 1, 2, 2, 4], &[Cheats, Cheats, Retracts, Dawdles]),
            (Kind::Oracle, &[1, 1, 2, 3, 3, 4], &[ApprovesAll, RejectsAll, Dawdles]),
        ];
        let (mut stores, mut parties) = (BTreeMap::new(), Vec::new());
        for (kind, counts, misconduct) in casting {
            for place in 0..*counts.choose(&mut rng).unwrap() {
                let half_skew = TIMING.skew as i64 / 2;
                parties.push(Party {
                    kind,
                    conduct: if rng.gen_bool(0.3) { *misconduct.choose(&mut rng).unwrap() } else { Honest },
                    keys: keys_of(kind, place),
                    keyring: if kind == Kind::Oracle { crate::oracle::keyring(place) } else { Keyring::default() },
                    rng: StdRng::seed_from_u64(rng.r#gen()),
                    store: Rc::clone(stores.entry(place).or_insert_with(|| Store::in_memory(TIMING).unwrap().into())),
                    clock_error: rng.gen_range(-half_skew..half_skew),
                    life: 0,
                    is_up: true,
                    running: BTreeSet::new(),
                    remembered: BTreeMap::new(),
                });
            }
        }
        let (relay, blossom, audit, agenda) = Default::default();
        let (mint, story) = (Mint::new(rng.r#gen()), Hash32([0; 32]));
        Self { elapsed: 0, rng, parties, storm, relay, mint, blossom, audit, story, is_told, agenda, planned: 0 }
    }

    /// Until nothing is left to happen.
    pub fn play(mut self) -> Self {
        self.tell(format!("{:?}", self.storm));
        for who in self.all(Kind::Requester) {
            let wait = self.rng.gen_range(0..20 * SECOND);
            self.after(wait, move |world| crate::requester::ask(world, who));
        }
        while let Some(((time, _), happening)) = self.agenda.pop_first() {
            assert!(self.planned < 200_000, "it never comes to rest");
            self.elapsed = time;
            happening(&mut self);
        }
        crate::audit::at_the_end(&mut self);
        self
    }

    pub fn after(&mut self, milliseconds: u64, happening: impl FnOnce(&mut Self) + 'static) {
        self.planned += 1;
        self.agenda.insert((self.elapsed + milliseconds, self.planned), Box::new(happening));
    }

    /// Unless the party crashes first.
    pub fn plan(&mut self, who: Who, milliseconds: u64, happening: impl FnOnce(&mut Self) + 'static) {
        let life = self.parties[who].life;
        self.after(milliseconds, move |world| {
            if world.parties[who].life == life && world.parties[who].is_up {
                happening(world);
            }
        });
    }

    pub fn strikes(&mut self, odds: f64) -> bool {
        self.elapsed < self.storm.ends_at && self.rng.gen_bool(odds)
    }

    /// Whether a call to a mint, a site, an endpoint or a blob server gets through.
    pub fn is_answered(&mut self) -> bool {
        !self.strikes(self.storm.server_fails)
    }

    pub fn true_time(&self) -> Timestamp {
        (START + self.elapsed / SECOND).into()
    }

    pub fn now(&self, who: Who) -> Timestamp {
        self.true_time().as_secs().saturating_add_signed(self.parties[who].clock_error).into()
    }

    pub fn env(&mut self, who: Who) -> Env<'_> {
        let (now, Party { keys, keyring, rng, .. }) = (self.now(who), &mut self.parties[who]);
        Env { now, timing: TIMING, identity: keys, keyring, rng }
    }

    pub fn all(&self, kind: Kind) -> Vec<Who> {
        (0..self.parties.len()).filter(|who| self.parties[*who].kind == kind).collect()
    }

    pub fn key(&self, who: Who) -> PublicKey {
        self.parties[who].keys.public_key()
    }

    pub fn holder_of(&self, key: PublicKey) -> Option<Who> {
        (0..self.parties.len()).find(|who| self.key(*who) == key)
    }

    pub fn conduct(&self, who: Who) -> Conduct {
        self.parties[who].conduct
    }

    pub fn tell(&mut self, line: String) {
        let line = format!("{:>12.3}  {line}", self.elapsed as f64 / SECOND as f64);
        self.story = Hash32::of(&[&self.story.0, line.as_bytes()].concat());
        if self.is_told {
            println!("{line}");
        }
    }

    pub fn tell_of(&mut self, who: Who, what: impl std::fmt::Display) {
        self.tell(format!("{:?} {who} ({:?}): {what}", self.parties[who].kind, self.conduct(who)));
    }
}
