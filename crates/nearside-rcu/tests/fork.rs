//! The child of a `fork`, whatever the parent's other threads were doing.

#![cfg(target_os = "linux")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use nearside_rcu::{Rcu, Reclaimer, defer_drop, flush, flush_timeout};
use nearside_testkit::{Cells, Census, on_drop, park_after};

fn in_forked_child(body: impl FnOnce()) {
    // SAFETY: the child runs `body`, which takes no lock that another thread may hold, and exits.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        let mut status = 0;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

#[test]
fn a_child_waits_for_no_thread_that_stayed_behind() {
    let census = Census::default();
    let cells = &*Box::leak(Box::new(Cells::new(2)));
    (0..2).for_each(|index| cells.set(index, Some(census.value(0))));
    let sent = thread::spawn(|| cells.get(1)).join().unwrap();

    // One thread is in a flush, and there in a destructor of a container that the child inherits.
    let ((entered, has_entered), (release, released)) = (channel(), channel::<()>());
    let stuck = Rcu::new(Some(on_drop(move || {
        _ = (entered.send(()), released.recv())
    })));
    let reclaimer = Reclaimer::new();
    stuck.store(None);
    let flusher = thread::spawn(flush);
    has_entered.recv().unwrap();
    let viewer = park_after(|| cells.domain.view());
    // Seize cannot be told that a thread is gone.
    #[cfg(not(nearside_seize))]
    let guard = park_after(nearside_rcu::pin);

    let mut stuck = Some(stuck);
    in_forked_child(|| {
        let own = Rcu::new(census.value(0));
        own.get(&nearside_rcu::pin());
        own.store(census.value(1));
        defer_drop(census.value(2));
        assert_eq!(census.alive(), 3);

        (0..2).for_each(|index| cells.set(index, None));
        flush_timeout(Duration::from_secs(60)).unwrap();
        assert_eq!((sent.as_ref().unwrap().get(), census.alive()), (0, 2));
        drop(stuck.take());
    });

    #[cfg(not(nearside_seize))]
    drop(guard);
    drop((release, viewer, reclaimer));
    flusher.join().unwrap().unwrap();
}
