//! Odd types, forgotten values, and user code that panics, lies or re-enters. What must not compile
//! is in `src/compile_fail.rs`.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::{mem, thread};

use nearside_numa::{
    Binding, Buffer, BufferError, Entered, Homes, Node, NodeAllocator, PerNode, PinError,
    Placement, PlacementError, Topology, TopologyBuilder, TopologyError, current_node,
};

fn enter(nodes: u32) -> Entered {
    let machine = (0..nodes).fold(Topology::builder(), |machine, id| machine.node(id, [id]));
    machine.build().unwrap().enter(0).unwrap()
}

#[test]
fn the_auto_traits_are_kept() {
    fn plain<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}

    plain::<(Placement, Homes, Binding, Buffer, NodeAllocator)>();
    plain::<(Topology, Node, TopologyBuilder, PerNode<String>)>();
    error::<BufferError>();
    error::<PinError>();
    error::<PlacementError>();
    error::<TopologyError>();
}

#[test]
fn values_of_any_size_and_alignment_are_placed() {
    #[derive(Clone, Copy, PartialEq)]
    #[repr(align(8192))]
    struct InASlab<T>(T);
    #[derive(Clone, Copy, PartialEq)]
    #[repr(align(131072))]
    struct InALargeClass<T>(T);

    fn check<T: Copy + PartialEq>(make: fn(u32) -> T) {
        let values = PerNode::new(make);
        for (node, value) in values.iter().chain(values.clone().iter()) {
            assert!(std::ptr::from_ref(value).is_aligned() && *value == make(node));
        }
        assert!(*values.local() == make(0));
    }

    let roomy = thread::Builder::new().stack_size(64 << 20);
    let checks = roomy.spawn(|| {
        for nodes in [1, 3] {
            let _entered = enter(nodes);
            check(|_| ());
            check(|_| InASlab(()));
            check(InASlab);
            check(InALargeClass);
            check(|node| [node; 600_000]);
        }
    });
    checks.unwrap().join().unwrap();
}

thread_local! {
    /// How many more calls into user code return.
    static CALLS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

fn user_code() {
    if CALLS_LEFT.replace(CALLS_LEFT.get().wrapping_sub(1)) == 0 {
        resume_unwind(Box::new("in user code"));
    }
}

struct Fragile(Arc<()>);

impl Clone for Fragile {
    fn clone(&self) -> Self {
        user_code();
        Self(self.0.clone())
    }
}

impl Drop for Fragile {
    fn drop(&mut self) {
        user_code();
    }
}

#[test]
fn a_panic_in_making_cloning_or_dropping_drops_each_value_once() {
    let (_entered, life) = (enter(3), Arc::new(()));
    let panics = (0..).take_while(|&calls| {
        CALLS_LEFT.set(calls);
        let result = catch_unwind(AssertUnwindSafe(|| {
            let values = PerNode::new(|_| {
                user_code();
                Fragile(life.clone())
            });
            drop(values.clone());
        }));
        assert_eq!(Arc::strong_count(&life), 1, "after {calls} calls");
        result.is_err()
    });
    assert_eq!(panics.count(), 3 + 3 + 6);
}

#[test]
fn making_a_value_may_change_the_topology_and_make_others() {
    let _entered = enter(3);
    let values = PerNode::new(|node| {
        mem::forget(enter(node + 4));
        PerNode::new(|inner| (node, inner))
    });
    let counts = values.iter().map(|(node, it)| (node, it.values().count()));
    assert!(counts.eq([(0, 4), (1, 5), (2, 6)]));
    // The thread is on a machine that neither of these was built on.
    assert_eq!(*values.local().local(), (0, 0));
}

#[test]
fn what_is_forgotten_or_dropped_out_of_order_harms_nothing() {
    let real = Topology::current();
    let built = thread::spawn(|| {
        let (outer, inner) = (enter(2), enter(3));
        drop(outer);
        drop(inner);
        mem::forget(enter(5));
        mem::forget(Buffer::zeroed(1, Placement::Node(4)).unwrap());
        let mut values = PerNode::new(|node| node.to_string());
        mem::forget(values.iter_mut());
        (current_node(), values)
    });
    let (node, values) = built.join().unwrap();
    assert_eq!((node, Topology::current()), (0, real));
    assert!(values.values().eq(["0", "1", "2", "3", "4"]));
}

#[test]
fn a_list_of_cpus_may_lie_about_its_length() {
    struct Claims(std::ops::Range<u32>, usize);
    impl Iterator for Claims {
        type Item = u32;

        fn next(&mut self) -> Option<u32> {
            self.0.next()
        }

        fn size_hint(&self) -> (usize, Option<usize>) {
            (self.1, Some(self.1))
        }
    }

    for claim in [0, usize::MAX] {
        let machine = Topology::builder().node(0, Claims(0..3, claim)).build();
        assert_eq!(machine.unwrap().nodes()[0].cpus(), [0, 1, 2]);
    }
}
