//! The machines that a test can pretend to run on.

use nearside::numa::{Entered, Topology, pin_to_node};

use crate::Rng;

/// The topology that a test's threads see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// The one that is there.
    Real,
    /// A made-up one with this many nodes.
    Nodes(u32),
}

impl Machine {
    /// The number of nodes in [`SEVERAL`](Self::SEVERAL).
    pub const NODES: u32 = 3;
    /// The machine for tests of replicas.
    pub const SEVERAL: Self = Self::Nodes(Self::NODES);

    /// Seats the calling thread, which is the test's `nth`, until the result is dropped.
    pub fn enter(self, nth: usize) -> Option<Entered> {
        let Self::Nodes(nodes) = self else {
            return None;
        };
        let builder = (0..nodes).fold(Topology::builder(), |it, id| it.node(id, [id]));
        Some(builder.build().unwrap().enter(nth as u32 % nodes).unwrap())
    }

    /// Now and then moves the calling thread, which has entered, to another node.
    pub fn wander(self, rng: &mut Rng) {
        if let Self::Nodes(nodes) = self
            && rng.u8(..16) == 0
        {
            pin_to_node(rng.u32(..nodes)).unwrap();
        }
    }
}
