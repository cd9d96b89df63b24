//! The heap's three protocols, and made-up nodes for a model's threads.

#![cfg(loom)]

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;
use nearside_loom_tests::{Payload, model};
use nearside_numa::raw::{Bitmap, Depot, Listing};
use nearside_numa::{PerNode, Topology, current_node};
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::atomic::{AtomicIsize, AtomicU32, AtomicU64};

/// Two objects that straddle a word of the bitmap. Loom reports unordered writes to either.
/// Whoever makes the page owns both.
#[derive(Default)]
struct Page {
    words: [AtomicU64; 2],
    objects: [UnsafeCell<()>; 2],
}

// SAFETY: loom runs one thread at a time, and fails the model on accesses that could race.
unsafe impl Sync for Page {}

impl Page {
    /// The bit of each object in its word.
    const BITS: [u64; 2] = [1 << 63, 1];

    fn write(&self, object: usize) {
        self.objects[object].with_mut(|_| ());
    }

    fn write_and_free(&self, object: usize) {
        self.write(object);
        Bitmap(&self.words).give(object, Self::BITS[object]);
    }

    fn reuse(&self, object: usize) {
        if Bitmap(&self.words).take(object, 64) != 0 {
            self.write_and_free(object);
        }
    }

    fn discard(&self) -> bool {
        let discard = || (0..2).for_each(|object| self.write(object));
        Bitmap(&self.words).borrow(63..65, discard).is_some()
    }
}

fn spawn<T: Send + Sync + 'static, R: 'static>(
    shared: &Arc<T>,
    work: impl FnOnce(&T) -> R + 'static,
) -> thread::JoinHandle<R> {
    let shared = shared.clone();
    thread::spawn(move || work(&shared))
}

#[test]
fn an_object_has_one_owner_at_a_time() {
    model(3, || {
        let page = Arc::new(Page::default());
        let takers = [(); 2].map(|()| spawn(&page, |page| page.reuse(0)));
        page.write_and_free(0);
        takers.into_iter().for_each(|taker| taker.join().unwrap());
        assert_eq!(Bitmap(&page.words).take(0, 64), Page::BITS[0]);
    });
}

#[test]
fn a_page_is_never_discarded_under_its_owner() {
    model(3, || {
        let page = Arc::new(Page::default());
        page.write_and_free(0);
        let trimmer = spawn(&page, Page::discard);
        let taker = spawn(&page, |page| (0..2).for_each(|object| page.reuse(object)));
        page.write_and_free(1);
        trimmer.join().unwrap();
        taker.join().unwrap();
        assert!(page.discard(), "an object was lost");
    });
}

#[derive(Default)]
struct Entry(AtomicU64, AtomicU32, AtomicIsize);

impl Entry {
    fn listing(&self) -> Listing<'_> {
        Listing {
            tally: &self.0,
            list: &self.1,
            bit: 1,
            listed: &self.2,
            plenty: 4,
        }
    }
}

#[test]
fn a_segment_with_free_objects_stays_listed() {
    model(3, || {
        let entry = Arc::new(Entry::default());
        entry.listing().gave(4);
        let takers = [4, 0].map(|count| spawn(&entry, move |entry| entry.listing().took(count)));
        entry.listing().gave(4);
        takers.into_iter().for_each(|taker| taker.join().unwrap());
        assert_eq!(entry.listing().tally().free, 4);
        assert!(entry.listing().is_listed());
        assert_eq!(entry.2.load(Relaxed), 1);
    });
}

fn steal(depot: &Depot<Payload, 2>) -> u64 {
    let mut sum = 0;
    depot.steal(|payload| sum += payload.get());
    sum
}

#[test]
fn a_parked_box_goes_to_its_keeper_or_to_one_thief() {
    model(2, || {
        let depot = Arc::new(Depot::default());
        let mut keeper = depot.keep().unwrap();
        let thieves = [(); 2].map(|()| spawn(&depot, steal));
        // The third does not fit, and pushes the first out.
        let evicted = [1, 10, 100].map(|n| keeper.park(n, Box::new(Payload::new(n.into()))));
        let fetched = [100, 10].map(|label| keeper.fetch(label));
        let kept = evicted.iter().chain(&fetched).flatten().map(|it| it.get());
        let stolen = thieves.map(|thief| thief.join().unwrap());
        assert_eq!(kept.chain(stolen).sum::<u64>(), 111);
    });
}

#[test]
fn a_thief_finds_what_was_parked_during_the_last_theft() {
    model(3, || {
        let depot = Arc::new(Depot::default());
        let mut keeper = depot.keep().unwrap();
        keeper.park(0, Box::new(Payload::new(1)));
        let thief = spawn(&depot, steal);
        keeper.park(0, Box::new(Payload::new(10)));
        assert_eq!(thief.join().unwrap() + steal(&depot), 11);
    });
}

#[test]
fn a_depot_has_one_keeper_at_a_time() {
    model(3, || {
        let depot = Arc::new(Depot::<Payload, 2>::default());
        let visit = |depot: &Depot<Payload, 2>, value| {
            if let Some(mut keeper) = depot.keep() {
                keeper.park(0, Box::new(Payload::new(value)));
                assert_eq!(keeper.fetch(0).unwrap().get(), value);
            }
        };
        let other = spawn(&depot, move |depot| visit(depot, 1));
        visit(&depot, 2);
        other.join().unwrap();
        assert!(depot.keep().is_some());
    });
}

#[test]
fn a_models_threads_can_be_on_different_nodes() {
    let machine = Topology::builder().node(0, [0]).node(5, [1]).build();
    let machine = Arc::new(machine.unwrap());
    model(2, move || {
        let _entered = machine.enter(0).unwrap();
        let counts = Arc::new(PerNode::<AtomicU64>::default());
        let machine = machine.clone();
        let other = spawn(&counts, move |counts| {
            let _entered = machine.enter(5).unwrap();
            counts.local().fetch_add(10, Relaxed);
            thread::yield_now();
            assert_eq!(current_node(), 5);
        });
        thread::yield_now();
        counts.local().fetch_add(1, Relaxed);
        other.join().unwrap();
        let seen = counts
            .iter()
            .map(|(home, n)| (home.node(), n.load(Relaxed)));
        assert!(seen.eq([(0, 1), (5, 10)]));
    });
}
