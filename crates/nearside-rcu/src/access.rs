//! arc-swap's `Access`, so that code written against that trait takes an `Rcu`.

use nearside_sync::Arc;

use crate::Rcu;

/// The trait's guard cannot borrow the `Rcu`, so this costs what [`Rcu::load_owned`] does.
impl<T> arc_swap::access::Access<T> for Rcu<T> {
    type Guard = Arc<T>;

    fn load(&self) -> Arc<T> {
        self.load_owned()
    }
}
