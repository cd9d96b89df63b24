//! A load with options.

use std::fmt;
use std::future::pending;
use std::hash::{BuildHasher, Hash};
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::{Duration, Instant};

use equivalent::Equivalent;

use super::{Loaded, Miss};
use crate::cache::Cache;
use crate::error::LoadError;
use crate::reference::Ref;

/// A lookup that loads on a miss, with a deadline or a test of the cached answer.
///
/// [`Cache::request`] and [`Cache::request_with`] make one. Apart from the options it behaves as
/// [`Cache::get_or_load`] does.
#[must_use = "a request does nothing until it is given a loader"]
pub struct Request<'c, 'k, K, V, S, Q: ?Sized, M, R = fn(Option<&V>) -> bool>
where
    K: Send + Sync + 'static,
    V: Send + Sync + 'static,
{
    pub(crate) cache: &'c Cache<K, V, S>,
    pub(crate) key: &'k Q,
    pub(crate) make_key: M,
    pub(crate) rejects: R,
}

impl<'c, 'k, K, V, S, Q, M, R> Request<'c, 'k, K, V, S, Q, M, R>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
    Q: Hash + Equivalent<K> + ?Sized,
    M: FnOnce() -> K,
    R: FnMut(Option<&V>) -> bool,
{
    /// Treats an answer as a miss if `rejects` returns true for it. `None` stands for "absent".
    ///
    /// Callers who reject an entry at the same time share one load, and the entry stays for other
    /// callers until that load replaces it. The test applies to what others have loaded, but not
    /// to the answer of this request's own loader. No lock is held while it runs.
    pub fn reject_if<T>(self, rejects: T) -> Request<'c, 'k, K, V, S, Q, M, T>
    where
        T: FnMut(Option<&V>) -> bool,
    {
        Request {
            cache: self.cache,
            key: self.key,
            make_key: self.make_key,
            rejects,
        }
    }

    #[inline]
    fn look<E>(mut self) -> ControlFlow<Loaded<'c, V, E>, Miss<'c, K, V, R>> {
        let (core, hash) = (&self.cache.core, self.cache.hash(self.key));
        let rejected = match core.use_entry(hash, self.key) {
            Some(entry) if !(self.rejects)(entry.value()) => {
                return Break(Ok(core.counted(Some(entry)).found()));
            }
            rejected => rejected,
        };
        core.counted(None);
        match self
            .cache
            .miss(hash, self.key, (self.make_key)(), self.rejects)
        {
            Ok(miss) => Continue(Miss { rejected, ..miss }),
            Err(error) => Break(Err(error)),
        }
    }

    /// Returns the cached answer, or waits for the key's load, or runs `loader`.
    ///
    /// # Errors
    /// As for [`Cache::get_or_load`].
    pub fn load<E: Send + Sync + 'static>(
        self,
        loader: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Result<Option<Ref<'c, V>>, LoadError<E>> {
        self.load_timeout(Duration::MAX, loader)
    }

    /// Like [`load`](Self::load), but waits for other callers' loads for `limit` at most, in real
    /// time. It does not interrupt its own loader.
    ///
    /// # Errors
    /// Also [`LoadError::TimedOut`].
    pub fn load_timeout<E: Send + Sync + 'static>(
        self,
        limit: Duration,
        loader: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Result<Option<Ref<'c, V>>, LoadError<E>> {
        match self.look() {
            Break(result) => result,
            Continue(miss) => miss.load(Instant::now().checked_add(limit), loader),
        }
    }

    /// The async form of [`load`](Self::load).
    ///
    /// # Errors
    /// As for [`Cache::get_or_load`].
    pub async fn load_async<E, F>(
        self,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<Ref<'c, V>>, LoadError<E>>
    where
        E: Send + Sync + 'static,
        F: Future<Output = Result<Option<V>, E>>,
    {
        self.load_async_until(pending::<()>(), loader).await
    }

    /// Like [`load_async`](Self::load_async), but waits for other callers' loads only until
    /// `deadline` is ready: pass your runtime's `sleep`. It does not interrupt its own loader.
    ///
    /// # Errors
    /// Also [`LoadError::TimedOut`].
    pub async fn load_async_until<E, F>(
        self,
        deadline: impl Future,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<Ref<'c, V>>, LoadError<E>>
    where
        E: Send + Sync + 'static,
        F: Future<Output = Result<Option<V>, E>>,
    {
        let miss = match self.look() {
            Break(result) => return result,
            Continue(miss) => miss,
        };
        miss.load_async(deadline, loader).await
    }
}

impl<K, V, S, Q: ?Sized, M, R> fmt::Debug for Request<'_, '_, K, V, S, Q, M, R>
where
    K: Send + Sync + 'static,
    V: Send + Sync + 'static,
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}
