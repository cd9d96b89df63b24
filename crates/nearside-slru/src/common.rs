//! The methods that `Pool` and `WordPool` have in common.

use std::ops::{Bound, RangeBounds, RangeInclusive};

/// The page numbers in `range`.
pub(crate) fn inclusive(range: impl RangeBounds<u64>) -> RangeInclusive<u64> {
    let first = match range.start_bound() {
        Bound::Included(&first) => Some(first),
        Bound::Excluded(before) => before.checked_add(1),
        Bound::Unbounded => Some(0),
    };
    let last = match range.end_bound() {
        Bound::Included(&last) => Some(last),
        Bound::Excluded(end) => end.checked_sub(1),
        Bound::Unbounded => Some(u64::MAX),
    };
    let (first, last) = first.zip(last).unwrap_or((1, 0));
    first..=last
}

/// Gives `$pool`, which has the field `engine`, the common methods and `Debug`.
macro_rules! common_methods {
    ($pool:ident) => {
        impl<S: PageStore> $pool<S> {
            /// Starts configuring a pool.
            pub fn builder() -> $crate::Builder<Self> {
                $crate::Builder::new()
            }

            /// Makes `page` a page of zeros unless it exists, and tells whether it did.
            ///
            /// A page exists if it is resident or the store can read it. Of several threads that
            /// create one page, one gets `true`, and none wipes what another has written.
            pub fn create_if_absent(&self, page: u64) -> Result<bool, Error> {
                self.engine.create_if_absent(page)
            }

            /// Reads `page` into the pool, on this thread, unless it is there or on its way.
            ///
            /// This does not count as a use, so a prefetched scan flushes no more than the pages
            /// that it is ahead by. Unused pages get half the frames at most.
            pub fn prefetch(&self, page: u64) -> Result<(), Error> {
                self.engine.prefetch(page)
            }

            /// Like [`prefetch`](Self::prefetch) for a range, with one call to the store for each
            /// run of neighbouring pages. It returns how many pages it read.
            ///
            /// It stops at the first page that the store does not have, and after half a pool's
            /// worth of page numbers. A scan does well to stay some tens of pages ahead.
            pub fn read_ahead(
                &self,
                pages: impl std::ops::RangeBounds<u64>,
            ) -> Result<usize, Error> {
                self.engine.read_ahead($crate::common::inclusive(pages))
            }

            /// Reads `page` if need be, and keeps it in its frame until
            /// [`allow_eviction`](Self::allow_eviction). It is still written back as usual.
            /// Calls do not nest.
            pub fn keep_resident(&self, page: u64) -> Result<(), Error> {
                let access = $crate::engine::Access::BLOCKING;
                self.engine.share(page, access, false)?.keep_resident();
                Ok(())
            }

            /// Undoes [`keep_resident`](Self::keep_resident), and tells whether `page` was kept.
            pub fn allow_eviction(&self, page: u64) -> bool {
                self.engine.allow_eviction(page)
            }

            /// Whether `page` has a frame now. This does not count as a use.
            pub fn is_resident(&self, page: u64) -> bool {
                self.engine.is_resident(page)
            }

            /// The NUMA node that the frame of `page` is meant for, if the page is resident and the
            /// pool has [local frames](crate::Builder::local_frames) or only one node.
            pub fn node_of(&self, page: u64) -> Option<u32> {
                self.engine.node_of(page)
            }

            /// Makes durable every change that was complete, or that any thread had seen, before
            /// this call.
            ///
            /// It writes the dirty pages in order, neighbours together, and syncs the store, while
            /// other threads go on. It waits for exclusive guards on dirty pages.
            ///
            /// # Errors
            /// A page that cannot be written stays dirty, for a later checkpoint to save; the
            /// other pages are still written and synced. A failed sync is final: the store may
            /// have lost pages that are no longer here, so every later checkpoint fails too.
            pub fn checkpoint(&self) -> Result<(), Error> {
                self.engine.checkpoint()
            }

            /// Begins a [`checkpoint`](Self::checkpoint) that the caller takes in steps.
            pub fn begin_checkpoint(&self) -> $crate::Checkpoint<'_> {
                $crate::Checkpoint::new(&self.engine, self.engine.plan(&(0..=u64::MAX)))
            }

            /// The lowest log position set on a change that the store has not been given yet.
            /// Earlier changes are durable only after a sync: see
            /// [`Checkpoint::finish`](crate::Checkpoint::finish).
            pub fn oldest_dirty_lsn(&self) -> Option<u64> {
                self.engine.oldest_dirty_lsn()
            }

            /// Like [`checkpoint`](Self::checkpoint) for a range: it writes the dirty pages among
            /// `pages`, syncs the store, and returns how many it wrote.
            ///
            /// A short range is looked up page by page. A long one costs a look at each frame.
            pub fn flush(&self, pages: impl std::ops::RangeBounds<u64>) -> Result<usize, Error> {
                self.engine.flush(&$crate::common::inclusive(pages))
            }

            /// Drops the resident pages among `pages` without writing them, even those that are
            /// dirty, poisoned or kept resident, and returns how many. The store keeps what it has,
            /// and a later use reads that.
            ///
            /// It waits for guards, pins and write-backs of those pages, and finds them as
            /// [`flush`](Self::flush) does. Afterwards no earlier change to them is written, so a
            /// store of your own can remove their file. For a `RelationStore`, `remove_relation`
            /// does both.
            ///
            /// # Errors
            /// If a guard or pin is not dropped in time. Some of the pages may be gone by then.
            ///
            /// ```
            /// use nearside_slru::{MemoryStore, Pool};
            ///
            /// let pool = Pool::builder().build(MemoryStore::new())?;
            /// pool.create(7)?[0] = 1;
            /// assert_eq!(pool.flush(0..10)?, 1);
            /// pool.write(7)?[0] = 2;
            /// assert_eq!(pool.discard(0..10)?, 1);
            /// assert_eq!(pool.read(7)?[0], 1);
            /// # Ok::<(), Box<dyn std::error::Error>>(())
            /// ```
            pub fn discard(&self, pages: impl std::ops::RangeBounds<u64>) -> Result<usize, Error> {
                self.engine.discard(&$crate::common::inclusive(pages))
            }

            /// Writes up to `limit` dirty pages, and returns how many. This is one step of a
            /// background writer, which spares misses and checkpoints that work.
            ///
            /// Pages that are about to be evicted go first, then the others in turn. It skips
            /// pages that are poisoned or that it would have to wait for, and does not sync. A step that finds fewer
            /// than `limit` pages has looked at every frame.
            pub fn write_back(&self, limit: usize) -> Result<usize, Error> {
                self.engine.write_back(limit)
            }

            /// Drops every page below `cutoff`, changed or not, and has the store remove them.
            ///
            /// It waits for guards and I/O on those pages. From then on, using one of them is
            /// [`Error::Truncated`]. The cutoff is not stored: a store that removes whole files
            /// keeps the pages that share a file with `cutoff`, as they were last written, and a
            /// new pool can read them.
            ///
            /// # Errors
            /// Nothing is dropped if the store refuses the truncation, or if one of the
            /// pages is [kept resident](Self::keep_resident). After any other error some of the
            /// pages may be gone, and calling again finishes the work. So does the next checkpoint, which
            /// otherwise saves what it can and fails.
            ///
            /// ```
            /// use nearside_slru::{MemoryStore, Pool};
            ///
            /// let pool = Pool::builder().build(MemoryStore::new())?;
            /// pool.create(7)?;
            /// pool.create(8)?;
            /// pool.truncate(8)?;
            /// assert_eq!(pool.pages()?, [8..=8]);
            /// # Ok::<(), Box<dyn std::error::Error>>(())
            /// ```
            pub fn truncate(&self, cutoff: u64) -> Result<(), Error> {
                self.engine.truncate(cutoff)
            }

            /// The pages that exist, in the store or only in the pool, as ascending ranges with
            /// gaps between them. It fails if the store cannot list its pages.
            pub fn pages(&self) -> Result<Vec<std::ops::RangeInclusive<u64>>, Error> {
                self.engine.pages()
            }

            /// Takes a last [`checkpoint`](Self::checkpoint) and drops the pool.
            ///
            /// Pages that cannot be written are lost with it. To retry, call `checkpoint` until
            /// it succeeds first.
            pub fn close(mut self) -> Result<(), Error> {
                self.engine.close()
            }

            /// Gathers the statistics, which takes a look at every frame.
            pub fn stats(&self) -> $crate::Stats {
                self.engine.stats()
            }

            /// How many pages the pool can hold.
            pub fn frames(&self) -> usize {
                self.engine.frames()
            }

            /// The bytes in a page.
            pub fn page_size(&self) -> usize {
                self.engine.page_size
            }

            /// Where the frames and tables were placed.
            pub fn homes(&self) -> $crate::Homes {
                self.engine.homes
            }

            /// The store. The pool does not notice changes made through it.
            pub fn store(&self) -> &S {
                &self.engine.store
            }
        }

        impl<S: PageStore> $crate::Builder<$pool<S>> {
            /// Builds an empty pool over `store`.
            pub fn build(self, store: S) -> Result<$pool<S>, $crate::BuildError> {
                Engine::new(self.settings, store).map(|engine| $pool { engine })
            }
        }

        // A panic leaves each page whole or poisoned, and the pool as after an error.
        impl<S: PageStore + std::panic::UnwindSafe> std::panic::UnwindSafe for $pool<S> {}
        impl<S: PageStore + std::panic::RefUnwindSafe> std::panic::RefUnwindSafe for $pool<S> {}

        impl<S: PageStore> std::fmt::Debug for $pool<S> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($pool))
                    .field("frames", &self.frames())
                    .field("page_size", &self.page_size())
                    .field("homes", &self.homes())
                    .finish_non_exhaustive()
            }
        }
    };
}

pub(crate) use common_methods;
