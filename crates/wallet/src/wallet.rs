//! Opening a wallet, choosing its mints, and reading its state.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bitcoin::hashes::{Hash, sha256};
use cashu::{Amount, CurrencyUnit, MintUrl, SecretKey};
use earnest_net::{Net, Source};
use earnest_store::{FileLock, StoreError, create_private_folder, lock};
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, mpsc};

use crate::mint::{Mint, MintClient};
use crate::store::Store;
use crate::{Balance, Error, Event, MintError, Operation, OperationId, Profile, Result, Seed, State};

/// The folder of the mints' locks is made only once a home has a wallet, so it also shows that the home has had one.
const LOCKS_FOLDER: &str = "locks";

/// The source of wall time. A test supplies its own.
pub type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// A wallet in a home folder. Any number of tasks and processes may use one home at once, and any call may be dropped
/// or killed at any point: [`Wallet::recover`] finishes what it began.
pub struct Wallet {
    pub(crate) store: Store,
    pub(crate) net: Net,
    pub(crate) seed: Seed,
    receiving_secret: OnceLock<SecretKey>,
    locks_folder: PathBuf,
    mint_mutexes: Mutex<HashMap<MintUrl, Arc<tokio::sync::Mutex<()>>>>,
    /// When each mint's keysets were last asked for ahead of need.
    pub(crate) fetched_ahead_at: Mutex<HashMap<MintUrl, u64>>,
}

/// The right to move money at one mint.
pub(crate) struct MintLock {
    _across_processes: FileLock,
    _in_this_process: OwnedMutexGuard<()>,
}

impl Wallet {
    /// The name of the wallet's file in a home.
    pub const FILE: &str = "wallet.db";

    /// Makes a wallet in a home. It never replaces one that is there.
    pub fn create(home: &Path, seed: &Seed, net: Net) -> Result<Self> {
        check_not_lost(home)?;
        let store = Store::open(&home.join(Self::FILE))?;
        let was_added = store.write(|db| db.add_mnemonic(&seed.words()))?;
        if !was_added {
            return Err(Error::WalletExists(home.to_owned()));
        }
        Self::new(home, store, seed.clone(), net)
    }

    pub fn open(home: &Path, net: Net) -> Result<Self> {
        check_not_lost(home)?;
        if !home.join(Self::FILE).exists() {
            return Err(Error::NoWallet(home.to_owned()));
        }
        let store = Store::open(&home.join(Self::FILE))?;
        let words = store.read(|db| db.mnemonic())?.ok_or_else(|| Error::NoWallet(home.to_owned()))?;
        Self::new(home, store, Seed::from_words(&words)?, net)
    }

    fn new(home: &Path, store: Store, seed: Seed, net: Net) -> Result<Self> {
        let locks_folder = home.join(LOCKS_FOLDER);
        create_private_folder(&locks_folder)?;
        Ok(Self {
            store,
            net,
            seed,
            receiving_secret: OnceLock::new(),
            locks_folder,
            mint_mutexes: Mutex::default(),
            fetched_ahead_at: Mutex::default(),
        })
    }

    /// Replaces the system's clock in every decision on wall time. Pauses and time-outs stay on Tokio's clock.
    pub fn with_clock(mut self, clock: Clock) -> Self {
        self.store.clock = clock;
        self
    }

    /// Opens another file of the home that holds money or keys. The wallet remembers each, so that one which goes
    /// missing is refused and not made anew.
    pub fn open_companion<T, E: From<Error>>(&self, path: &Path, open: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let was_used = self.store.read(|db| db.has_companion(&name))?;
        if was_used && !path.exists() {
            return Err(Error::from(StoreError::Lost(path.to_owned())).into());
        }
        let opened = open()?;
        if !was_used {
            self.store.write(|db| db.add_companion(&name))?;
        }
        Ok(opened)
    }

    /// A sentence for each stored row that this `Wallet` has passed over because it is damaged.
    pub fn unreadable_rows(&self) -> Vec<String> {
        lock(&self.store.unreadable_rows).iter().cloned().collect()
    }

    pub fn seed(&self) -> &Seed {
        &self.seed
    }

    /// The key that others lock tokens to.
    pub fn receiving_key(&self) -> cashu::PublicKey {
        self.receiving_secret().public_key()
    }

    pub(crate) fn receiving_secret(&self) -> &SecretKey {
        self.receiving_secret.get_or_init(|| self.seed.account_key(0))
    }

    /// Trusts a mint that the user named, if it answers and can be recovered from. A mint can take all that it holds.
    pub async fn trust(&self, mint: &MintUrl) -> Result<Profile> {
        let profile = self.profile_of_new_mint(mint).await?;
        self.store.write(|db| {
            db.forget_former_url(mint)?;
            db.trust(mint, Source::Configured)?;
            db.set_profile(mint, &profile)
        })?;
        Ok(profile)
    }

    /// Asks the server at a URL that the user named whether it is a mint that this wallet can use.
    pub(crate) async fn profile_of_new_mint(&self, mint: &MintUrl) -> Result<Profile> {
        let profile = match MintClient::new(self, mint, Source::Configured)?.profile().await {
            Err(MintError::Status(404)) => return Err(Error::NotAMint),
            other => other?,
        };
        if profile.features().needs_login() {
            return Err(MintError::NeedsLogin.into());
        }
        Ok(profile)
    }

