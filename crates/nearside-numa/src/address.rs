//! Asking where memory really is.

use std::io;

use crate::machine::Machine;
use crate::sys;

/// Asks the kernel which node holds the byte at `address`. This is a system call, for tests and
/// diagnosis, and it always speaks of the real machine.
///
/// The answer is `None` if the page was never written, is swapped out or is not mapped. The address
/// is not dereferenced. If the system cannot be asked and only one node has memory, the answer is
/// that node.
///
/// ```
/// let value = Box::new(7);
/// println!("it is on {:?}", nearside_numa::node_of_address(&*value));
/// ```
///
/// # Errors
/// If there are several nodes and the system refuses to tell, as some containers do.
pub fn node_of_address<T: ?Sized>(address: *const T) -> io::Result<Option<u32>> {
    let machine = Machine::real();
    let node = match machine.topology.nodes() {
        [only] => sys::is_resident(address.addr()).map(|is| is.then_some(only.id())),
        _ => sys::node_of_page(address.addr()),
    };
    node.or_else(|error| match machine.homes[..] {
        [only] => Ok(Some(only)),
        _ => Err(error),
    })
}
