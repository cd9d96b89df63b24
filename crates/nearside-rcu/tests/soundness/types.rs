//! Values of any size and alignment, and the auto traits that users may rely on.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::{ptr, thread};

use nearside_rcu::{
    FlushError, Projection, Rcu, Reclaimer, Ref, ReplicatedRcu, UseFencesError, defer_drop, flush,
};

use crate::common::alone;
use crate::enter;

#[test]
fn the_auto_traits_are_kept() {
    fn plain<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}

    plain::<(Rcu<String>, ReplicatedRcu<String>, Reclaimer)>();
    plain::<(Ref<'_, str>, Projection<'_, String, str>)>();
    error::<FlushError>();
    error::<UseFencesError>();
}

static ALIVE: AtomicIsize = AtomicIsize::new(0);

/// Counts itself without adding to the size of `T`, and checks where it is dropped.
struct Tracked<T>(T);

impl<T> Tracked<T> {
    fn new(value: T) -> Self {
        ALIVE.fetch_add(1, SeqCst);
        Self(value)
    }
}

impl<T: Clone> Clone for Tracked<T> {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl<T> Drop for Tracked<T> {
    fn drop(&mut self) {
        // A panic here would be contained, so a misplaced value stays counted instead.
        ALIVE.fetch_sub(ptr::from_ref(self).is_aligned().into(), SeqCst);
    }
}

fn check<T: Clone + PartialEq + Send + Sync + 'static>(make: fn(u8) -> T) {
    let (rcu, replicated) = (
        Rcu::new(Tracked::new(make(1))),
        ReplicatedRcu::new(Tracked::new(make(1))),
    );
    let before = [rcu.load(), replicated.load()];
    for number in 2..5 {
        rcu.store(Tracked::new(make(number)));
        replicated.update(|_| Tracked::new(make(number)));
        defer_drop(Tracked::new(make(number)));
    }
    flush().unwrap();
    let copies = replicated.homes().nodes().len() as isize;
    assert_eq!(ALIVE.load(SeqCst), 2 + 1 + copies);
    for (values, number) in [(before, 1), ([rcu.load(), replicated.load()], 4)] {
        let is_right = |it: &Tracked<T>| ptr::from_ref(it).is_aligned() && it.0 == make(number);
        assert!(values.iter().all(|value| is_right(value)));
    }
    drop((rcu, replicated));
    flush().unwrap();
    assert_eq!(ALIVE.load(SeqCst), 0);
}

#[test]
fn values_of_any_size_and_alignment_are_held_and_dropped_once() {
    #[derive(Clone, PartialEq)]
    #[repr(align(8192))]
    struct Aligned<T>(T);
    #[derive(Clone, PartialEq)]
    #[repr(align(131072))]
    struct Vast(u8);

    let _alone = alone();
    let roomy = thread::Builder::new().stack_size(128 << 20);
    let checks = roomy.spawn(|| {
        for nodes in [1, 3] {
            let _entered = enter(nodes);
            check(|_| ());
            check(|_| Aligned(()));
            check(Aligned);
            check(Vast);
            check(|number| [number; 1 << 20]);
        }
    });
    checks.unwrap().join().unwrap();
}
