//! Putting a shard's successors into the directory, and finding a shard to write to.
//!
//! The shard may be in several entries, which cannot change at once. If a write could land in a
//! successor while one of them still led to the old shard, a later reader could find there an
//! entry that had been removed and freed. So there are two rounds: first every entry gets the
//! successor, marked pending, and only then are the marks cleared. A writer that meets a mark
//! finishes the first round itself, and then clears the mark.
//!
//! Whoever installs protects the old shard and both successors, so that none of their addresses
//! can come back in an entry meanwhile.

use std::borrow::Borrow;

use nearside_rcu::raw::Domain;

use super::directory::{Directory, Frozen, Link};
use super::root::Shards;
use super::shard::{Bucket, Shard, address_of};
use crate::shield::{SURELY, Shield};

impl<B: Bucket, D: Borrow<Domain>> Shards<B, D> {
    /// One attempt to find the shard in which to write `hash`. It may turn out to be frozen.
    ///
    /// # Safety
    /// `shield` is of this domain, and the result is used only while it is the shield's table.
    #[inline(always)]
    pub(crate) unsafe fn try_for_write<'a, const MAY_GIVE_UP: bool>(
        &'a self,
        hash: u64,
        shield: &mut impl Shield<'a>,
    ) -> Option<Shard<'a, B>> {
        // SAFETY: `try_link` has protected the shard, and the caller keeps it so.
        unsafe {
            let link = self.try_link::<MAY_GIVE_UP, _>(hash, shield).ok()??;
            (!link.is_pending()).then(|| link.shard())
        }
    }

    /// The shard in which to write `hash`, which is made if there is none.
    ///
    /// # Safety
    /// `shield` is of this domain, and the result is used only while it is the shield's table.
    #[inline]
    pub(crate) unsafe fn for_write<'a>(
        &'a self,
        hash: u64,
        shield: &mut impl Shield<'a>,
    ) -> Shard<'a, B> {
        loop {
            // SAFETY: `try_link` has protected the shard, and the caller keeps it so.
            unsafe {
                match self.try_link::<SURELY, _>(hash, shield) {
                    Ok(Some(link)) if !link.is_pending() => return link.shard(),
                    Ok(Some(link)) => self.finish_installing(hash, link.shard()),
                    Ok(None) => self.create_smallest(),
                    Err(_) => {}
                }
            }
        }
    }

    /// Returns once no entry leads to `old` or marks one of its successors as pending.
    pub(super) fn install(&self, old: Shard<'_, B>, lower: Shard<'_, B>, upper: Shard<'_, B>) {
        let mut hazard = self.domain().hazard();
        // SAFETY: the hazard is ours, and each directory is done with before the next is protected.
        while let Some(directory) = unsafe { self.directory(&mut hazard) } {
            match two_rounds(directory, old, lower, upper) {
                Ok(()) => return,
                Err(Frozen) => self.replace_frozen(directory),
            }
        }
    }

    /// Returns once the current directory has no link to `old`, whose successor is `lower`, or has
    /// been replaced. Tells whether it had none to begin with.
    pub(super) fn help_install(&self, old: Shard<'_, B>, lower: *mut B) -> bool {
        let (mut first, mut second) = (self.domain().hazard(), self.domain().hazard());
        // SAFETY: the hazard is ours, and outlives the directory.
        let directory = unsafe { self.directory(&mut first) }.expect("a shard has a directory");
        // While `old` is linked, its successors have taken no write, and so are not retired.
        let validate = || match directory.leads_to(old) {
            true if self.is_current(directory) => Ok(()),
            is_linked => Err(!is_linked),
        };
        let mut help = || {
            first.protect_table(address_of(lower));
            validate()?;
            // SAFETY: it is protected and validated.
            let lower = unsafe { Shard::from_ptr(lower) };
            let upper = Some(lower.header().upper).filter(|upper| !upper.is_null());
            let upper = upper.unwrap_or(lower.as_ptr());
            second.protect_table(address_of(upper));
            validate()?;
            // SAFETY: as is this.
            self.install(old, lower, unsafe { Shard::from_ptr(upper) });
            Ok(())
        };
        help() == Err(true)
    }

    /// Takes a step towards clearing the mark on the entry for `hash`, which leads to `shard`.
    #[cold]
    fn finish_installing(&self, hash: u64, shard: Shard<'_, B>) {
        let (mut hazard, old) = (self.domain().hazard(), shard.header().predecessor);
        hazard.protect_table(address_of(old));
        // SAFETY: the hazard is ours, and outlives the directory.
        let directory = unsafe { self.directory(&mut hazard) }.expect("a shard has a directory");
        let link = directory.link(hash);
        if !(link.leads_to(shard) && link.is_pending() && self.is_current(directory)) {
            return;
        }
        // SAFETY: the predecessor is retired only after the last mark is cleared.
        let old = unsafe { Shard::from_ptr(old) };
        let lower = old.successor().shard().expect("it is set before any mark");
        if self.help_install(old, lower) {
            // The first round is over, so the other half may have been replaced and freed.
            let (marked, cleared) = (Link::pending(shard), Link::to(shard));
            (directory.change(directory.index(hash), marked, cleared))
                .unwrap_or_else(|Frozen| self.replace_frozen(directory));
        }
    }

    pub(super) fn replace_frozen(&self, directory: Directory<'_, B>) {
        self.copy_directory(directory, directory.depth())
            .unwrap_or_else(|error| error.abort());
    }
}

fn two_rounds<B: Bucket>(
    directory: Directory<'_, B>,
    old: Shard<'_, B>,
    lower: Shard<'_, B>,
    upper: Shard<'_, B>,
) -> Result<(), Frozen> {
    let entries = directory.range(old);
    let last_of_lower = directory.index(lower.last_hash());
    let successor = |index| if index <= last_of_lower { lower } else { upper };
    for index in entries.clone() {
        // The second round for `old` itself has begun, since it took a write, but may not have
        // reached this entry.
        directory.change(index, Link::pending(old), Link::to(old))?;
        directory.change(index, Link::to(old), Link::pending(successor(index)))?;
    }
    for index in entries {
        let shard = successor(index);
        directory.change(index, Link::pending(shard), Link::to(shard))?;
    }
    Ok(())
}
