//! Making the copies of a value for its replicas.

use crate::placement::{Home, Homes};

/// One copy of `value` for each of `homes`, in their order.
///
/// The home nearest to the caller gets `value` itself, since what it owns was most likely
/// allocated there. The others get clones.
pub fn replicate<T: Clone>(value: T, homes: Homes) -> Vec<T> {
    let own = homes.position(Home::current()).unwrap_or(0);
    let mut copies = Vec::with_capacity(homes.iter().len());
    let others = homes.iter().enumerate().filter(|&(nth, _)| nth != own);
    copies.extend(others.map(|_| value.clone()));
    copies.insert(own, value);
    copies
}
