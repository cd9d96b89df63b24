//! The machine as this process may use it, and where that is read from.

mod builder;
mod confinement;
mod description;
mod detect;
#[cfg(feature = "hwloc")]
mod hwloc;
mod sysfs;

pub use builder::{TopologyBuilder, TopologyError};
pub use description::{Node, Topology};
