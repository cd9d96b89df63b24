//! Asking the kernel to put a mapping's pages on chosen nodes.
//!
//! Every NUMA call that places memory is made here, and none is unless the binding is active.
//!
//! A mapping's policy replaces the thread's, and both a preference and interleaving fall back on any
//! node. So under `numactl --membind` each mapping is bound to the same nodes as the process, with
//! one of them as its *home node*, which the kernel tries first.

use std::io;
use std::ptr::NonNull;

use nearside_sync::Switch;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicBool;

use crate::placement::Binding;
use crate::sys::{self, HUGE_PAGE};
use crate::topology::{Node, Topology};

static BIND: Switch = Switch::new("NEARSIDE_BIND");

/// Each stripe counts towards the limit on a process's mappings.
const MOST_STRIPES_PER_NODE: usize = 32;

pub(crate) struct Binder {
    /// How it was at the start.
    binding: Binding,
    refused_since: AtomicBool,
    /// The nodes of the process's memory policy, if it has one.
    bounds: Option<Vec<u32>>,
    places_huge_pages: bool,
}

impl Binder {
    /// One that binds nothing, for this reason.
    pub fn idle(binding: Binding) -> Self {
        Self {
            binding,
            refused_since: AtomicBool::new(false),
            bounds: None,
            places_huge_pages: true,
        }
    }

    /// For the real machine. It binds a scratch page, so that a refusal is known from the start.
    pub fn new(topology: &Topology) -> Self {
        let with_memory = topology.nodes().iter().filter(|node| node.has_memory());
        let nodes: Vec<u32> = with_memory.map(Node::id).collect();
        // A wrong word is reported on one node too.
        match (BIND.is_on(), nodes.len()) {
            (_, 1) => return Self::idle(Binding::NotNeeded),
            (false, _) => return Self::idle(Binding::SwitchedOff),
            _ => {}
        }
        let binder = Self {
            bounds: topology.is_bound.then(|| nodes.clone()),
            places_huge_pages: !topology.is_bound || sys::huge_pages_heed_home_node(),
            ..Self::idle(Binding::Active)
        };
        let page = sys::page_size();
        if let Some(start) = sys::map(page, page) {
            binder.bind(start, page, &nodes[..1]);
            // SAFETY: mapped just above with these arguments, and not used again.
            unsafe { sys::unmap(start, page, page) };
        }
        match binder.binding() {
            Binding::Active => binder,
            refused => Self::idle(refused),
        }
    }

    pub fn binding(&self) -> Binding {
        match self.refused_since.load(Relaxed) {
            true => Binding::Refused,
            false => self.binding,
        }
    }

    /// Whether a huge page that is made on first touch goes where it was asked to.
    pub fn places_huge_pages(&self) -> bool {
        self.places_huge_pages
    }

    /// Asks that the untouched pages of a mapping come from `nodes`, in equal shares. A refusal is
    /// recorded, and leaves them wherever they are first touched.
    pub fn bind(&self, start: NonNull<u8>, len: usize, nodes: &[u32]) {
        let asked = match (&self.bounds, nodes) {
            _ if self.binding != Binding::Active => return,
            (None, &[node]) => sys::prefer(start, len, node),
            (None, _) => sys::interleave(start, len, nodes),
            (Some(bounds), &[node]) => sys::prefer_within(start, len, node, bounds),
            (Some(bounds), _) => stripe(start, len, nodes, bounds),
        };
        if asked.is_err() {
            self.refused_since.store(true, Relaxed);
        }
    }
}

/// Interleaves within `bounds`, by giving each stripe a home node.
fn stripe(start: NonNull<u8>, len: usize, nodes: &[u32], bounds: &[u32]) -> io::Result<()> {
    let width = stripe_width(len, nodes.len(), sys::page_size());
    // Mappings with fewer pages than there are nodes must not all start on the same one.
    let first = start.addr().get() / sys::page_size() % nodes.len();
    let mut stripes = (0..len)
        .step_by(width)
        .zip(nodes.iter().cycle().skip(first));
    stripes.try_for_each(|(offset, &node)| {
        let at = start.map_addr(|start| start.saturating_add(offset));
        sys::prefer_within(at, width.min(len - offset), node, bounds)
    })
}

/// Whole pages, and whole huge pages if each node gets enough of them for the shares to stay even.
fn stripe_width(len: usize, nodes: usize, page: usize) -> usize {
    let rounds = (len / nodes / HUGE_PAGE).clamp(1, MOST_STRIPES_PER_NODE);
    let width = len.div_ceil(nodes * rounds);
    match rounds {
        ..8 => width.next_multiple_of(page),
        _ => width - width % HUGE_PAGE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stripes_are_few_and_share_a_mapping_evenly() {
        fastrand::seed(1);
        for _ in 0..10_000 {
            let (nodes, page) = (fastrand::usize(2..9), [4096, 65_536][fastrand::usize(..2)]);
            let len = (fastrand::usize(1 << 14..1 << 15) >> fastrand::u8(..15)) * page;
            let width = stripe_width(len, nodes, page);
            assert!(width > 0 && width.is_multiple_of(page));
            assert!(len.div_ceil(width) <= 2 * MOST_STRIPES_PER_NODE * nodes);
            let first: usize = (0..len)
                .step_by(width * nodes)
                .map(|at| width.min(len - at))
                .sum();
            assert!(
                first <= len / nodes + len / nodes / 8 + 8 * page,
                "{len} over {nodes}"
            );
        }
    }
}
