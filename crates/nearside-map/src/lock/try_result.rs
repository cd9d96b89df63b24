//! The answer of a lookup in a [`LockMap`](crate::LockMap) that does not wait.

/// What [`try_get`](crate::LockMap::try_get) or [`try_get_mut`](crate::LockMap::try_get_mut) found.
#[derive(Debug)]
pub enum TryResult<R> {
    /// The key's entry, now locked by the caller.
    Present(R),
    /// The map does not have the key.
    Absent,
    /// Another guard holds this key.
    Locked,
}

impl<R> TryResult<R> {
    /// Whether it is `Present`.
    pub fn is_present(&self) -> bool {
        matches!(self, Self::Present(_))
    }

    /// Whether it is `Absent`.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// Whether it is `Locked`.
    pub fn is_locked(&self) -> bool {
        matches!(self, Self::Locked)
    }

    /// The guard.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn unwrap(self) -> R {
        match self {
            Self::Present(guard) => guard,
            Self::Absent => panic!("called `TryResult::unwrap` for a key that is absent"),
            Self::Locked => panic!("called `TryResult::unwrap` for a key that is locked"),
        }
    }

    /// The guard, if there is one.
    #[inline]
    pub fn try_unwrap(self) -> Option<R> {
        match self {
            Self::Present(guard) => Some(guard),
            Self::Absent | Self::Locked => None,
        }
    }

    #[inline]
    pub(super) fn map<T>(self, wrap: impl FnOnce(R) -> T) -> TryResult<T> {
        match self {
            Self::Present(guard) => TryResult::Present(wrap(guard)),
            Self::Absent => TryResult::Absent,
            Self::Locked => TryResult::Locked,
        }
    }
}
