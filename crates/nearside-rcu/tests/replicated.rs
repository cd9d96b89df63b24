//! `ReplicatedRcu`, on made-up machines of one node and of several.

mod common;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::{ptr, thread};

use common::{OnDrop, alone, on_drop};
use nearside_numa::{Entered, Topology};
use nearside_rcu::{ReplicatedRcu, flush, pin};

fn enter(nodes: u32, node: u32) -> Entered {
    let mut machine = Topology::builder();
    for id in 0..nodes {
        machine = machine.node(id, [id]);
    }
    machine.build().unwrap().enter(node).unwrap()
}

/// What `read` makes of each node's copy.
fn copies<T, R>(rcu: &ReplicatedRcu<T>, read: impl Fn(&T) -> R) -> Vec<R> {
    let nodes = rcu.homes().nodes().len() as u32;
    let visit = |node| {
        let _entered = enter(nodes, node);
        assert!(ptr::eq(&*rcu.load(), rcu.get(&pin())));
        read(&rcu.load())
    };
    (0..nodes).map(visit).collect()
}

#[test]
fn every_write_reaches_every_node() {
    let _alone = alone();
    for nodes in [1, 3] {
        let _entered = enter(nodes, nodes - 1);
        let rcu = ReplicatedRcu::new(1);
        let all_have = |value| assert_eq!(copies(&rcu, i32::clone), vec![value; nodes as usize]);
        all_have(1);
        rcu.store(2);
        all_have(2);
        assert_eq!(*rcu.swap(3), 2);
        all_have(3);
        rcu.update(|old| old * 2);
        all_have(6);
        assert_eq!(rcu.try_update(|&old| Err(old)), Err(6));
        all_have(6);
        assert_eq!(format!("{rcu:?}"), "ReplicatedRcu(6)");
    }
}

#[test]
fn each_node_has_a_copy_of_its_own_even_of_nothing() {
    let _entered = enter(2, 0);
    let addresses = copies(&ReplicatedRcu::new(()), |it| ptr::from_ref(it).addr());
    assert_ne!(addresses[0], addresses[1]);
}

#[test]
fn a_rare_write_drops_the_old_copies_that_nobody_holds() {
    let (_alone, _entered) = (alone(), enter(3, 1));
    let old = Arc::new(());
    let alive = || Arc::strong_count(&old) - 1;
    let rcu = ReplicatedRcu::new(old.clone());
    assert_eq!(alive(), 3);
    rcu.update(|_| Arc::new(()));
    assert_eq!(alive(), 0);

    rcu.store(old.clone());
    let held = rcu.swap(Arc::new(()));
    flush().unwrap();
    assert_eq!(alive(), 1);
    drop(held);
    rcu.store(old.clone());
    drop(rcu);
    flush().unwrap();
    assert_eq!(alive(), 0);
}

#[test]
fn updates_from_all_nodes_are_all_kept() {
    let (_alone, _entered) = (alone(), enter(3, 0));
    let rcu = &ReplicatedRcu::new(0);
    thread::scope(|scope| {
        for node in 0..3 {
            scope.spawn(move || {
                let _entered = enter(3, node);
                (0..5000).for_each(|_| rcu.update(|count| count + 1));
            });
        }
    });
    assert_eq!(copies(rcu, u32::clone), [15_000; 3]);
}

type Action = Box<dyn FnOnce()>;

thread_local! {
    /// What the coming calls of `Scripted::clone` do, from the last.
    static SCRIPT: RefCell<Vec<Action>> = const { RefCell::new(Vec::new()) };
}

struct Scripted(u32);

impl Clone for Scripted {
    fn clone(&self) -> Self {
        if let Some(action) = SCRIPT.with_borrow_mut(Vec::pop) {
            action();
        }
        Self(self.0)
    }
}

fn at_second_clone(action: impl FnOnce() + 'static) {
    SCRIPT.set(vec![Box::new(action), Box::new(|| ())]);
}

#[test]
fn a_panic_in_clone_changes_no_node() {
    let (_alone, _entered) = (alone(), enter(3, 0));
    let rcu = ReplicatedRcu::new(Scripted(1));
    at_second_clone(|| resume_unwind(Box::new(())));
    assert!(catch_unwind(AssertUnwindSafe(|| rcu.store(Scripted(2)))).is_err());
    assert_eq!(copies(&rcu, |it| it.0), [1; 3]);
    rcu.store(Scripted(3));
    assert_eq!(copies(&rcu, |it| it.0), [3; 3]);
}

#[test]
fn clone_may_write_the_value_that_is_being_updated() {
    let (_alone, _entered) = (alone(), enter(3, 0));
    let rcu = Arc::new(ReplicatedRcu::new(Scripted(1)));
    let shared = rcu.clone();
    at_second_clone(move || shared.store(Scripted(10)));
    rcu.update(|old| Scripted(old.0 + 1));
    assert_eq!(copies(&rcu, |it| it.0), [11; 3]);
}

#[test]
fn a_clone_that_changes_the_topology_does_not_change_the_nodes() {
    let (_alone, _entered) = (alone(), enter(3, 0));
    for nodes in [2, 4] {
        let back = enter(3, 0);
        at_second_clone(move || std::mem::forget(enter(nodes, 0)));
        let rcu = ReplicatedRcu::new(Scripted(1));
        drop(back);
        rcu.store(Scripted(2));
        let mut found = copies(&rcu, |it| (ptr::from_ref(it), it.0));
        found.dedup();
        assert_eq!(found.iter().map(|it| it.1).collect::<Vec<_>>(), [2; 3]);
    }
}

#[test]
fn a_destructor_that_a_write_runs_may_write_too() {
    type Value = (u32, Option<Arc<OnDrop>>);

    let (_alone, _entered) = (alone(), enter(2, 0));
    let writes: [fn(&ReplicatedRcu<Value>); 3] = [
        |rcu| rcu.store((1, None)),
        |rcu| drop(rcu.swap((1, None))),
        |rcu| rcu.update(|_| (1, None)),
    ];
    for write in writes {
        let rcu = Arc::new(ReplicatedRcu::<Value>::new((0, None)));
        let shared = rcu.clone();
        let add_ten = on_drop(move || shared.update(|old| (old.0 + 10, None)));
        rcu.store((0, Some(Arc::new(add_ten))));
        write(&rcu);
        assert_eq!(copies(&rcu, |value| value.0), [11; 2]);
    }
}
