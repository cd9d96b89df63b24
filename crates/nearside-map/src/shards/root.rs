//! The pointer to the current directory, and finding shards through it.
//!
//! A shield protects the directory as its value, and then the shard as its table. From there on
//! its value is free for an entry.

use std::borrow::Borrow;
use std::iter;
use std::ptr::{self, NonNull};

use nearside_numa::Homes;
use nearside_numa::raw::prefetch;
use nearside_rcu::raw::Domain;
use nearside_sync::atomic::{AtomicPtr, Ordering};
use nearside_sync::cold;
use nearside_sync::unmodelled::AtomicU8;

use super::directory::{Directory, Link, SHALLOWEST};
use super::shard::{Bucket, Shard};
use crate::error::TryReserveError;
use crate::shield::{SURELY, Shield, Viewed};

/// The shards of one table. `D` holds the domain of its garbage, which replicas share.
pub(crate) struct Shards<B, D = Domain> {
    /// The current `Directory`, or null until the first insert.
    root: AtomicPtr<AtomicPtr<B>>,
    domain: D,
    pub(crate) homes: Homes,
    /// The size that was last reserved, as a hint that spares `reserve` a walk.
    pub(super) reserved: AtomicU8,
}

/// Something was replaced before it could be validated, so another thread has made progress. Or a
/// protection was given up.
pub(crate) struct Changed;

#[cold]
#[inline]
fn changed<T>() -> Result<T, Changed> {
    Err(Changed)
}

/// A place in a walk over the shards: the lowest hash not visited yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor(Option<u64>);

impl Cursor {
    pub(crate) const START: Self = Self(Some(0));
    pub(crate) const END: Self = Self(None);

    pub(crate) fn hash(self) -> Option<u64> {
        self.0
    }

    pub(crate) fn pass<B: Bucket>(&mut self, shard: Shard<'_, B>) {
        self.0 = shard.last_hash().checked_add(1);
    }
}

impl<B: Bucket, D: Borrow<Domain>> Shards<B, D> {
    pub(crate) fn new(domain: D, homes: Homes) -> Self {
        Self {
            root: AtomicPtr::new(ptr::null_mut()),
            domain,
            homes,
            reserved: AtomicU8::new(0),
        }
    }

    #[inline(always)]
    pub(crate) fn domain(&self) -> &Domain {
        self.domain.borrow()
    }

    #[inline(always)]
    fn root(&self) -> *mut AtomicPtr<B> {
        // ORDERING: Acquire pairs with the exchange in `publish_directory`.
        self.root.load(Ordering::Acquire)
    }

    #[inline(always)]
    pub(super) fn is_current(&self, directory: Directory<'_, B>) -> bool {
        self.root() == directory.as_root()
    }

    /// Whether there are shards. Once there are, there always will be.
    #[inline(always)]
    pub(crate) fn is_allocated(&self) -> bool {
        !self.root.load(Ordering::Relaxed).is_null()
    }

