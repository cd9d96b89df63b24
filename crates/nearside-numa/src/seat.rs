//! Which node the calling thread is on.
//!
//! On a machine with one node the answer is a constant behind one load. Elsewhere each thread
//! remembers its last answer and the CPU that it was for, and compares that with the CPU number
//! that the kernel keeps up to date in the thread's rseq area. Without rseq the answer is renewed
//! every `PATIENCE` calls, and whenever the thread pins itself.
//!
//! The answer is a hint: the thread may have moved by the time it is used.

use std::cell::Cell;
use std::marker::PhantomData;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicU8;

use crate::machine::{Machine, REAL};
use crate::sys::{self, CpuWord};

const PATIENCE: u8 = 64;

/// The real machine has only node 0.
const SINGLE_NODE: u8 = 1;
/// Some thread has entered a made-up topology. Only that thread needs to see this.
const MADE_UP: u8 = 2;
static FLAGS: AtomicU8 = AtomicU8::new(0);

/// A node of a machine, with the index of the home that serves it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot {
    pub machine: u32,
    pub node: u16,
    pub home: u16,
}

const ONLY_SPOT: Spot = Spot {
    machine: REAL,
    node: 0,
    home: 0,
};

/// It has no destructor, so it works inside those of other thread-locals. Its cells are std's,
/// because no other thread sees them and models should not track them.
struct Seat {
    spot: Cell<Spot>,
    /// The kernel's word, and what it held when `spot` was found. On a made-up machine it is a
    /// constant, so that threads there take the same path.
    watch: Cell<Option<(CpuWord, u32)>>,
    calls_left: Cell<u8>,
}

nearside_sync::thread_local! {
    static SEAT: Seat = const {
        Seat {
            spot: Cell::new(ONLY_SPOT),
            watch: Cell::new(None),
            calls_left: Cell::new(0),
        }
    };
}

impl Seat {
    #[inline]
    fn get(&self) -> Spot {
        match self.watch.get() {
            Some((word, cpu)) if word.read() == cpu => self.spot.get(),
            _ => self.look_again(),
        }
    }

    #[cold]
    #[inline(never)]
    fn look_again(&self) -> Spot {
        if let Some(left) = self.calls_left.get().checked_sub(1) {
            self.calls_left.set(left);
            return self.spot.get();
        }
        let watch = CpuWord::of_this_thread().map(|word| (word, word.read()));
        let cpu = watch.map(|(_, cpu)| cpu).or_else(sys::current_cpu);
        self.spot.set(Machine::real().spot_of_cpu(cpu));
        self.watch.set(watch);
        if watch.is_none() {
            self.calls_left.set(PATIENCE - 1);
        }
        self.spot.get()
    }
}

pub(crate) fn note_single_node() {
    FLAGS.fetch_or(SINGLE_NODE, Relaxed);
}

#[inline]
pub(crate) fn current() -> Spot {
    if cfg!(loom) {
        made_up().unwrap_or(ONLY_SPOT)
    } else if FLAGS.load(Relaxed) == SINGLE_NODE {
        ONLY_SPOT
    } else {
        SEAT.try_with(Seat::get).unwrap_or(ONLY_SPOT)
    }
}

/// The thread's place on a made-up machine, if it has entered one.
#[inline]
pub(crate) fn made_up() -> Option<Spot> {
    if FLAGS.load(Relaxed) & MADE_UP == 0 {
        return None;
    }
    let spot = SEAT.try_with(|seat| seat.spot.get()).ok()?;
    (spot.machine != REAL).then_some(spot)
}

/// Moves the thread to a spot of a made-up machine, or with `None` has it look up its real one.
pub(crate) fn move_to(spot: Option<Spot>) {
    // This fails only while a thread is ending, when its place no longer matters.
    let _ = SEAT.try_with(|seat| {
        seat.spot.set(spot.unwrap_or(ONLY_SPOT));
        let fixed = CpuWord::fixed();
        seat.watch.set(spot.map(|_| (fixed, fixed.read())));
        seat.calls_left.set(0);
    });
}

pub(crate) fn enter(spot: Spot) -> Entered {
    FLAGS.fetch_or(MADE_UP, Relaxed);
    let before = made_up();
    move_to(Some(spot));
    Entered {
        before,
        not_send: PhantomData,
    }
}

/// Keeps a thread on a made-up topology; see [`Topology::enter`](crate::Topology::enter).
///
/// Dropping it puts the thread back where it was. [Forget](std::mem::forget) it to stay for good,
/// as in a thread pool's start hook.
#[derive(Debug)]
#[must_use = "the thread leaves the topology when this is dropped"]
pub struct Entered {
    before: Option<Spot>,
    not_send: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        // A model that is failing has no threads left to ask.
        if !(cfg!(loom) && std::thread::panicking()) {
            move_to(self.before);
        }
    }
}

/// The id of the node whose CPU runs the calling thread. It takes a few loads and no system call.
///
/// A move to another node shows at once with glibc 2.35 or later on x86-64 and AArch64, and
/// otherwise within 64 calls. The node may have no memory:
/// [`Node::nearest_memory`](crate::Node::nearest_memory) gives the nearest that has.
#[inline]
pub fn current_node() -> u32 {
    current().node.into()
}
