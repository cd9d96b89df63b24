//! A load with options.

use std::fmt;
use std::future::pending;
use std::hash::{BuildHasher, Hash};
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use equivalent::Equivalent;
use nearside_rcu::Ref;
use nearside_sync::time::Deadline;

use super::miss::Miss;
use crate::cache::Cache;
use crate::error::LoadError;

/// A lookup that loads on a miss, with a deadline or a test of the cached answer.
///
/// [`Cache::request`] and [`Cache::request_with`] make one. Apart from the options it behaves as
/// [`Cache::get_or_load`] does.
#[must_use = "a request does nothing until it is given a loader"]
pub struct Request<'c, 'k, K, V, S, Q: ?Sized, M, R = fn(Option<&V>) -> bool> {
    cache: &'c Cache<K, V, S>,
    key: &'k Q,
    make_key: M,
    rejects: R,
}

impl<K: Hash + Eq, V, S: BuildHasher> Cache<K, V, S> {
    /// Starts a load that has a deadline, or that may reject the cached answer.
    ///
    /// ```
    /// let cache = nearside_cache::Cache::<String, u32>::builder().max_entries(9).build()?;
    /// _ = cache.insert("schema".to_owned(), 1);
    /// let version = cache
    ///     .request("schema")
    ///     .reject_if(|version| version < Some(&2))
    ///     .load_timeout(std::time::Duration::from_secs(1), || Ok::<_, std::io::Error>(Some(2)))?;
    /// assert_eq!(version.as_deref(), Some(&2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn request<'k, Q>(
        &self,
        key: &'k Q,
    ) -> Request<'_, 'k, K, V, S, Q, impl FnOnce() -> K + use<'k, K, V, S, Q>>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
    {
        self.request_with(key, || key.to_owned())
    }

    /// Like [`request`](Self::request), with a function that makes the owned key on a miss.
    pub fn request_with<'k, Q, M>(&self, key: &'k Q, make_key: M) -> Request<'_, 'k, K, V, S, Q, M>
    where
        Q: Hash + Equivalent<K> + ?Sized,
        M: FnOnce() -> K,
    {
        Request {
            cache: self,
            key,
            make_key,
            rejects: |_| false,
        }
    }
}

impl<'c, 'k, K, V, S, Q, M, R> Request<'c, 'k, K, V, S, Q, M, R>
where
    K: Hash + Eq,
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
    fn begin(mut self) -> ControlFlow<Option<Ref<'c, V>>, Miss<'c, K, V, S, R>> {
        let (cache, hash) = (self.cache, self.cache.hash(self.key));
        let is_missing = match cache.glance(hash, self.key, &mut self.rejects).answer() {
            Ok(answer) => return Break(answer),
            Err(is_missing) => is_missing,
        };
        cache.begin(hash, self.key, is_missing, self.make_key, self.rejects)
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
        match self.begin() {
            Break(answer) => Ok(answer),
            Continue(miss) => Ok(miss.load(Deadline::after(limit), loader)?.into_value()),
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
        match self.begin() {
            Break(answer) => Ok(answer),
            Continue(miss) => Ok(miss.load_async(deadline, loader).await?.into_value()),
        }
    }
}

impl<K, V, S, Q: ?Sized, M, R> fmt::Debug for Request<'_, '_, K, V, S, Q, M, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}
