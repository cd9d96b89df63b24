//! One piece of garbage.

use std::ptr::NonNull;

use nearside_sync::contain;

/// Drops and frees a retired object.
pub type Destructor = unsafe fn(*mut ());

/// Readers protect it as a table, not as a value.
const TABLE: usize = 1;
/// It is part of its store's pooled count.
const POOLED: usize = 2;

/// An object that has been unlinked. Whoever has this owns it.
pub struct Retired {
    /// With the two flags in its low bits.
    pub(super) object: *mut (),
    pub(super) destructor: Destructor,
}

impl Retired {
    #[inline]
    pub fn value(object: NonNull<()>, destructor: Destructor) -> Self {
        debug_assert_eq!(object.addr().get() % 4, 0);
        let object = object.as_ptr();
        Self { object, destructor }
    }

    pub(crate) fn table(object: NonNull<()>, destructor: Destructor) -> Self {
        Self::value(object, destructor).with(TABLE)
    }

    #[inline]
    pub(super) fn pooled(self) -> Self {
        self.with(POOLED)
    }

    #[inline]
    fn with(mut self, flag: usize) -> Self {
        self.object = self.object.map_addr(|address| address | flag);
        self
    }

    #[inline]
    pub(super) fn is_table(&self) -> bool {
        self.object.addr() & TABLE != 0
    }

    #[inline]
    pub(super) fn is_pooled(&self) -> bool {
        self.object.addr() & POOLED != 0
    }

    #[inline]
    pub(crate) fn address(&self) -> usize {
        self.object.addr() & !(TABLE | POOLED)
    }

    /// Runs the destructor. A panic in it is reported by the panic hook and goes no further.
    ///
    /// # Safety
    /// No reader can reach the object.
    #[inline]
    pub(crate) unsafe fn destroy(self) {
        let object = self.object.with_addr(self.address());
        // SAFETY: whoever retired it promised that this call is sound once nobody can reach it.
        contain(|| unsafe { (self.destructor)(object) });
    }
}
