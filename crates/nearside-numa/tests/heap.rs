//! The heap hands out memory that is aligned, exclusive and stable, whoever frees it and when.

use std::alloc::Layout;
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::thread;

use nearside_numa::raw::{self, Home, Region};
use nearside_numa::{Homes, Topology};

/// An object filled with one byte, which is checked when it is dropped.
struct Filled(NonNull<u8>, Layout, u8);

// SAFETY: it owns its bytes, and any thread may free them.
unsafe impl Send for Filled {}

impl Filled {
    fn new(size: usize, align: usize, home: Home) -> Self {
        let layout = Layout::from_size_align(size, align).unwrap();
        let object = raw::alloc(layout, home).unwrap();
        assert_eq!(object.addr().get() % align, 0, "{layout:?}");
        assert_eq!(object.addr().get() as u64 >> 56, 0);
        // Never zero, which is what a discarded page reads as.
        let byte = fastrand::u8(1..);
        // SAFETY: the object is ours and has this size.
        unsafe { object.write_bytes(byte, size) };
        Self(object, layout, byte)
    }
}

impl Drop for Filled {
    fn drop(&mut self) {
        // SAFETY: `new` allocated and filled it with this layout, and this is its last use.
        unsafe {
            let bytes = NonNull::slice_from_raw_parts(self.0, self.1.size()).as_ref();
            assert!(bytes == vec![self.2; bytes.len()], "{:?} changed", self.1);
            raw::free(self.0, self.1);
        }
    }
}

#[test]
fn any_layout_works() {
    let near_powers = (3..=21).flat_map(|power| [-1, 0, 1, 128].map(|off| (1 << power) + off));
    let sizes = near_powers.map(|size: isize| size as usize).chain([0, 1]);
    let mut objects = Vec::new();
    for size in sizes {
        for align in [1, 8, 16, 128, 4096, 1 << 16, 1 << 22] {
            objects.extend([(); 3].map(|()| Filled::new(size, align, Home::current())));
            assert!(raw::usable_size(objects.last().unwrap().1) >= size);
        }
    }
}

#[test]
fn entries_and_tables_waste_nothing() {
    for size in (0..=128).step_by(8) {
        assert_eq!(
            raw::usable_size(Layout::from_size_align(size, 8).unwrap()),
            size
        );
    }
    for size in (7..=17)
        .map(|power| (1 << power) + 128)
        .chain([(16 << 10) + 384])
    {
        assert_eq!(
            raw::usable_size(Layout::from_size_align(size, 128).unwrap()),
            size
        );
    }
}

#[test]
#[cfg(not(nearside_sanitize))] // Sanitizers end the process instead.
fn an_impossible_size_is_refused() {
    let layout = Layout::from_size_align(isize::MAX as usize - 7, 8).unwrap();
    assert_eq!(raw::alloc(layout, Home::current()), None);
    let error = Region::zeroed(layout, Homes::default()).unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("cannot allocate {} bytes", layout.size())
    );
}

#[test]
fn regions_are_zeroed_and_aligned() {
    for size in [0, 1, 5000, 64 << 10, (3 << 20) + 1] {
        for align in [1, 64, 1 << 22] {
            let layout = Layout::from_size_align(size, align).unwrap();
            let region = Region::zeroed(layout, Homes::default()).unwrap();
            let promised = if size >= 64 << 10 {
                align.max(4096)
            } else {
                align
            };
            assert_eq!(region.as_ptr().addr().get() % promised, 0);
            // SAFETY: the region has this many initialised bytes, and nothing else uses them.
            let bytes = unsafe { NonNull::slice_from_raw_parts(region.as_ptr(), size).as_mut() };
            assert!(*bytes == *vec![0; size]);
            bytes.fill(0xff);
        }
    }
}

#[test]
fn objects_survive_other_threads_and_constant_trimming() {
    let machine = Topology::builder()
        .node(0, [0])
        .node(3, [1])
        .build()
        .unwrap();
    let (exchange, done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let churn = |seed| {
        fastrand::seed(seed);
        let _entered = (seed != 0).then(|| machine.enter(3).unwrap());
        for _ in 0..40 {
            let size = fastrand::choice([16, 24, 200, 2176, 5000, 40_000, 300_000]).unwrap();
            let count = fastrand::usize(..(6_000_000 / size).min(12_000));
            let home = || Homes::default().of_hash(fastrand::u64(..));
            let mut batch: Vec<_> = (0..count).map(|_| Filled::new(size, 8, home())).collect();
            fastrand::shuffle(&mut batch);
            batch.truncate(count >> fastrand::u8(..8));
            std::mem::swap(&mut batch, &mut exchange.lock().unwrap());
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                raw::trim();
                thread::yield_now();
            }
        });
        let workers = [0, 1, 2].map(|seed| scope.spawn(move || churn(seed)));
        let results = workers.map(|worker| worker.join());
        done.store(true, Relaxed);
        assert!(results.iter().all(Result::is_ok));
    });
}

#[test]
fn thread_local_destructors_can_allocate_and_free() {
    struct Last(Vec<Filled>, mpsc::Sender<Filled>);
    impl Drop for Last {
        fn drop(&mut self) {
            self.0.clear();
            raw::trim();
            self.1.send(Filled::new(48, 8, Home::current())).unwrap();
        }
    }
    thread_local!(static LAST: RefCell<Option<Last>> = const { RefCell::new(None) });

    // The order of first use decides whether the heap's own destructor runs before or after.
    for heap_first in [false, true] {
        let (sender, receiver) = mpsc::channel();
        let worker = thread::spawn(move || {
            if !heap_first {
                LAST.set(None);
            }
            let objects = (0..500).map(|_| Filled::new(48, 8, Home::current()));
            LAST.set(Some(Last(objects.collect(), sender)));
        });
        drop(receiver.recv().unwrap());
        worker.join().unwrap();
    }
}
