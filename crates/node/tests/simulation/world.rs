//! Who takes part, what can go wrong, and the clock.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use earnest_node::Store;
use earnest_protocol::frost::Keyring;
use earnest_protocol::requester::Requester;
use earnest_protocol::{BountyId, Env, Hash32, Records, RoleState, Timing};
use nostr::{Keys, PublicKey, Timestamp};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng, rngs::StdRng};
use tokio_util::sync::CancellationToken;

use crate::audit::{Audit, Escrow};
use crate::driver::AnyProcess;
use crate::mint::Mint;
use crate::notary::Notaries;
use crate::relay::Relay;
use crate::requester::{any_ask, any_batch};

/// When each world begins. It is far ahead, since the `cashu` crate compares a lock's time with the real clock.
pub const START: u64 = 4_000_000_000;
pub const SECOND: u64 = 1000;
/// The longest storm, in seconds. It leaves honest parties time to finish before any locktime.
const LONGEST_STORM: u64 = 150;
/// This long after a storm, all that it held up has been tried again.
const AFTERMATH: u64 = 100 * SECOND;
/// This many milliseconds after a bounty is asked, its locktimes are past.
pub const LIFE_OF_A_BOUNTY: u64 = 680 * SECOND;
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
    /// A Requester that locks the escrow so that it can take it back early.
    LocksBadly,
    ForgesMoney,
    /// A Requester that sends two selections for one commitment, each with its own escrow.
    HiresTwice,
    /// A Requester that withdraws the very money for which it hires a Worker, and spends whatever is returned.
    Reclaims,
    /// A Worker whose evidence is false, and who forges verdicts and asks for signatures twice.
    Cheats,
    /// A Worker that says that it gives up, and then submits.
    Retracts,
    /// A Worker that cannot reach the site.
    GivesUp,
    /// A Worker whose process ends for good as it is hired.
    Dies,
    /// A Worker that answers each request at once with many fresh keys and the lowest price, and does no work.
    Floods,
    /// A Worker that freezes in its session or before its result, or an Oracle that gives no verdict.
    Dawdles,
    /// An Oracle that gives its part of the lock to the Worker, and then to the Requester too.
    TwoFaced,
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
    pub records: Records,
    pub rng: StdRng,
    /// Shared with one party of each other kind, as in a home that has all three roles.
    pub store: Arc<Store>,
    pub clock_error: i64,
    /// Its running process, or `None` after a crash.
    pub process: Option<Rc<dyn AnyProcess>>,
    /// Cancelled when it crashes. What that life had planned never happens.
    pub life: CancellationToken,
    /// The times at which its process is going to be ticked.
    pub alarms: BTreeSet<Timestamp>,
}

/// The odds of each fault, for as long as the storm lasts.
#[derive(Debug, Clone, Copy, Default)]
pub struct Storm {
    pub ends_at: u64,
    pub crash: f64,
    pub relay_refuses: f64,
    /// The relay acknowledges the event, and drops it for good.
    pub relay_swallows: f64,
    /// A mailbox takes a direct message, and its reader never gets it there.
    pub mailbox_swallows: f64,
    pub delay: f64,
    pub repeat: f64,
    pub server_fails: f64,
}

impl Storm {
    fn draw(rng: &mut StdRng) -> Self {
        if rng.gen_bool(0.2) {
            return Self::default();
        }
        let ends_at = rng.gen_range(1..LONGEST_STORM * SECOND);
        let [crash, relay_refuses, relay_swallows, mailbox_swallows, delay, repeat, server_fails] =
            [0.04, 0.3, 0.15, 0.3, 0.3, 0.3, 0.4].map(|most| if rng.r#gen() { rng.gen_range(0.0..most) } else { 0.0 });
        Self { ends_at, crash, relay_refuses, relay_swallows, mailbox_swallows, delay, repeat, server_fails }
    }

    /// Whether nothing is lost or late from this many milliseconds on.
    pub fn is_calm_from(self, time: u64) -> bool {
        self.ends_at == 0 || self.ends_at + AFTERMATH <= time
    }
}

/// Whether a seed's story is printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Telling {
    Aloud,
    Silent,
}

/// What came of one seed.
pub struct Played {
    pub story: Hash32,
    pub tally: BTreeMap<String, u64>,
    /// What became of each escrow, in the order of locking.
    pub escrows: Vec<Escrow>,
}

/// A future on the world's clock. It may wait for nothing but one [`sleep`] at a time, or else it waits for ever.
struct Task {
    stop: CancellationToken,
    future: Pin<Box<dyn Future<Output = ()>>>,
}

enum Happening {
    Call(Box<dyn FnOnce(&mut World)>),
    Resume(Task),
}

