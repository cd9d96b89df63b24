//! Threads as coroutines, each with a clock of its own. The one whose clock is earliest runs.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::mem::ManuallyDrop;
use std::ptr;

use corosensei::{Coroutine, Yielder};

/// How far a thread may run ahead of the others, which saves a switch at most cache hits.
const LEAD_NANOS: u64 = 20;

#[derive(Default)]
pub(crate) struct Schedule {
    current: Cell<usize>,
    /// The running thread's clock.
    now: Cell<u64>,
    /// The running coroutine's, or null outside one.
    yielder: Cell<*const Yielder<(), ()>>,
    /// When each thread goes on. One that waits with no limit is missing.
    ready: RefCell<BinaryHeap<Reverse<(u64, usize)>>>,
    /// By address, in the order of their coming.
    waiting: RefCell<BTreeMap<usize, VecDeque<usize>>>,
}

impl Schedule {
    /// Runs `body` on each of `threads`, from the present time until all have returned.
    pub(crate) fn run(&'static self, threads: usize, body: impl Fn(usize) + Clone + 'static) {
        let spawn = |thread| {
            let body = body.clone();
            self.enqueue(self.now(), thread);
            Coroutine::new(move |yielder, ()| {
                self.yielder.set(yielder);
                body(thread);
                self.yielder.set(ptr::null());
            })
        };
        // After a panic the others are left as they are: unwinding them would try to switch.
        let mut coroutines = ManuallyDrop::new(Vec::from_iter((0..threads).map(spawn)));
        let mut latest = self.now();
        while let Some((time, thread)) = self.next() {
            self.current.set(thread);
            self.now.set(time);
            coroutines[thread].resume(());
            latest = latest.max(self.now());
        }
        self.now.set(latest);
        let stuck = coroutines.iter().filter(|it| !it.done()).count();
        assert!(stuck == 0, "{stuck} threads wait for ever");
        drop(ManuallyDrop::into_inner(coroutines));
    }

    fn next(&self) -> Option<(u64, usize)> {
        self.ready.borrow_mut().pop().map(|Reverse(next)| next)
    }

    fn enqueue(&self, time: u64, thread: usize) {
        self.ready.borrow_mut().push(Reverse((time, thread)));
    }

    fn switch(&self) {
        let yielder = self.yielder.replace(ptr::null());
        // SAFETY: the pointer is set only while its coroutine runs, and a yielder lives as long.
        let running = unsafe { yielder.as_ref() }.expect("only a modelled thread can wait");
        running.suspend(());
        self.yielder.set(yielder);
    }

    pub(crate) fn current(&self) -> usize {
        self.current.get()
    }

    pub(crate) fn now(&self) -> u64 {
        self.now.get()
    }

    /// Sets the running thread's clock forward, and lets those that are then behind it run.
    pub(crate) fn advance_to(&self, time: u64) {
        let earliest = self.ready.borrow().peek().map(|Reverse((time, _))| *time);
        if earliest.is_some_and(|earliest| earliest.saturating_add(LEAD_NANOS) < time) {
            self.enqueue(time, self.current());
            self.switch();
        } else {
            self.now.set(time);
        }
    }

    /// Stops the running thread until it is woken or `deadline` comes, and says if it was woken.
    pub(crate) fn wait(&self, address: usize, deadline: Option<u64>) -> bool {
        let thread = self.current();
        (self.waiting.borrow_mut().entry(address).or_default()).push_back(thread);
        deadline.inspect(|&deadline| self.enqueue(deadline, thread));
        self.switch();
        let mut waiting = self.waiting.borrow_mut();
        let queue = waiting.entry(address).or_default();
        let place = queue.iter().position(|&other| other == thread);
        place.and_then(|place| queue.remove(place)).is_none()
    }

    /// Lets up to `most` of those who wait on `address` go on at `time`.
    pub(crate) fn wake(&self, address: usize, most: usize, time: u64) {
        if let Some(queue) = self.waiting.borrow_mut().get_mut(&address) {
            for thread in queue.drain(..most.min(queue.len())) {
                (self.ready.borrow_mut()).retain(|Reverse((_, other))| *other != thread);
                self.enqueue(time, thread);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leak<T: Default>() -> &'static T {
        Box::leak(Box::default())
    }

    #[test]
    fn threads_run_in_the_order_of_their_clocks() {
        let (schedule, order) = (leak::<Schedule>(), leak::<RefCell<Vec<usize>>>());
        schedule.run(2, move |thread| {
            for _ in 0..3 {
                schedule.advance_to(schedule.now() + [1000, 400][thread]);
                order.borrow_mut().push(thread);
            }
        });
        assert_eq!(*order.borrow(), [1, 1, 0, 1, 0, 0]);
    }

    #[test]
    fn a_wait_ends_with_a_wake_or_at_its_deadline() {
        let schedule = leak::<Schedule>();
        schedule.run(3, move |thread| match thread {
            0 => assert!(schedule.wait(8, Some(900)) && schedule.now() == 50),
            1 => assert!(!schedule.wait(8, Some(900)) && schedule.now() == 900),
            _ => schedule.wake(8, 1, 50),
        });
    }

    #[test]
    #[should_panic = "2 threads wait for ever"]
    fn a_deadlock_is_reported() {
        let schedule = leak::<Schedule>();
        schedule.run(2, move |_| _ = schedule.wait(8, None));
    }
}
