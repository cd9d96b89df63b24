//! The methods that `Pool` and `WordPool` have in common.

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

            /// Reads `page` if need be, and keeps it in its frame until
            /// [`allow_eviction`](Self::allow_eviction). It is still written back as usual.
            /// Calls do not nest.
            pub fn keep_resident(&self, page: u64) -> Result<(), Error> {
                self.engine.share(page, true)?.keep_resident();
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

            /// Makes durable every change that was complete, or that any thread had seen, before
            /// this call.
            ///
            /// It writes the dirty pages in order and syncs the store, while other threads go on.
            /// It waits for exclusive guards on dirty pages.
            ///
            /// # Errors
            /// A page that cannot be written stays dirty, for a later checkpoint to save; the
            /// other pages are still written and synced. A failed sync is final: the store may
            /// have lost pages that are no longer here, so every later checkpoint fails too.
            pub fn checkpoint(&self) -> Result<(), Error> {
                self.engine.checkpoint()
            }

            /// Writes up to `limit` dirty pages, and returns how many. This is one step of a
            /// background writer, which spares misses and checkpoints that work.
            ///
            /// Pages that are about to be evicted go first, then the others in turn. It skips
            /// pages that it would have to wait for, and does not sync. A step that finds fewer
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
            /// Nothing is dropped if the store does not support truncation, or if one of the
            /// pages is [kept resident](Self::keep_resident). After any other error some of the
            /// pages may be gone, and calling again finishes the work.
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
