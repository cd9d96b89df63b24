use std::sync::{Mutex, MutexGuard};

/// The numbers of the values made since the last check, or `None` for those that were dropped.
static LEDGER: Mutex<Vec<Option<u64>>> = Mutex::new(Vec::new());

fn ledger() -> MutexGuard<'static, Vec<Option<u64>>> {
    LEDGER.lock().unwrap()
}

/// A number that fails the run if it is read after its drop, dropped twice or never dropped,
/// with a sanitizer or without.
#[derive(Debug)]
pub struct Tracked {
    number: u64,
    line: usize,
}

impl Tracked {
    /// Enters a value in the ledger.
    pub fn new(number: u64) -> Self {
        let mut ledger = ledger();
        ledger.push(Some(number));
        let line = ledger.len() - 1;
        Self { number, line }
    }

    /// The number.
    pub fn get(&self) -> u64 {
        assert_eq!(ledger()[self.line], Some(self.number), "read after drop");
        self.number
    }

    /// The numbers of all values that have not been dropped, once for each clone.
    pub fn alive() -> Vec<u64> {
        ledger().iter().flatten().copied().collect()
    }
}

impl Clone for Tracked {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        // The library catches this panic, but libFuzzer's hook has ended the process by then.
        assert_eq!(
            ledger()[self.line].take(),
            Some(self.number),
            "dropped twice"
        );
    }
}

/// Ends a run: after a flush, no [`Tracked`] value and no garbage may be left.
pub fn assert_all_dropped() {
    nearside::rcu::flush().unwrap();
    assert_eq!(Tracked::alive(), [], "never dropped");
    assert_eq!(nearside::rcu::pending(), 0);
    ledger().clear();
}
