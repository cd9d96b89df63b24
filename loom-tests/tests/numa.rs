//! The heap's three protocols, and made-up nodes for a model's threads.

#![cfg(loom)]

use loom::thread;
use nearside_loom_tests::{Payload, Plain, both, model, three};
use nearside_numa::raw::{Bitmap, Depot, Listing};
use nearside_numa::{PerNode, Topology, current_node};
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::atomic::{AtomicIsize, AtomicU32, AtomicU64};

/// Two objects that straddle a word of the bitmap. Loom reports unordered writes to either.
/// Whoever makes the page owns both.
#[derive(Default)]
struct Page {
    words: [AtomicU64; 2],
    objects: [Plain; 2],
}

impl Page {
    /// The bit of each object in its word.
    const BITS: [u64; 2] = [1 << 63, 1];

    fn write(&self, object: usize) {
        self.objects[object].write();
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

#[test]
fn an_object_has_one_owner_at_a_time() {
    model(3, || {
        let page = Page::default();
        three(
            || page.reuse(0),
            || page.reuse(0),
            || page.write_and_free(0),
        );
        assert_eq!(Bitmap(&page.words).take(0, 64), Page::BITS[0]);
    });
}

#[test]
fn a_page_is_never_discarded_under_its_owner() {
    model(3, || {
        let page = Page::default();
        page.write_and_free(0);
        let take = || (0..2).for_each(|object| page.reuse(object));
        three(|| page.discard(), take, || page.write_and_free(1));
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
        let entry = Entry::default();
        entry.listing().gave(4);
        let listing = entry.listing();
        three(|| listing.took(4), || listing.took(0), || listing.gave(4));
        assert_eq!(entry.listing().tally().free, 4);
        assert!(entry.listing().is_listed());
        assert_eq!(entry.2.load(Relaxed), 1);
    });
}

/// A purge that has read a tally relies on seeing the bits of every gift in it.
#[test]
fn a_tally_brings_the_bits_of_its_gifts() {
    model(3, || {
        let (page, entry) = (Page::default(), Entry::default());
        let give = || {
            page.write_and_free(0);
            entry.listing().gave(1);
        };
        both(give, || {
            let gifts = entry.listing().tally().gifts;
            assert!(gifts == 0 || Bitmap(&page.words).looks_free(63..64));
        });
    });
}

#[test]
fn a_list_brings_the_bits_of_its_segments() {
    model(3, || {
        let (page, entry) = (Page::default(), Entry::default());
        let give = || {
            page.write_and_free(0);
            entry.listing().gave(4);
        };
        both(give, || {
            assert!(Listing::all(&entry.1) == 0 || Bitmap(&page.words).looks_free(63..64));
        });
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
        let depot = Depot::default();
        let mut keeper = depot.keep().unwrap();
        let keep = || {
            // The third does not fit, and pushes the first out.
            let evicted = [1, 10, 100].map(|n| keeper.park(n, Box::new(Payload::new(n.into()))));
            let fetched = [100, 10].map(|label| keeper.fetch(label));
            let kept = evicted.iter().chain(&fetched).flatten();
            kept.map(|it| it.get()).sum::<u64>()
        };
        let (first, second, kept) = three(|| steal(&depot), || steal(&depot), keep);
        assert_eq!(first + second + kept, 111);
    });
}

#[test]
fn a_thief_finds_what_was_parked_during_the_last_theft() {
    model(3, || {
        let depot = Depot::default();
        let mut keeper = depot.keep().unwrap();
        keeper.park(0, Box::new(Payload::new(1)));
        let park = || keeper.park(0, Box::new(Payload::new(10)));
        let (stolen, _) = both(|| steal(&depot), park);
        assert_eq!(stolen + steal(&depot), 11);
    });
}

#[test]
fn a_depot_has_one_keeper_at_a_time() {
    model(3, || {
        let depot = Depot::<Payload, 2>::default();
        let duty = Plain::default();
        let visit = |value| {
            if let Some(mut keeper) = depot.keep() {
                duty.write();
                keeper.park(0, Box::new(Payload::new(value)));
                assert_eq!(keeper.fetch(0).unwrap().get(), value);
            }
        };
        both(|| visit(1), || visit(2));
        assert!(depot.keep().is_some());
    });
}

#[test]
fn a_models_threads_can_be_on_different_nodes() {
    let machine = Topology::builder().node(0, [0]).node(5, [1]).build();
    let machine = machine.unwrap();
    model(2, move || {
        let _entered = machine.enter(0).unwrap();
        let counts = PerNode::<AtomicU64>::default();
        let count_on = |node, amount| {
            let _entered = machine.enter(node).unwrap();
            counts.local().fetch_add(amount, Relaxed);
            thread::yield_now();
            assert_eq!(current_node(), node);
        };
        both(|| count_on(5, 10), || count_on(0, 1));
        let seen = counts.iter().map(|(node, n)| (node, n.load(Relaxed)));
        assert!(seen.eq([(0, 1), (5, 10)]));
    });
}
