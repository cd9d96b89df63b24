//! Making the copies of a value for its replicas.

use crate::allocator::{allocating_on, has_placed};
use crate::homes::{Home, Homes};

/// A clone of `value`, whose heap data a [`NodeAllocator`](crate::NodeAllocator) puts on `home`.
pub fn clone_on<T: Clone>(value: &T, home: Home) -> T {
    allocating_on(Some(home), || value.clone())
}

/// One copy of `value` for each of `homes`, in their order. A single home gets `value` itself.
///
/// Unless clones are placed, so does the home nearest to the caller, since what `value` owns was
/// most likely allocated there.
pub fn replicate<T: Clone>(mut value: T, homes: Homes) -> Vec<T> {
    let here = Some(Home::current()).filter(|&home| homes.position(home).is_some());
    let here = here.unwrap_or(homes.of_hash(0));
    let mut copies = Vec::with_capacity(homes.iter().len());
    let others = homes.iter().filter(|&home| home != here);
    copies.extend(others.map(|home| clone_on(&value, home)));
    if has_placed() && !copies.is_empty() {
        // The original is dropped now: a panic in that as we return would leak the copies.
        value = clone_on(&value, here);
    }
    copies.insert(homes.position(here).expect("it is one of them"), value);
    copies
}
