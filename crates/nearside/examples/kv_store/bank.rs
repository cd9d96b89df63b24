//! Tellers move money between accounts, while an auditor adds it up and vacuums.

use std::thread;

use super::error::Error;
use super::store::Store;

pub const TABLE: &str = "accounts";
pub const OPENING_BALANCE: i64 = 1000;

pub struct Bank<'a> {
    store: &'a Store,
    accounts: u64,
}

impl<'a> Bank<'a> {
    pub fn open(store: &'a Store, accounts: u64) -> Result<Self, Error> {
        store.create_table(TABLE)?;
        let mut writer = store.write()?;
        for account in 0..accounts {
            writer.set(TABLE, account, Some(OPENING_BALANCE))?;
        }
        writer.commit()?;
        Ok(Self { store, accounts })
    }

    /// Moves `amount`, trying again after each conflict.
    pub fn transfer(&self, from: u64, to: u64, amount: i64) -> Result<(), Error> {
        let attempt = || {
            let mut writer = self.store.write()?;
            for (account, change) in [(from, -amount), (to, amount)] {
                let balance = writer.get(TABLE, account)?.unwrap_or(0);
                writer.set(TABLE, account, Some(balance + change))?;
            }
            writer.commit()
        };
        loop {
            match attempt() {
                Err(Error::Conflict) => thread::yield_now(),
                done => return done,
            }
        }
    }

    /// The accounts and amounts of one teller's transfers.
    pub fn orders(&self, teller: u64) -> impl Iterator<Item = (u64, u64, i64)> + use<> {
        let (mut random, accounts) = (fastrand::Rng::with_seed(teller), self.accounts);
        std::iter::repeat_with(move || {
            let (from, to) = (random.u64(..accounts), random.u64(..accounts));
            (from, to, random.i64(1..100))
        })
    }

    /// Runs the tellers to the end, and returns the total that each audit found meanwhile.
    pub fn run(&self, tellers: u64, transfers_each: usize) -> Result<Vec<i64>, Error> {
        let work = |teller| {
            let mut orders = self.orders(teller).take(transfers_each);
            orders.try_for_each(|(from, to, amount)| self.transfer(from, to, amount))
        };
        thread::scope(|scope| {
            let tellers: Vec<_> = (0..tellers)
                .map(|it| scope.spawn(move || work(it)))
                .collect();
            let mut totals = Vec::new();
            loop {
                let is_last = tellers.iter().all(|teller| teller.is_finished());
                // The snapshot is older than the vacuum, which must leave it what it needs.
                let audit = self.store.read();
                self.store.vacuum()?;
                totals.push(audit.scan(TABLE)?.iter().map(|(_, balance)| balance).sum());
                if is_last {
                    break;
                }
            }
            for teller in tellers {
                teller.join().expect("no teller panics")?;
            }
            Ok(totals)
        })
    }
}
