//! An entry's reader-writer lock.
//!
//! Readers are counted in the lock's word. While it is biased they leave it unwritten, and show its
//! address in their threads' slots instead. A *key pin* is a count that may also be taken beside the
//! writer. It lends the key alone, so that a lookup can pass a held entry that has its hash and
//! another key.
//!
//! Readers go ahead of waiting writers, so a thread can read an entry twice. A writer that has
//! waited a round keeps new readers out for the next, lets them in for the one after, and so on.
//! As rounds double, it gets in between readers that overlap, and deadlocks no repeated read.
//!
//! # Invariants
//! - Exclusion: `WRITER` is set only in a word without `TAKEN` bits, and no read lock is granted
//!   while it is set.
//! - One revoker: only the thread that turned `BIASED` into `REVOKING` clears that. It goes back to
//!   `BIASED` unless every biased reader has left.
//! - Pinned keys stay: a writer moves the key only after setting `SEALED` or `REMOVED`, which stop
//!   new pins, and seeing the count at zero.
//!
//! Models: `lock_map`, `lock_map_bias`.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};

use nearside_rcu::raw::Domain;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::cold;

use super::header::Header;
use super::holder::Holder;
use super::slots::{Slot, Slots};
use super::state::{
    AWAY, BIASED, CROWDED, GONE, PARKED, READER, READERS, REMOVED, REVOKING, SEALED, STARVING,
    STREAK, STREAK_STEP, TAKEN, VACANT, WRITER, is_held_only_by, signature, streak,
};
use super::threshold::Threshold;
use super::waiter::{Busy, GRACE, Patience, Waiter};

/// What the locks of one map share.
pub(super) struct Locks {
    /// It supplies the fences by which biased readers leave, besides freeing tables.
    pub(super) domain: Domain,
    threshold: Threshold,
    slots: Slots,
}

impl Locks {
    pub(super) fn new(domain: Domain) -> Self {
        // A static that is made during a race would hide a missing Release from a model.
        #[cfg(loom)]
        super::waiter::queue(0);
        Self {
            domain,
            threshold: Threshold::new(),
            slots: Slots::new(),
        }
    }

    /// Tells which of the entries that the caller has just evicted have biased readers.
    pub(super) fn biased_readers(&self) -> impl Fn(&Header) -> bool {
        let held = self.slots.held();
        move |header| held.binary_search(&header.address()).is_ok()
    }
}

/// Why a lock was not granted.
pub(crate) enum Refusal {
    Busy,
    Removed,
    /// The entry is in another table.
    Away,
}

impl From<Busy> for Refusal {
    fn from(_: Busy) -> Self {
        Self::Busy
    }
}

/// A lock that a lookup has reached.
///
/// The methods that take a `serial` are about that entry, and treat a later one in the same cell as
/// its removal. The others lock whichever is there.
#[derive(Clone, Copy)]
pub(super) struct Lock<'a> {
    header: HeaderPtr<'a>,
    locks: &'a Locks,
}

/// A header that is kept in memory by a hazard or by a stake in it, in a map that is borrowed.
#[derive(Clone, Copy)]
struct HeaderPtr<'a>(NonNull<Header>, PhantomData<&'a Locks>);

// SAFETY: it stands for a shared reference to atomics.
unsafe impl Send for HeaderPtr<'_> {}
// SAFETY: as above.
unsafe impl Sync for HeaderPtr<'_> {}

impl Deref for HeaderPtr<'_> {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        // SAFETY: the caller of `Lock::new` keeps it allocated.
        unsafe { self.0.as_ref() }
    }
}

impl<'a> Lock<'a> {
    /// # Safety
    /// `header` is of a cell that has been started, in the map that has `locks`. Its table stays
    /// allocated while the result is used, and while the entry is held.
    #[inline]
    pub(super) unsafe fn new(header: NonNull<Header>, locks: &'a Locks) -> Self {
        let header = HeaderPtr(header, PhantomData);
        Self { header, locks }
    }