    /// # Safety
    /// `shield` is of this domain, and the result is used only while it is the shield's value.
    #[inline(always)]
    unsafe fn try_directory<'a, const MAY_GIVE_UP: bool, P: Shield<'a>>(
        &'a self,
        shield: &mut P,
    ) -> Result<Option<Directory<'a, B>>, Changed> {
        // SAFETY: it is not read before it is validated.
        let Some(directory) = (unsafe { Directory::from_root(self.root()) }) else {
            cold();
            return Ok(None);
        };
        let is_protected = shield.protect::<MAY_GIVE_UP>(directory.address().cast());
        match !P::VALIDATES || is_protected && self.is_current(directory) {
            true => Ok(Some(directory)),
            false => changed(),
        }
    }

    /// The current directory.
    ///
    /// # Safety
    /// `shield` is of this domain, and the result is used only while it is the shield's value.
    pub(super) unsafe fn directory<'a>(
        &'a self,
        shield: &mut impl Shield<'a>,
    ) -> Option<Directory<'a, B>> {
        loop {
            // SAFETY: the caller's promise is the same.
            if let Ok(directory) = unsafe { self.try_directory::<SURELY, _>(shield) } {
                return directory;
            }
        }
    }

    /// The link for `hash`, whose shard is now the shield's table.
    ///
    /// # Safety
    /// `shield` is of this domain.
    #[inline(always)]
    pub(super) unsafe fn try_link<'a, const MAY_GIVE_UP: bool, P: Shield<'a>>(
        &'a self,
        hash: u64,
        shield: &mut P,
    ) -> Result<Option<Link<B>>, Changed> {
        // SAFETY: the directory is not used after this call.
        let Some(directory) = (unsafe { self.try_directory::<MAY_GIVE_UP, _>(shield) })? else {
            return Ok(None);
        };
        let link = directory.link(hash);
        let is_protected = shield.protect_table::<MAY_GIVE_UP>(link.address().cast());
        match !P::VALIDATES
            || is_protected && directory.link(hash) == link && self.is_current(directory)
        {
            true => Ok(Some(link)),
            false => changed(),
        }
    }

    /// One attempt to find the shard in which to look for `hash`.
    ///
    /// # Safety
    /// `shield` is of this domain, and the result is used only while it is the shield's table.
    #[inline(always)]
    pub(crate) unsafe fn try_for_read<'a, const MAY_GIVE_UP: bool>(
        &'a self,
        hash: u64,
        shield: &mut impl Shield<'a>,
    ) -> Result<Option<Shard<'a, B>>, Changed> {
        // SAFETY: `try_link` has protected the shard, and the caller keeps it so.
        unsafe {
            Ok(self
                .try_link::<MAY_GIVE_UP, _>(hash, shield)?
                .map(|link| link.shard()))
        }
    }

    /// Repeats [`try_for_read`](Self::try_for_read) until it succeeds.
    ///
    /// # Safety
    /// `shield` is of this domain, and the result is used only while it is the shield's table.
    pub(crate) unsafe fn for_read<'a>(
        &'a self,
        hash: u64,
        shield: &mut impl Shield<'a>,
    ) -> Option<Shard<'a, B>> {
        loop {
            // SAFETY: the caller's promise is the same.
            if let Ok(shard) = unsafe { self.try_for_read::<SURELY>(hash, shield) } {
                return shard;
            }
        }
    }

    /// Starts to fetch the first bucket for `hash`.
    ///
    /// # Safety
    /// `shield` is of this domain.
    #[inline(always)]
    pub(crate) unsafe fn prefetch<'a>(&'a self, hash: u64, shield: &mut impl Shield<'a>) {
        // SAFETY: the directory is not used after this call.
        if let Ok(Some(directory)) = unsafe { self.try_directory::<SURELY, _>(shield) } {
            prefetch(directory.link(hash).home_address(hash));
        }
    }

    /// Validates what was found in a frozen slot of `shard`, which was reached by `hash`.
    #[cold]
    pub(crate) fn still_serves(&self, shard: Shard<'_, B>, hash: u64) -> bool {
        if shard.successor().is_none() {
            return true;
        }
        let mut hazard = self.domain().hazard();
        // SAFETY: the hazard is ours, and outlives the directory.
        let Ok(Some(directory)) = (unsafe { self.try_directory::<SURELY, _>(&mut hazard) }) else {
            return false;
        };
        directory.link(hash).leads_to(shard) && self.is_current(directory)
    }

    /// Shows `visit` each shard in turn. Some may have been replaced by the end.
    pub(super) fn for_each_shard(&self, mut visit: impl FnMut(Shard<'_, B>)) {
        let (mut cursor, mut hazard) = (Cursor::START, self.domain().hazard());
        // SAFETY: the hazard is ours, and each shard is done with before the next is protected.
        while let Some(shard) = (cursor.0).and_then(|it| unsafe { self.for_read(it, &mut hazard) })
        {
            visit(shard);
            cursor.pass(shard);
        }
    }

    /// The shards, which together serve each hash once.
    pub(crate) fn viewed<'g>(&'g self, mut view: Viewed<'g>) -> ViewedShards<'g, B> {
        assert!(ptr::eq(view.domain(), self.domain()));
        ViewedShards {
            // SAFETY: the view is of this domain, and protects everything for `'g`.
            directory: unsafe { self.directory(&mut view) },
            cursor: Cursor::START,
        }
    }

    /// Makes sure that `old` has been replaced, by a copy of at least `depth` unless another thread
    /// is first.
    pub(super) fn copy_directory(
        &self,
        old: Directory<'_, B>,
        depth: u32,
    ) -> Result<(), TryReserveError> {
        // A helper's copy is as deep as was asked for, or the two could undo each other for ever.
        let depth = old.want_depth(depth);
        let fan_out = depth - old.depth();
        let new = Directory::new(depth, self.homes, |index| old.freeze(index >> fan_out))?;
        self.publish_directory(Some(old), new);
        Ok(())
    }

    /// Replaces `old`, which is frozen, by `new` and returns true; or frees `new`.
    pub(super) fn publish_directory(
        &self,
        old: Option<Directory<'_, B>>,
        new: Directory<'_, B>,
    ) -> bool {
        let current = old.map_or(ptr::null_mut(), Directory::as_root);
        // ORDERING: Release pairs with the Acquire in `root`.
        let won = (self.root)
            .compare_exchange(current, new.as_root(), Ordering::Release, Ordering::Relaxed)
            .is_ok();
        match (won, old) {
            // SAFETY: it was not published.
            (false, _) => unsafe { Directory::<B>::free(new.address().cast()) },
            // SAFETY: we unlinked it, and freeing it touches nothing else. It is retired as a value
            // because that is how it is protected.
            (true, Some(old)) => unsafe {
                let address = NonNull::new_unchecked(old.address()).cast();
                self.domain().retire(address, Directory::<B>::free, 1);
            },
            (true, None) => {}
        }
        won
    }

    /// # Safety
    /// The current directory has no link to `shard`, and nobody else retires it.
    pub(super) unsafe fn retire(&self, shard: Shard<'_, B>) {
        // SAFETY: the caller has unlinked it, and freeing it leaves its items alone.
        unsafe {
            let address = NonNull::new_unchecked(shard.first_bucket()).cast();
            (self.domain()).retire_table(address, Shard::<B>::free, shard.bytes());
        }
    }

    /// The memory of the directory and the shards.
    pub(crate) fn bytes(&self) -> usize {
        // SAFETY: the hazard is ours, and outlives the directory.
        let mut bytes = unsafe {
            self.directory(&mut self.domain().hazard())
                .map_or(0, Directory::bytes)
        };
        self.for_each_shard(|shard| bytes += shard.bytes());
        bytes
    }

    /// Hands every item to `take` and frees the shards. Each kind of table calls this when it is
    /// dropped. If `take` panics, the rest is leaked.
    pub(crate) fn drain(&mut self, mut take: impl FnMut(B::Item)) {
        let root = self.root.swap(ptr::null_mut(), Ordering::Relaxed);
        // SAFETY: nobody else can reach the directory or its shards while we are borrowed, and
        // each is freed once the walk has moved past it.
        unsafe {
            let Some(directory) = Directory::<B>::from_root(root) else {
                return;
            };
            for shard in shards_of(directory) {
                (shard.buckets().iter().flat_map(B::items)).for_each(&mut take);
                Shard::<B>::free(shard.first_bucket().cast());
            }
            Directory::<B>::free(directory.address().cast());
            if directory.depth() > SHALLOWEST {
                nearside_numa::raw::trim();
            }
        }
    }
}