pub struct World {
    /// Milliseconds since [`START`].
    pub elapsed: u64,
    pub rng: StdRng,
    pub parties: Vec<Party>,
    pub storm: Storm,
    /// By this many milliseconds every locktime is past.
    pub locktimes_past: u64,
    pub relay: Relay,
    pub notaries: Notaries,
    /// The second state that a Requester who [`Conduct::Reclaims`] keeps of its bounty.
    pub doubles: BTreeMap<BountyId, RoleState<Requester>>,
    pub mint: Mint,
    pub blossom: BTreeMap<[u8; 32], Vec<u8>>,
    pub audit: Audit,
    /// A hash of all that has happened.
    pub story: Hash32,
    telling: Telling,
    this: Weak<RefCell<World>>,
    /// What is going to happen, by its time and then by the order in which it was planned.
    agenda: BTreeMap<(u64, u64), Happening>,
    planned: u64,
    /// Calls that need the world not to be borrowed. They are made before anything else happens.
    calls: VecDeque<Box<dyn FnOnce()>>,
    /// How long the task that was just polled wants to sleep.
    wanted_sleep: Option<u64>,
}

/// Plays a seed, in which each Requester asks before long.
pub fn play(seed: u64, telling: Telling) -> Played {
    use Conduct::*;
    let mut rng = StdRng::seed_from_u64(seed);
    let storm = Storm::draw(&mut rng);
    let casting: [(_, &[usize], f64, &[Conduct]); 3] = [
        (
            Kind::Requester,
            &[1, 1, 1, 1, 1, 1, 2, 3],
            0.3,
            &[Fickle, Fickle, Underpays, LocksBadly, ForgesMoney, HiresTwice, Reclaims, Reclaims],
        ),
        (Kind::Worker, &[1, 2, 2, 3, 4], 0.4, &[Cheats, Retracts, GivesUp, Dies, Dawdles]),
        (Kind::Oracle, &[1, 1, 1, 2, 3, 3, 4], 0.25, &[ApprovesAll, RejectsAll, Dawdles, TwoFaced, TwoFaced]),
    ];
    let mut cast = Vec::new();
    for (kind, counts, odds, misconduct) in casting {
        for _ in 0..*counts.choose(&mut rng).unwrap() {
            cast.push((kind, if rng.gen_bool(odds) { *misconduct.choose(&mut rng).unwrap() } else { Honest }));
        }
    }
    play_with(&cast, storm, rng, telling, |world| {
        for who in world.all(Kind::Requester) {
            let wait = world.rng.gen_range(0..20 * SECOND);
            let ask = if world.rng.gen_bool(0.25) { any_batch(world) } else { any_ask(world) };
            world.ask_after(wait, who, ask);
        }
    })
}

/// Starts these parties, has `script` plan their bounties, plays until nothing is left to happen, and checks the invariants.
pub fn play_with(
    cast: &[(Kind, Conduct)],
    storm: Storm,
    rng: StdRng,
    telling: Telling,
    script: impl FnOnce(&mut World),
) -> Played {
    let shared = Rc::new_cyclic(|this| RefCell::new(World::new(cast, storm, rng, telling, this.clone())));
    script(&mut shared.borrow_mut());
    shared.borrow_mut().open();
    while advance(&shared) {}
    let mut world = shared.borrow_mut();
    crate::books::close(&mut world);
    // Processes hold the world, which would otherwise never be freed.
    world.parties.clear();
    let Audit { tally, escrows, .. } = std::mem::take(&mut world.audit);
    Played { story: world.story, tally, escrows }
}

/// Has the next thing happen, and says whether there was one.
fn advance(shared: &RefCell<World>) -> bool {
    let mut world = shared.borrow_mut();
    if let Some(call) = world.calls.pop_front() {
        drop(world);
        call();
        return true;
    }
    let Some(((time, _), happening)) = world.agenda.pop_first() else { return false };
    assert!(world.planned < 200_000, "it never comes to rest");
    world.elapsed = time;
    match happening {
        Happening::Call(call) => call(&mut world),
        Happening::Resume(task) if task.stop.is_cancelled() => {}
        Happening::Resume(mut task) => {
            drop(world);
            let _ = task.future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            let mut world = shared.borrow_mut();
            if let Some(milliseconds) = world.wanted_sleep.take() {
                world.add_to_agenda(milliseconds, Happening::Resume(task));
            }
        }
    }
    true
}

/// Has the calling task resumed after this much of the world's time.
pub async fn sleep(world: &RefCell<World>, milliseconds: u64) {
    world.borrow_mut().wanted_sleep = Some(milliseconds);
    let mut next_poll = Poll::Pending;
    std::future::poll_fn(|_| std::mem::replace(&mut next_poll, Poll::Ready(()))).await;
}