    /// The word, if the cell still has the entry.
    fn state_of(self, serial: u32) -> Result<u64, Refusal> {
        match self.header.state() {
            state if state & AWAY != 0 => Err(Refusal::Away),
            state if state & REMOVED != 0 || self.header.serial() != serial => {
                Err(Refusal::Removed)
            }
            state => Ok(state),
        }
    }

    /// Keeps what was acquired, unless the cell got another entry just before that.
    fn confirm<T>(self, serial: u32, acquired: T) -> Result<T, Refusal> {
        let is_same = self.header.serial() == serial;
        is_same.then_some(acquired).ok_or(Refusal::Removed)
    }

    /// Takes a read lock, if that needs no waiting and no second try.
    #[inline(always)]
    pub(super) fn read_at_once(self) -> Option<ReadLock<'a>> {
        self.read_once(self.header.state(), STARVING)
    }

    #[inline(always)]
    fn read_once(self, state: u64, gate: u64) -> Option<ReadLock<'a>> {
        let (header, locks) = (self.header, self.locks);
        if state & BIASED != 0
            && let Some(slot) = locks.slots.enter(header.address(), &locks.domain)
        {
            if header.is_still_biased() {
                return Some(ReadLock::biased(header, slot));
            }
            give_up(ReadLock::biased(header, slot));
            return None;
        }
        if state & (WRITER | CROWDED | gate) != 0 {
            return None;
        }
        let holder = Holder::current();
        let mut new = state.wrapping_add(READER | signature(holder));
        if !locks.threshold.is_met_by(streak(state)) {
            // It is below the threshold, so it has room.
            new += STREAK_STEP;
        } else if state & (PARKED | REVOKING | STARVING) == 0 {
            new |= BIASED;
        }
        locks.threshold.note_counted_read();
        (header.acquire(state, new)).then(|| ReadLock::counted(header, holder))
    }

    pub(super) fn read(self, serial: u32, patience: Patience) -> Result<ReadLock<'a>, Refusal> {
        let gate = match patience {
            Patience::Try => 0,
            _ => STARVING,
        };
        let blocks = |state| state & (WRITER | gate) != 0;
        let mut attempt = Attempt::new(self, serial, patience, Role::Reader);
        loop {
            let state = has_room(self.state_of(serial)?);
            if blocks(state) {
                attempt.pause_while(blocks)?;
            } else if let Some(acquired) = self.read_once(state, gate) {
                return self.confirm(serial, acquired);
            }
        }
    }

    /// Takes the write lock, if that needs no waiting and no second try.
    #[inline(always)]
    pub(super) fn write_at_once(self) -> Option<WriteLock<'a>> {
        self.write_once(self.header.state())
    }

    #[inline(always)]
    fn write_once(self, state: u64) -> Option<WriteLock<'a>> {
        let holder = Holder::current();
        let new = state & PARKED | WRITER | signature(holder);
        (state & TAKEN == 0 && self.header.acquire(state, new)).then(|| WriteLock {
            header: self.header,
            holder,
        })
    }

    pub(super) fn write(self, serial: u32, patience: Patience) -> Result<WriteLock<'a>, Refusal> {
        let blocks = |state| state & BIASED == 0 && state & TAKEN != 0;
        let mut attempt = Attempt::new(self, serial, patience, Role::Writer);
        loop {
            let state = self.state_of(serial)?;
            if state & BIASED != 0 {
                if self.header.acquire(state, state & !BIASED | REVOKING) {
                    self.revoke(&mut attempt)?;
                }
            } else if blocks(state) {
                attempt.pause_while(blocks)?;
            } else if let Some(acquired) = self.write_once(state) {
                return self.confirm(serial, acquired);
            }
        }
    }

    /// Waits for the biased readers. Counted ones come and go meanwhile.
    fn revoke(self, attempt: &mut Attempt<'_>) -> Result<(), Refusal> {
        /// Ends `REVOKING`, also when the wait gives up or panics.
        struct Revocation<'a>(HeaderPtr<'a>, u64);

        impl Drop for Revocation<'_> {
            fn drop(&mut self) {
                (self.0).change(|state| state & !(REVOKING | STREAK) | self.1);
            }
        }

        let mut revocation = self.confirm(attempt.serial, Revocation(self.header, BIASED))?;
        let (locks, address) = (self.locks, self.header.address());
        let mut threads = 0;
        for slot in locks.slots.scan().inspect(|_| threads += 1).flatten() {
            while slot.holds(address) {
                let has_left = || slot.has_left_or_will_wake(address, &locks.domain);
                attempt.pause(slot.address(), has_left)?;
            }
        }
        locks.threshold.note_revocation(threads);
        revocation.1 = 0;
        drop(revocation);
        Ok(())
    }

    /// Pins the key. It waits only while a writer is exchanging that.
    pub(super) fn pin_key(self, serial: u32, patience: Patience) -> Result<KeyPin<'a>, Refusal> {
        loop {
            let state = has_room(self.state_of(serial)?);
            if state & SEALED == 0 {
                if self.header.acquire(state, state + READER) {
                    return self.confirm(serial, KeyPin(self.header));
                }
            } else if patience == Patience::Park {
                self.header.park_while(SEALED);
            } else {
                return Err(Refusal::Busy);
            }
        }
    }
}

