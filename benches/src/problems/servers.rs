//! What the connections of problem 4 talk to. Both servers keep accounts in pairs, and money
//! moves only from the first of a pair to the second.

use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use foldhash::fast::RandomState;

use super::kv_store::error::Error;
use super::kv_store::store::{Settings, Store};

pub(super) const PAIRS: u64 = 5_000;
const TABLE: &str = "accounts";

/// Sends the task to the back of its runtime's queue. tokio's `yield_now` sets it aside first, and
/// wakes those set aside in the reverse order.
pub(super) fn pause() -> impl Future<Output = ()> {
    let mut has_paused = false;
    std::future::poll_fn(move |context| {
        if std::mem::replace(&mut has_paused, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Each request gives up its thread once, as it would to wait for its client.
pub(super) trait Server: Send + Sync + Sized + 'static {
    const NAME: &'static str;

    /// A server on which every balance is 0.
    fn open() -> Result<Self, Error>;
    /// Both balances of a pair, as they were at one moment.
    fn balances(&self, pair: u64) -> impl Future<Output = Result<[Option<i64>; 2], Error>> + Send;
    /// Moves 1 within a pair.
    fn transfer(&self, pair: u64) -> impl Future<Output = Result<(), Error>> + Send;
    /// Drops what no connection needs any more.
    fn vacuum(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// The example store.
pub(super) struct Example {
    store: Store,
    is_vacuuming: AtomicBool,
}

impl Example {
    fn try_transfer(&self, pair: u64) -> Result<(), Error> {
        let mut writer = self.store.write()?;
        for (account, change) in [(2 * pair, -1), (2 * pair + 1, 1)] {
            let balance = writer.get(TABLE, account)?;
            writer.set(TABLE, account, balance.map(|balance| balance + change))?;
        }
        writer.commit()
    }
}

impl Server for Example {
    const NAME: &'static str = "nearside";

    fn open() -> Result<Self, Error> {
        let store = Store::new()?;
        // A task must not block its thread, so after a conflict it yields and tries again.
        let patience = Duration::ZERO;
        store.settings.store(Settings { patience });
        store.create_table(TABLE)?;
        let mut writer = store.write()?;
        (0..2 * PAIRS).try_for_each(|account| writer.set(TABLE, account, Some(0)))?;
        writer.commit()?;
        let is_vacuuming = AtomicBool::new(false);
        Ok(Self {
            store,
            is_vacuuming,
        })
    }

    async fn balances(&self, pair: u64) -> Result<[Option<i64>; 2], Error> {
        // The snapshot stays open while every other connection has its turn.
        let reader = self.store.read();
        let first = reader.get(TABLE, 2 * pair)?;
        pause().await;
        Ok([first, reader.get(TABLE, 2 * pair + 1)?])
    }

    async fn transfer(&self, pair: u64) -> Result<(), Error> {
        loop {
            pause().await;
            match self.try_transfer(pair) {
                Err(Error::Conflict) => {}
                done => return done,
            }
        }
    }

    fn vacuum(&self) -> Result<(), Error> {
        // The store's own lock orders vacuums. This flag only keeps threads from queueing there.
        if self.is_vacuuming.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let vacuumed = self.store.vacuum();
        self.is_vacuuming.store(false, Ordering::Relaxed);
        vacuumed.map(drop)
    }
}

/// A hash map under one lock. It has no snapshots, so a reader must take both balances at once.
pub(super) struct OneLock(RwLock<hashbrown::HashMap<u64, i64, RandomState>>);

impl Server for OneLock {
    const NAME: &'static str = "one lock";

    fn open() -> Result<Self, Error> {
        let accounts = (0..2 * PAIRS).map(|account| (account, 0));
        Ok(Self(RwLock::new(accounts.collect())))
    }

    async fn balances(&self, pair: u64) -> Result<[Option<i64>; 2], Error> {
        pause().await;
        let accounts = self.0.read().expect("no writer panics");
        Ok([2 * pair, 2 * pair + 1].map(|account| accounts.get(&account).copied()))
    }

    async fn transfer(&self, pair: u64) -> Result<(), Error> {
        pause().await;
        let mut accounts = self.0.write().expect("no writer panics");
        for (account, change) in [(2 * pair, -1), (2 * pair + 1, 1)] {
            *accounts.entry(account).or_default() += change;
        }
        Ok(())
    }
}
