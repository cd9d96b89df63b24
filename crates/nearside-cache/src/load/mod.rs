//! Lookups that load on a miss.

mod leader;
mod miss;
mod request;

use std::convert::Infallible;
use std::future::pending;
use std::hash::{BuildHasher, Hash};
use std::ops::ControlFlow::{self, Break, Continue};

use equivalent::Equivalent;
use nearside_rcu::Ref;
use nearside_sync::time::Deadline;

use self::miss::Loaded;
pub use self::request::Request;
use crate::cache::Cache;
use crate::entry::Held;
use crate::error::LoadError;
use crate::read::{Glance, settled};

/// Loading.
impl<K: Hash + Eq, V, S: BuildHasher> Cache<K, V, S> {
    /// Returns the cached answer for `key`, or else loads it. `None` means that the key has no
    /// value, and is cached as a negative entry.
    ///
    /// One caller runs its loader and the others wait for its answer. If that loader panics, the
    /// panic reaches its own caller only, and a waiter takes over. An answer that cannot be kept,
    /// or whose key is written or invalidated during the load, is returned but not cached.
    ///
    /// The loader runs with no lock held, and may use the cache.
    ///
    /// # Errors
    /// [`LoadError::Failed`] if the loader fails, be it this one or the one that was waited for.
    /// [`LoadError::Recursive`] if this is called from the loader of the same key.
    ///
    /// # Examples
    /// ```
    /// let oids = nearside_cache::Cache::<String, u32>::builder().max_entries(100).build()?;
    /// let find = |name: &str| Ok::<_, std::io::Error>((name == "users").then_some(16384));
    /// assert_eq!(oids.get_or_load("users", || find("users"))?.as_deref(), Some(&16384));
    /// assert!(oids.get_or_load("orders", || find("orders"))?.is_none());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline(always)]
    pub fn get_or_load<Q, E>(
        &self,
        key: &Q,
        loader: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Result<Option<Ref<'_, V>>, LoadError<E>>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
        E: Send + Sync + 'static,
    {
        self.get_or_load_with(key, || key.to_owned(), loader)
    }

    /// Like [`get_or_load`](Self::get_or_load), for a key such as [`Parts`](crate::Parts) that
    /// cannot make its owned form. `make_key` runs only on a miss.
    ///
    /// # Errors
    /// Also [`LoadError::KeyMismatch`], if `make_key` makes some other key.
    #[inline(always)]
    pub fn get_or_load_with<Q, E>(
        &self,
        key: &Q,
        make_key: impl FnOnce() -> K,
        loader: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Result<Option<Ref<'_, V>>, LoadError<E>>
    where
        Q: Hash + Equivalent<K> + ?Sized,
        E: Send + Sync + 'static,
    {
        let hash = self.hash(key);
        let is_missing = match self.glance(hash, key, |_| false).answer() {
            Ok(answer) => return Ok(answer),
            Err(is_missing) => is_missing,
        };
        Ok(self
            .load(hash, key, is_missing, make_key, loader)?
            .map(settled))
    }

    #[inline(never)]
    fn load<Q: Equivalent<K> + ?Sized, E: Send + Sync + 'static>(
        &self,
        hash: u64,
        key: &Q,
        is_missing: bool,
        make_key: impl FnOnce() -> K,
        loader: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Result<Option<Ref<'_, V>>, LoadError<E>> {
        match self.begin(hash, key, is_missing, make_key, |_| false) {
            Break(answer) => Ok(answer),
            Continue(miss) => miss.load(Deadline::NEVER, loader).map(Held::into_value),
        }
    }

    /// Returns the value of `key`, or else stores what `make` returns, in the place of a negative
    /// entry too. It shares loads as [`get_or_load`](Self::get_or_load) does.
    ///
    /// If it is called from the loader of the same key, it returns its own value without storing it.
    ///
    /// ```
    /// let lengths = nearside_cache::Cache::<String, usize>::builder().max_entries(100).build()?;
    /// assert_eq!(*lengths.get_or_insert_with("pg_class", || 8), 8);
    /// assert_eq!(*lengths.get_or_insert_with("pg_class", || unreachable!()), 8);
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    #[inline(always)]
    pub fn get_or_insert_with<Q>(&self, key: &Q, make: impl FnOnce() -> V) -> Ref<'_, V>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
    {
        let hash = self.hash(key);
        let is_missing = match self.begin_insertion(hash, key) {
            Break(value) => return value,
            Continue(is_missing) => is_missing,
        };
        settled(self.load_value(hash, key, is_missing, make))
    }

    /// A hit, or else whether the key is known to be missing.
    #[inline(always)]
    fn begin_insertion<Q: Equivalent<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
    ) -> ControlFlow<Ref<'_, V>, bool> {
        match self.glance(hash, key, is_absent) {
            Glance::Found(value) => Break(value),
            glance => Continue(matches!(glance, Glance::Missing)),
        }
    }

    #[inline(never)]
    fn load_value<Q>(
        &self,
        hash: u64,
        key: &Q,
        is_missing: bool,
        make: impl FnOnce() -> V,
    ) -> Ref<'_, V>
    where
        Q: Equivalent<K> + ToOwned<Owned = K> + ?Sized,
    {
        match self.begin(hash, key, is_missing, || key.to_owned(), is_absent) {
            Break(answer) => answer.expect("a negative entry is rejected"),
            Continue(miss) => value_of(
                miss.never_failing()
                    .load(Deadline::NEVER, || Ok(Some(make()))),
            ),
        }
    }

    /// The async form of [`get_or_insert_with`](Self::get_or_insert_with).
    pub async fn get_or_insert_with_async<Q, F>(
        &self,
        key: &Q,
        make: impl FnOnce() -> F,
    ) -> Ref<'_, V>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = V>,
    {
        let hash = self.hash(key);
        let is_missing = match self.begin_insertion(hash, key) {
            Break(value) => return value,
            Continue(is_missing) => is_missing,
        };
        let loader = || async move { Ok(Some(make().await)) };
        match self.begin(hash, key, is_missing, || key.to_owned(), is_absent) {
            Break(answer) => answer.expect("a negative entry is rejected"),
            Continue(miss) => value_of(
                miss.never_failing()
                    .load_async(pending::<()>(), loader)
                    .await,
            ),
        }
    }

    /// The async form of [`get_or_load`](Self::get_or_load), for any runtime. It shares loads
    /// with blocking callers.
    ///
    /// The future is `Send` if the loader is. If it is dropped while it is loading, a waiter takes
    /// over. If it is kept but no longer polled, its waiters wait: see [`Request`] for deadlines.
    ///
    /// # Errors
    /// As for [`get_or_load`](Self::get_or_load).
    ///
    /// # Examples
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let tables = nearside_cache::Cache::<String, u32>::builder().max_entries(100).build()?;
    /// let find = || async { Ok::<_, std::io::Error>(Some(16384)) };
    /// assert_eq!(tables.get_or_load_async("users", find).await?.as_deref(), Some(&16384));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn get_or_load_async<Q, E, F>(
        &self,
        key: &Q,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<Ref<'_, V>>, LoadError<E>>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
        E: Send + Sync + 'static,
        F: Future<Output = Result<Option<V>, E>>,
    {
        let make_key = || key.to_owned();
        self.get_or_load_with_async(key, make_key, loader).await
    }

    /// The async form of [`get_or_load_with`](Self::get_or_load_with).
    ///
    /// # Errors
    /// As for [`get_or_load_with`](Self::get_or_load_with).
    pub async fn get_or_load_with_async<Q, E, F>(
        &self,
        key: &Q,
        make_key: impl FnOnce() -> K,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<Ref<'_, V>>, LoadError<E>>
    where
        Q: Hash + Equivalent<K> + ?Sized,
        E: Send + Sync + 'static,
        F: Future<Output = Result<Option<V>, E>>,
    {
        let hash = self.hash(key);
        let is_missing = match self.glance(hash, key, |_| false).answer() {
            Ok(answer) => return Ok(answer),
            Err(is_missing) => is_missing,
        };
        match self.begin(hash, key, is_missing, make_key, |_| false) {
            Break(answer) => Ok(answer),
            Continue(miss) => Ok(miss.load_async(pending::<()>(), loader).await?.into_value()),
        }
    }
}

fn is_absent<V>(answer: Option<&V>) -> bool {
    answer.is_none()
}

/// The result of a load that rejects negative entries and never fails.
fn value_of<K, V>(loaded: Loaded<'_, K, V, Infallible>) -> Ref<'_, V> {
    loaded
        .ok()
        .and_then(Held::into_value)
        .expect("the load has a value")
}