fn has_room(state: u64) -> u64 {
    assert!(state & CROWDED == 0, "too many guards of one LockMap entry");
    state
}

#[derive(PartialEq)]
enum Role {
    Reader,
    Writer,
    /// A writer that has set `STARVING` for this round.
    StarvingWriter,
}

/// One call's wait for a lock.
struct Attempt<'a> {
    lock: Lock<'a>,
    serial: u32,
    waiter: Waiter,
    role: Role,
}

impl<'a> Attempt<'a> {
    fn new(lock: Lock<'a>, serial: u32, patience: Patience, role: Role) -> Self {
        Self {
            lock,
            serial,
            waiter: Waiter::new(patience),
            role,
        }
    }

    fn pause_while(&mut self, blocks: impl Fn(u64) -> bool) -> Result<(), Busy> {
        let (header, serial) = (self.lock.header, self.serial);
        let blocks = |state| state & GONE == 0 && header.serial() == serial && blocks(state);
        // The second look is for a cell that got another entry, with an equal word, after the first.
        let is_ready = || header.passes_or_will_wake(blocks) || header.serial() != serial;
        self.pause(header.address(), is_ready)
    }

    fn pause(&mut self, address: usize, is_ready: impl FnMut() -> bool) -> Result<(), Busy> {
        if !self.waiter.pause(address, is_ready)? {
            return Ok(());
        }
        if self.waiter.is_past_grace() {
            self.refuse_to_wait_for_itself();
        }
        match self.role {
            Role::Reader => {}
            Role::StarvingWriter => self.let_readers_in(),
            Role::Writer => {
                self.lock.header.change(|state| state | STARVING);
                self.role = Role::StarvingWriter;
            }
        }
        Ok(())
    }

    fn let_readers_in(&mut self) {
        self.lock.header.change(|state| state & !STARVING);
        self.role = Role::Writer;
    }

    fn refuse_to_wait_for_itself(&self) {
        let Ok(state) = self.lock.state_of(self.serial) else {
            return;
        };
        let is_ours = is_held_only_by(state, Holder::current());
        let is_read_here = || {
            is_ours
                || self
                    .lock
                    .locks
                    .slots
                    .is_read_by_this_thread(self.lock.header.address())
        };
        let how = match state & WRITER {
            WRITER if is_ours => "exclusively",
            0 if self.role != Role::Reader && is_read_here() => "for reading",
            _ => return,
        };
        panic!(
            "deadlock: this thread asked a LockMap for a key that it already holds {how}, and the \
             guard was not dropped within {GRACE:?}. Drop the guard first, and keep none across an \
             `.await`"
        );
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if self.role == Role::StarvingWriter {
            self.let_readers_in();
        }
    }
}

