//! The memory of one entry.

use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use nearside_sync::cell::UnsafeCell;

use super::header::Header;

/// The key is there from the cell's start until the entry is removed or moved, and so is the value
/// unless the word says vacant. Dropping this drops neither.
#[repr(C)]
pub(super) struct Cell<K, V> {
    header: Header,
    key: UnsafeCell<MaybeUninit<K>>,
    value: UnsafeCell<MaybeUninit<V>>,
}

impl<K, V> Default for Cell<K, V> {
    fn default() -> Self {
        Self {
            header: Header::default(),
            key: UnsafeCell::new(MaybeUninit::uninit()),
            value: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }
}

impl<K, V> Cell<K, V> {
    /// # Safety
    /// `header` came from `as_ptr` on a cell of this type, which is allocated for `'a`.
    #[inline]
    pub(super) unsafe fn of<'a>(header: NonNull<Header>) -> &'a Self {
        // SAFETY: the caller's promise, and the header comes first.
        unsafe { header.cast().as_ref() }
    }

    #[inline]
    pub(super) fn header(&self) -> &Header {
        &self.header
    }

    /// A pointer to the header that may be used for the whole cell.
    #[inline]
    pub(super) fn as_ptr(&self) -> NonNull<Header> {
        NonNull::from(self).cast()
    }

    /// # Safety
    /// The key is there, and nobody moves it while it is borrowed.
    #[inline]
    pub(super) unsafe fn key(&self) -> &K {
        // SAFETY: the caller's promise.
        self.key.with(|key| unsafe { &*key.cast() })
    }

    /// # Safety
    /// The value is there, and nobody changes it while it is borrowed.
    #[inline]
    pub(super) unsafe fn value(&self) -> &V {
        // SAFETY: the caller's promise.
        self.value.with(|value| unsafe { &*value.cast() })
    }

    /// Where to write or take the key.
    #[inline]
    pub(super) fn key_place(&self) -> *mut K {
        self.key.with_mut(|key| key.cast())
    }

    /// Where to write or take the value.
    #[inline]
    pub(super) fn value_place(&self) -> *mut V {
        self.value.with_mut(|value| value.cast())
    }

    /// Moves the key and the value, or what stands for them, from another cell.
    ///
    /// # Safety
    /// Nobody else uses the contents of either.
    #[inline]
    pub(super) unsafe fn take_contents_of(&self, other: &Self) {
        // SAFETY: the caller's promise. These copy bytes, initialised or not.
        unsafe {
            ptr::copy_nonoverlapping(other.key_place(), self.key_place(), 1);
            ptr::copy_nonoverlapping(other.value_place(), self.value_place(), 1);
        }
    }
}