pub fn keys_of(kind: Kind, place: usize) -> Keys {
    Keys::new(nostr::SecretKey::from_slice(&[10 * (kind as u8 + 1) + place as u8; 32]).unwrap())
}

impl World {
    fn new(
        cast: &[(Kind, Conduct)],
        storm: Storm,
        mut rng: StdRng,
        telling: Telling,
        this: Weak<RefCell<Self>>,
    ) -> Self {
        let mut stores = BTreeMap::new();
        let mut parties: Vec<Party> = Vec::new();
        for (kind, conduct) in cast.iter().copied() {
            let place = parties.iter().filter(|party| party.kind == kind).count();
            let half_skew = TIMING.skew as i64 / 2;
            parties.push(Party {
                kind,
                conduct,
                keys: keys_of(kind, place),
                keyring: if kind == Kind::Oracle { crate::oracle::keyring(place) } else { Keyring::default() },
                records: Records::default(),
                rng: StdRng::seed_from_u64(rng.r#gen()),
                store: Arc::clone(stores.entry(place).or_insert_with(|| Store::in_memory(TIMING).unwrap().into())),
                clock_error: rng.gen_range(-half_skew..half_skew),
                process: None,
                life: CancellationToken::new(),
                alarms: BTreeSet::new(),
            });
        }
        Self {
            elapsed: 0,
            mint: Mint::new(rng.r#gen()),
            rng,
            parties,
            storm,
            locktimes_past: 0,
            relay: Relay::default(),
            notaries: Notaries::default(),
            doubles: BTreeMap::new(),
            blossom: BTreeMap::new(),
            audit: Audit::default(),
            story: Hash32([0; 32]),
            telling,
            this,
            agenda: BTreeMap::new(),
            planned: 0,
            calls: VecDeque::new(),
            wanted_sleep: None,
        }
    }

    fn open(&mut self) {
        self.tell(format!("{:?}", self.storm));
        for who in 0..self.parties.len() {
            self.start(who);
        }
    }

    pub fn shared(&self) -> Rc<RefCell<Self>> {
        self.this.upgrade().unwrap()
    }

    fn add_to_agenda(&mut self, milliseconds: u64, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((self.elapsed + milliseconds, self.planned), happening);
    }

    pub fn after(&mut self, milliseconds: u64, happening: impl FnOnce(&mut Self) + 'static) {
        self.add_to_agenda(milliseconds, Happening::Call(Box::new(happening)));
    }

    /// As [`Self::after`], unless the party is down or crashes first.
    pub fn plan(&mut self, who: Who, milliseconds: u64, happening: impl FnOnce(&mut Self) + 'static) {
        let life = self.parties[who].life.clone();
        self.after(milliseconds, move |world| {
            if !life.is_cancelled() {
                happening(world);
            }
        });
    }

    /// Makes a call as soon as the world is no longer borrowed.
    pub fn soon(&mut self, call: impl FnOnce() + 'static) {
        self.calls.push_back(Box::new(call));
    }

    /// Runs a future until it ends or `stop` is cancelled.
    pub fn spawn(&mut self, stop: CancellationToken, future: impl Future<Output = ()> + 'static) {
        self.add_to_agenda(0, Happening::Resume(Task { stop, future: Box::pin(future) }));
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
        let now = self.now(who);
        let Party { keys, keyring, records, rng, .. } = &mut self.parties[who];
        Env { now, timing: TIMING, identity: keys, keyring, records, rng }
    }

    pub fn all(&self, kind: Kind) -> Vec<Who> {
        (0..self.parties.len()).filter(|who| self.parties[*who].kind == kind).collect()
    }

    pub fn key(&self, who: Who) -> PublicKey {
        self.parties[who].keys.public_key()
    }

    /// The party whose standing key this is.
    pub fn holder_of(&self, key: PublicKey) -> Option<Who> {
        (0..self.parties.len()).find(|who| self.key(*who) == key)
    }

    pub fn conduct(&self, who: Who) -> Conduct {
        self.parties[who].conduct
    }

    pub fn tell(&mut self, line: String) {
        let line = format!("{:>12.3}  {line}", self.elapsed as f64 / SECOND as f64);
        self.story = Hash32::of(&[&self.story.0, line.as_bytes()].concat());
        if self.telling == Telling::Aloud {
            println!("{line}");
        }
    }

    pub fn tell_of(&mut self, who: Who, what: impl std::fmt::Display) {
        self.tell(format!("{:?} {who} ({:?}): {what}", self.parties[who].kind, self.conduct(who)));
    }
}
