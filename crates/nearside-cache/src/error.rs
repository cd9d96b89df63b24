//! What can go wrong.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::sync::Arc;

use nearside_numa::PlacementError;

/// Why a cache could not be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The cache was given no budget.
    #[error("a cache needs `max_entries`, `max_bytes` or `max_weight`")]
    NoBudget,
    /// Two settings exclude each other.
    #[error("`{setting}` contradicts `{other}`: choose one")]
    #[non_exhaustive]
    Conflict {
        /// One of the settings.
        setting: &'static str,
        /// The other.
        other: &'static str,
    },
    /// A setting means nothing without another.
    #[error("`{setting}` needs `{needs}`")]
    #[non_exhaustive]
    Incomplete {
        /// The setting that was given.
        setting: &'static str,
        /// The one that was not.
        needs: &'static str,
    },
    /// The number of shards is not allowed.
    #[error("`shards` must be a power of two from 1 to 4096, not {0}")]
    Shards(usize),
    /// This machine cannot give the placement.
    #[error("`placement`: {0}")]
    Placement(#[from] PlacementError),
}

/// Why a budget was not changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BudgetError {
    /// The budget counts in another unit.
    #[error("`{setting}` cannot be set on a cache that was built with `{built_with}`")]
    #[non_exhaustive]
    WrongUnit {
        /// The setting that was to change.
        setting: &'static str,
        /// The setting that the cache has.
        built_with: &'static str,
    },
    /// The pinned entries would not fit.
    #[error("`{setting}` cannot be less than {pinned}, which pinned entries take")]
    #[non_exhaustive]
    BelowPinned {
        /// The setting that was to change.
        setting: &'static str,
        /// What the pinned entries take, in the budget's unit.
        pinned: u64,
    },
}

/// Why a load gave no answer. Nothing is cached in any of these cases.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadError<E> {
    /// The loader failed. All who waited for that load share its error.
    Failed(Arc<E>),
    /// A loader asked for the key that it is loading, and would have waited for itself.
    Recursive,
    /// The deadline passed while another caller's load was still running.
    TimedOut,
    /// The owned key that was made for the miss differs from the key that was looked up.
    KeyMismatch,
}

impl<E> Clone for LoadError<E> {
    fn clone(&self) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(error.clone()),
            Self::Recursive => Self::Recursive,
            Self::TimedOut => Self::TimedOut,
            Self::KeyMismatch => Self::KeyMismatch,
        }
    }
}

impl<E: fmt::Display> fmt::Display for LoadError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => write!(f, "the loader failed: {error}"),
            Self::Recursive => f.write_str("a loader asked for the key that it is loading"),
            Self::TimedOut => f.write_str("timed out waiting for another caller's load"),
            Self::KeyMismatch => f.write_str("the owned key differs from the key looked up"),
        }
    }
}

/// The source is the loader's error. For one that is not an `Error`, see [`LoadError::boxed`].
impl<E: Error + 'static> Error for LoadError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Failed(error) => Some(&**error),
            Self::Recursive | Self::TimedOut | Self::KeyMismatch => None,
        }
    }
}

impl<E: fmt::Debug + fmt::Display + Send + Sync + 'static> LoadError<E> {
    /// Makes an [`Error`] of a failure whose loader's error is not one, such as a `String` or a
    /// `Box<dyn Error + Send + Sync>`. The causes of the latter are kept.
    ///
    /// ```
    /// use nearside_cache::{Cache, LoadError};
    ///
    /// let ports = Cache::<String, u16>::builder().max_entries(100).build()?;
    /// let look_up = || Ok::<_, String>(Some(5432));
    /// let port = ports.get_or_load("postgres", look_up).map_err(LoadError::boxed)?;
    /// assert_eq!(port.as_deref(), Some(&5432));
    /// # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
    /// ```
    pub fn boxed(self) -> Box<dyn Error + Send + Sync> {
        Box::new(Boxed(self))
    }
}

#[derive(Debug)]
struct Boxed<E>(LoadError<E>);

impl<E: fmt::Display> fmt::Display for Boxed<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<E: fmt::Debug + fmt::Display + 'static> Error for Boxed<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let LoadError::Failed(error) = &self.0 else {
            return None;
        };
        let boxed = <dyn Any>::downcast_ref::<Box<dyn Error + Send + Sync>>(&**error)?;
        Some(&**boxed)
    }
}
