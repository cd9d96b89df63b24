//! NUMA topology and node-bound memory.
//!
//! | To | Use |
//! |---|---|
//! | Say where a structure keeps its data, and see what it got | [`Placement`], [`Homes`] |
//! | List nodes, CPUs and distances | [`Topology::current`] |
//! | Find or choose where a thread runs | [`current_node`], [`pin_to_node`], [`pin_to_cpu`] |
//! | Get placed bytes on huge pages | [`Buffer`] |
//! | Ask the kernel where a page is | [`node_of_address`] |
//! | Keep one value on each node | [`PerNode`] |
//! | Put the heap data of replicas on their nodes | [`NodeAllocator`] |
//! | Test on a machine that you do not have | [`Topology::builder`], [`Topology::enter`] |
//!
//! ```
//! use nearside_numa::{Buffer, Placement, Topology, current_node};
//!
//! for node in Topology::current().nodes() {
//!     println!("node {} has the CPUs {:?}", node.id(), node.cpus());
//! }
//! let mut local = Buffer::zeroed(1 << 20, Placement::Node(current_node()))?;
//! local[0] = 1;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Linux needs no system library. Other systems count as one node. The feature `hwloc` reads the
//! topology through hwloc instead.

// Models leave out the slabs, which are the only users of some of the rest.
#![cfg_attr(loom, allow(dead_code))]

mod address;
mod allocator;
mod binder;
mod buffer;
#[cfg(doctest)]
mod compile_fail;
mod heap;
mod homes;
mod ids;
mod list;
mod locality;
mod machine;
mod mapping;
mod node_box;
mod per_node;
mod pin;
mod placed;
mod placement;
mod prefetch;
mod region;
mod replicate;
mod sys;
mod topology;
#[cfg(test)]
mod two_copies;

pub use address::node_of_address;
pub use allocator::NodeAllocator;
pub use buffer::{Buffer, BufferError};
pub use homes::Homes;
pub use locality::{Entered, current_node};
pub use per_node::PerNode;
pub use pin::{PinError, pin_to_cpu, pin_to_node};
pub use placement::{Binding, Placement, PlacementError};
pub use topology::{Node, Topology, TopologyBuilder, TopologyError};

/// Memory for the other nearside crates. It is not part of the stable API.
#[doc(hidden)]
pub mod raw {
    pub use crate::heap::{alloc, free, heap_bytes, trim, usable_size};
    pub use crate::homes::Home;
    pub use crate::locality::{cpu_count, current_cpu};
    pub use crate::node_box::NodeBox;
    pub use crate::placed::Placed;
    pub use crate::prefetch::{prefetch, prefetch_to_write};
    pub use crate::region::Region;
    pub use crate::replicate::{clone_on, replicate};
    #[cfg(loom)]
    pub use crate::{
        heap::{bitmap::Bitmap, bookmark::Bookmark, class::SEGMENT, depot::Depots},
        heap::{listing::Listing, pages::Memory, pages::Pages},
        list::List,
    };
}