/// Drops a lock that turned out not to be wanted, away from the caller's hot path.
#[cold]
#[inline(never)]
pub(super) fn give_up<T>(_lock: T) {}

/// Shared access to a key and its value.
pub(super) struct ReadLock<'a> {
    header: HeaderPtr<'a>,
    /// A biased reader's slot, or an odd number with a counted reader's holder above its lowest bit.
    stake: *const Slot,
}

// SAFETY: any thread may empty a slot or subtract a stake.
unsafe impl Send for ReadLock<'_> {}
// SAFETY: a shared one lends only the header's address.
unsafe impl Sync for ReadLock<'_> {}

impl<'a> ReadLock<'a> {
    #[inline]
    fn biased(header: HeaderPtr<'a>, stake: &'a Slot) -> Self {
        Self { header, stake }
    }

    #[inline]
    fn counted(header: HeaderPtr<'a>, holder: Holder) -> Self {
        let stake = ptr::without_provenance(holder.get() << 1 | 1);
        Self { header, stake }
    }

    #[inline]
    pub(super) fn header(&self) -> NonNull<Header> {
        self.header.0
    }
}

impl Drop for ReadLock<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.stake.addr() {
            // SAFETY: it came from `Slots::enter`, in a map that is still borrowed.
            even if even % 2 == 0 => unsafe { (*self.stake).leave() },
            odd => (self.header).release(READER | signature(Holder::with_number(odd >> 1))),
        }
    }
}

/// Shared access to a key.
pub(super) struct KeyPin<'a>(HeaderPtr<'a>);

impl Drop for KeyPin<'_> {
    fn drop(&mut self) {
        self.0.release(READER);
    }
}

/// Exclusive access to a value, and shared access to its key.
pub(super) struct WriteLock<'a> {
    header: HeaderPtr<'a>,
    holder: Holder,
}

impl<'a> WriteLock<'a> {
    /// # Safety
    /// The cell was started as vacant for `holder`, and this is the one call for that.
    #[inline]
    pub(super) unsafe fn of_vacant(lock: Lock<'a>, holder: Holder) -> Self {
        let header = lock.header;
        Self { header, holder }
    }

    #[inline]
    pub(super) fn header(&self) -> NonNull<Header> {
        self.header.0
    }

    /// Makes the calling thread the holder, in case the lock was sent to it.
    #[inline]
    pub(super) fn adopt(&mut self) {
        if !self.holder.is_current() {
            cold();
            let holder = Holder::current();
            let change = signature(holder).wrapping_sub(signature(self.holder));
            self.header.word.fetch_add(change, Relaxed);
            self.holder = holder;
        }
    }

    #[inline]
    pub(super) fn mark_filled(&mut self) {
        self.header.word.fetch_and(!VACANT, Relaxed);
    }

    #[inline]
    pub(super) fn downgrade(self) -> ReadLock<'a> {
        let Self { header, holder } = *ManuallyDrop::new(self);
        header.change(|state| state - WRITER + READER);
        ReadLock::counted(header, holder)
    }

    /// Runs `exchange`, which must not panic, with exclusive access to the key.
    pub(super) fn with_key_sealed<R>(&mut self, exchange: impl FnOnce() -> R) -> R {
        self.header.word.fetch_or(SEALED, Relaxed);
        self.header.park_while(READERS);
        let result = exchange();
        self.header.change(|state| state & !SEALED);
        result
    }

    /// Turns all others away, and so gives the caller the key and the value.
    #[inline]
    pub(super) fn remove(self) {
        let header = ManuallyDrop::new(self).header;
        header.change(|state| state | REMOVED);
        if header.state() & READERS != 0 {
            header.park_while(READERS);
        }
    }
}

impl Drop for WriteLock<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.header.release(WRITER | signature(self.holder));
    }
}

#[cfg(test)]
mod tests;
