#![doc = include_str!("../README.md")]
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