/// Each shard of a directory that no longer changes, and in which no install is half done. A shard
/// is not touched after it has been yielded.
///
/// # Safety
/// Each stays allocated until it has been yielded, and while it is used.
pub(super) unsafe fn shards_of<B: Bucket>(
    directory: Directory<'_, B>,
) -> impl Iterator<Item = Shard<'_, B>> {
    let mut cursor = Cursor::START;
    iter::from_fn(move || {
        // SAFETY: the caller keeps it.
        let shard = unsafe { directory.link(cursor.0?).shard() };
        cursor.pass(shard);
        Some(shard)
    })
}

/// A walk over the shards under a view. It keeps to one directory, in which shards only split.
pub(crate) struct ViewedShards<'g, B> {
    directory: Option<Directory<'g, B>>,
    cursor: Cursor,
}

#[cfg(feature = "rayon")]
impl<B> ViewedShards<'_, B> {
    pub(crate) const NONE: Self = Self {
        directory: None,
        cursor: Cursor::END,
    };
}

impl<B> Clone for ViewedShards<'_, B> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<'g, B: Bucket> Iterator for ViewedShards<'g, B> {
    type Item = Shard<'g, B>;

    fn next(&mut self) -> Option<Shard<'g, B>> {
        let hash = self.cursor.0?;
        // SAFETY: the directory was current under the view, so the view opened before any shard
        // that it leads to was retired, or any successor of one took a write.
        let shard = unsafe {
            match self.directory?.link(hash).shard() {
                shard if shard.first_hash() == hash => shard,
                // The walk has been through the lower half of a split that is still being
                // installed, and this entry has yet to get the upper.
                split => {
                    let lower = split.successor().shard();
                    let lower = Shard::from_ptr(lower.expect("it is set before any entry changes"));
                    Shard::from_ptr(lower.header().upper)
                }
            }
        };
        self.cursor.pass(shard);
        Some(shard)
    }
}
