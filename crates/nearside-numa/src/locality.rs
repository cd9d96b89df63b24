//! Where the calling thread is: its machine, its node and its CPU.
//!
//! On a machine with one node, the node is a constant behind one load. Otherwise each thread
//! remembers its last answer and the CPU that it was for, and compares that with the CPU number
//! that the kernel keeps up to date in the thread's rseq area. Without rseq the answer is renewed
//! every `PATIENCE` calls, and whenever the thread pins itself.
//!
//! Each answer is a hint: the thread may have moved by the time it is used.

use std::cell::Cell;
use std::marker::PhantomData;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::{AtomicU8, AtomicU32};

use crate::machine::{Cpu, Machine, REAL, Spot};
use crate::placement::PlacementError;
use crate::sys::{self, CpuWord};
use crate::topology::Topology;

const PATIENCE: u8 = 64;

/// The real machine has only node 0.
const SINGLE_NODE: u8 = 1;
/// Some thread has entered a synthetic topology. Only that thread needs to see this.
const SYNTHETIC: u8 = 2;
static FLAGS: AtomicU8 = AtomicU8::new(0);

const ONLY_SPOT: Spot = Spot {
    machine: REAL,
    node: 0,
    home: 0,
};

/// It has no destructor, so it works inside those of other thread-locals. Its cells are std's,
/// because no other thread sees them and models should not track them.
struct Locality {
    synthetic: Cell<Option<Spot>>,
    real: Cell<Cpu>,
    /// The kernel's word, and what it held when `real` was found.
    watch: Cell<Option<(CpuWord, u32)>>,
    calls_left: Cell<u8>,
    /// Stands in for the CPU where the system cannot tell.
    number: Cell<Option<u32>>,
}

nearside_sync::thread_local! {
    static LOCALITY: Locality = const {
        Locality {
            synthetic: Cell::new(None),
            real: Cell::new(Cpu { spot: ONLY_SPOT, position: 0 }),
            watch: Cell::new(None),
            calls_left: Cell::new(0),
            number: Cell::new(None),
        }
    };
}

impl Locality {
    #[inline]
    fn spot(&self) -> Spot {
        self.synthetic.get().unwrap_or_else(|| self.real().spot)
    }

    #[inline]
    fn real(&self) -> Cpu {
        if self
            .watch
            .get()
            .is_none_or(|(word, cpu)| word.read() != cpu)
        {
            self.look_again();
        }
        self.real.get()
    }

    #[cold]
    #[inline(never)]
    fn look_again(&self) {
        if let Some(left) = self.calls_left.get().checked_sub(1) {
            return self.calls_left.set(left);
        }
        let machine = Machine::real();
        let is_single = machine.topology.nodes().len() == 1 && machine.homes == [0];
        if is_single && FLAGS.load(Relaxed) & SINGLE_NODE == 0 {
            FLAGS.fetch_or(SINGLE_NODE, Relaxed);
        }
        let watch = CpuWord::of_this_thread().map(|word| (word, word.read()));
        let cpu = watch.map(|(_, cpu)| cpu).or_else(sys::current_cpu);
        let unknown = || machine.unknown_cpu(self.number());
        self.real
            .set(cpu.map_or_else(unknown, |cpu| machine.cpu(cpu)));
        self.watch.set(watch);
        if watch.is_none() {
            self.calls_left.set(PATIENCE - 1);
        }
    }

    fn number(&self) -> u32 {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        let number = self.number.get();
        let number = number.unwrap_or_else(|| THREADS.fetch_add(1, Relaxed));
        self.number.set(Some(number));
        number
    }
}

#[inline]
pub(crate) fn spot() -> Spot {
    if cfg!(loom) {
        synthetic().unwrap_or(ONLY_SPOT)
    } else if FLAGS.load(Relaxed) == SINGLE_NODE {
        ONLY_SPOT
    } else {
        LOCALITY.try_with(Locality::spot).unwrap_or(ONLY_SPOT)
    }
}

/// The machine that the calling thread works with.
#[inline]
pub(crate) fn machine() -> &'static Machine {
    Machine::by_id(synthetic().map_or(REAL, |spot| spot.machine))
}

/// The thread's place on a synthetic machine, if it has entered one.
#[inline]
fn synthetic() -> Option<Spot> {
    if FLAGS.load(Relaxed) & SYNTHETIC == 0 {
        return None;
    }
    LOCALITY.try_with(|it| it.synthetic.get()).ok()?
}

/// Moves the thread to a spot of a synthetic machine, or with `None` has it look up its real one.
pub(crate) fn move_to(spot: Option<Spot>) {
    // This fails only while a thread is ending, when its place no longer matters.
    let _ = LOCALITY.try_with(|locality| {
        locality.synthetic.set(spot);
        locality.calls_left.set(0);
    });
}

impl Topology {
    /// The topology that the calling thread works with: the synthetic one that it has
    /// [entered](Self::enter), or else this machine's as it was at the first use.
    pub fn current() -> &'static Topology {
        &machine().topology
    }

    /// Makes the calling thread act as if it ran on `node` of this topology, until the result is
    /// dropped. Other threads, even those it starts, are not affected until they enter too.
    ///
    /// A structure keeps the topology that it was built under. Nothing is really pinned, and
    /// memory is not really placed. Each distinct topology that is entered stays allocated.
    ///
    /// ```
    /// use nearside_numa::{Homes, Topology, current_node};
    ///
    /// let machine = Topology::builder().node(0, 0..4).node(2, 4..8).build().unwrap();
    /// let _entered = machine.enter(2).unwrap();
    /// assert_eq!(current_node(), 2);
    /// assert!(Homes::default().nodes().eq([0, 2]));
    /// ```
    ///
    /// # Errors
    /// If there is no such node.
    pub fn enter(&self, node: u32) -> Result<Entered, PlacementError> {
        let position = self.position(node)?;
        let spot = Machine::synthetic(self).spot(position);
        FLAGS.fetch_or(SYNTHETIC, Relaxed);
        let before = synthetic();
        move_to(Some(spot));
        Ok(Entered {
            before,
            not_send: PhantomData,
        })
    }
}

/// Keeps a thread on a synthetic topology; see [`Topology::enter`].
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
    spot().node.into()
}

/// How many CPUs the process may run on, or the calling thread's synthetic topology has.
///
/// The answer is at least 1, never changes, and is the same for a thread that is pinned.
#[inline]
pub fn cpu_count() -> usize {
    #[cfg(nearside_lines)]
    if let Some(model) = nearside_sync::lines::observer() {
        return model.cpus();
    }
    machine().cpus.len()
}

/// The position of the calling thread's CPU among those that the process may run on.
///
/// Positions have no gaps, so threads that run at the same time use different entries of a table
/// with [`cpu_count`] entries. It is as fresh as [`current_node`], and may be out of range: mask it.
/// Where the system cannot tell, each thread keeps a number of its own. Under loom it is 0.
#[inline]
pub fn current_cpu() -> usize {
    #[cfg(nearside_lines)]
    if let Some(model) = nearside_sync::lines::observer() {
        return model.cpu();
    }
    if cfg!(loom) {
        return 0;
    }
    LOCALITY
        .try_with(|it| it.real().position as usize)
        .unwrap_or(0)
}
