//! Choosing a pool's size and behaviour.

use std::marker::PhantomData;
use std::time::Duration;
use std::{fmt, io};

use nearside_numa::Placement;

use crate::settings::Settings;

/// Configures a pool. `P` is the [`Pool`](crate::Pool) or [`WordPool`](crate::WordPool)
/// that it builds.
#[must_use]
pub struct Builder<P> {
    pub(crate) settings: Settings,
    builds: PhantomData<fn() -> P>,
}

impl<P> Builder<P> {
    pub(crate) fn new() -> Self {
        Self {
            settings: Settings {
                frames: 1024,
                page_size: 8192,
                placement: Placement::Interleaved,
                local_frames: false,
                shards: None,
                before_write: None,
                frame_timeout: Duration::from_secs(1),
                guard_timeout: Duration::from_secs(60),
            },
            builds: PhantomData,
        }
    }

    /// Sets how many pages the pool holds, from 4 to 2<sup>28</sup>. The default is 1,024.
    pub fn frames(mut self, frames: usize) -> Self {
        self.settings.frames = frames;
        self
    }

    /// Sets the bytes in a page: a multiple of 8, up to 2<sup>30</sup>. The default is 8,192.
    pub fn page_size(mut self, bytes: usize) -> Self {
        self.settings.page_size = bytes;
        self
    }

    /// Sets the NUMA nodes of the frames, their descriptors and the page table. The default is
    /// [`Placement::Interleaved`].
    pub fn placement(mut self, placement: Placement) -> Self {
        self.settings.placement = placement;
        self
    }

    /// Sets whether a page gets a frame on the NUMA node of the thread that reads it in or creates
    /// it. The default is `false`.
    ///
    /// The frames are divided evenly among the nodes of the [`placement`](Self::placement), and a
    /// miss evicts from its own node's part unless every frame there is in use. It suits threads
    /// that stay on their nodes and mostly use pages of their own. A page does not move once it is
    /// in, and threads on one node fill only that node's part of the pool.
    pub fn local_frames(mut self, local: bool) -> Self {
        self.settings.local_frames = local;
        self
    }

    /// Sets the number of shards, of which a pool as small as a model's would have one.
    #[cfg(loom)]
    #[doc(hidden)]
    pub fn shards(mut self, shards: usize) -> Self {
        self.settings.shards = Some(shards);
        self
    }

    /// Sets a function to call as `hook(page, lsn)` before each write of a page, so that the
    /// write-ahead log can be flushed first.
    ///
    /// `lsn` is the highest log position set on the page since it came into the pool, or 0. If
    /// the hook fails, the page is not written and stays dirty. The hook runs on whichever thread
    /// writes the page, which may be any that misses; that thread may hold guards on other pages.
    /// It must not take a checkpoint of this pool, or flush, discard or truncate its pages: that
    /// would wait for ever for the write that the hook holds up.
    pub fn before_write(
        mut self,
        hook: impl Fn(u64, u64) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.settings.before_write = Some(Box::new(hook));
        self
    }

    /// Sets how long a miss waits when every frame is guarded, pinned or kept resident, before it fails
    /// with [`Error::NoFreeFrame`](crate::Error::NoFreeFrame). The default is one second.
    ///
    /// While some of the frames are only busy with I/O, the miss waits for the
    /// [`guard_timeout`](Self::guard_timeout) instead, if that is longer.
    pub fn frame_timeout(mut self, limit: Duration) -> Self {
        self.settings.frame_timeout = limit;
        self
    }

    /// Sets how long a call waits for a conflicting guard to be dropped, before it fails with
    /// [`Error::TimedOut`](crate::Error::TimedOut). The default is one minute. Waiting for the
    /// page's own I/O has no limit.
    pub fn guard_timeout(mut self, limit: Duration) -> Self {
        self.settings.guard_timeout = limit;
        self
    }
}

impl<P> fmt::Debug for Builder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("frames", &self.settings.frames)
            .field("page_size", &self.settings.page_size)
            .field("placement", &self.settings.placement)
            .finish_non_exhaustive()
    }
}