    /// Stops dialling a mint at which nothing is held, and gives the sends there that were not seen claimed. They can be
    /// taken back only once the mint is trusted again.
    pub fn untrust(&self, mint: &MintUrl) -> Result<Vec<Operation>> {
        self.store.write(|db| db.untrust(mint).and_then(|()| db.operations_at(mint, State::Pending)))
    }

    /// The trusted mints, in the order in which they were added.
    pub fn trusted_mints(&self) -> Result<Vec<MintUrl>> {
        self.store.read(|db| db.mints())
    }

    /// What a trusted mint said when it was last reached. Makes no request.
    pub fn profile(&self, mint: &MintUrl) -> Result<Option<Profile>> {
        Ok(self.store.read(|db| db.mint(&db.current_url(mint)?))?.and_then(|trusted| trusted.profile))
    }

    /// Asks a trusted mint about itself again, unless it answered within the last hour.
    pub async fn refresh_profile(&self, mint: &MintUrl) -> Result<()> {
        Mint::cached(self, mint)?.refresh_if_stale().await
    }

    /// Asks a trusted mint about itself now, which shows whether it can be reached.
    pub async fn reach(&self, mint: &MintUrl) -> Result<()> {
        Mint::cached(self, mint)?.refresh().await.map(drop)
    }

    /// What is held at each mint, in each unit. Makes no request.
    pub fn balances(&self) -> Result<Vec<Balance>> {
        self.store.read(|db| db.balances())
    }

    pub fn operation(&self, id: OperationId) -> Result<Operation> {
        self.store.read(|db| db.operation(id))
    }

    pub fn operation_with_key(&self, idempotency_key: &str) -> Result<Option<Operation>> {
        self.store.read(|db| db.operation_with_key(idempotency_key))
    }

    /// What can be spent at a mint once its open swaps have brought their change back. A call that spends waits for
    /// those, so this is what it can count on.
    pub fn available(&self, mint: &MintUrl, unit: &CurrencyUnit) -> Result<Amount> {
        self.store.read(|db| {
            let mint = &db.current_url(mint)?;
            let profile = db.mint(mint)?.and_then(|trusted| trusted.profile).unwrap_or_default();
            let spendable = db.coins(mint, unit, &profile)?.into_iter().map(|coin| coin.amount);
            let open = db.batches_at(mint)?;
            let returning = open.iter().filter(|batch| batch.plan.unit == *unit).map(|batch| batch.plan.returning());
            Ok(crate::fees::total(spendable.chain(returning)).into())
        })
    }

    /// The mint at which most of the unit can be spent or, if none can, the first that is trusted.
    pub fn mint_to_spend_from(&self, unit: &CurrencyUnit) -> Result<Option<MintUrl>> {
        let mut mints = Vec::new();
        for mint in self.trusted_mints()? {
            mints.push((self.available(&mint, unit)?, mint));
        }
        Ok(mints.into_iter().min_by_key(|(available, _)| Reverse(*available)).map(|(_, mint)| mint))
    }

    /// A number that changes whenever another `Wallet` has written to the home, which [`Self::subscribe`] does not tell of.
    pub fn outside_changes(&self) -> Result<u64> {
        Ok(self.store.database.outside_changes()?)
    }

    /// Every change that this `Wallet` makes from now on. None is dropped, so read them or drop the receiver.
    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<Event> {
        let (sender, receiver) = mpsc::unbounded_channel();
        lock(&self.store.subscribers).push(sender);
        receiver
    }

    /// Locks the mint that is, or was, at this URL.
    pub(crate) async fn lock_mint(&self, mint: &MintUrl) -> Result<MintLock> {
        loop {
            let url = self.current_url(mint)?;
            let lock = self.lock_url(&url).await?;
            // Whoever had the lock may have relocated the mint.
            if self.current_url(mint)? == url {
                return Ok(lock);
            }
        }
    }

    pub(crate) async fn lock_url(&self, mint: &MintUrl) -> Result<MintLock> {
        let mutex = lock(&self.mint_mutexes).entry(mint.clone()).or_default().clone();
        let _in_this_process = mutex.lock_owned().await;
        let name = format!("{:.16}", sha256::Hash::hash(mint.to_string().as_bytes()));
        let _across_processes = FileLock::acquire(&self.locks_folder.join(name)).await?;
        Ok(MintLock { _across_processes, _in_this_process })
    }

    /// The right to pay the request with this hash. Requests share 16 files, so that those do not pile up.
    pub(crate) async fn lock_request(&self, digest: [u8; 32]) -> Result<FileLock> {
        Ok(FileLock::acquire(&self.locks_folder.join(format!("request-{:x}", digest[0] >> 4))).await?)
    }
}

fn check_not_lost(home: &Path) -> Result<(), StoreError> {
    let file = home.join(Wallet::FILE);
    // The folder first: another process may be making the wallet, and makes the file before the folder.
    if home.join(LOCKS_FOLDER).exists() && !file.exists() {
        return Err(StoreError::Lost(file));
    }
    earnest_store::check_not_lost(&file)
}
