//! The heap's bitmaps, lists and depots, and synthetic nodes for a model's threads.

#![cfg(loom)]

use std::cell::Cell;

use loom::thread;
use nearside_loom_tests::{Payload, Plain, both, model, three};
use nearside_numa::raw::{Bitmap, Depots, List, Listing};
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

fn steal(depot: &Depots<Payload, 2>) -> u64 {
    let mut sum = 0;
    depot.steal(|payload| sum += payload.get());
    sum
}

#[test]
fn a_parked_box_goes_to_its_keeper_or_to_one_thief() {
    model(2, || {
        let depot = Depots::default();
        let mut keeper = depot.keep();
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
        let depot = Depots::default();
        let mut keeper = depot.keep();
        keeper.park(0, Box::new(Payload::new(1)));
        let park = || keeper.park(0, Box::new(Payload::new(10)));
        let (stolen, _) = both(|| steal(&depot), park);
        assert_eq!(stolen + steal(&depot), 11);
    });
}

#[test]
fn a_thief_finds_every_stocked_depot() {
    model(2, || {
        let depots = Depots::default();
        let [mut a, mut b] = [(); 2].map(|()| depots.keep());
        a.park(0, Box::new(Payload::new(1)));
        let (_, _, stolen) = three(
            || a.park(0, Box::new(Payload::new(10))),
            || b.park(0, Box::new(Payload::new(100))),
            || steal(&depots),
        );
        assert_eq!(stolen + steal(&depots), 111);
    });
}

#[test]
fn a_depot_has_one_keeper_at_a_time() {
    model(3, || {
        let depots = Depots::<Payload, 2>::default();
        drop(depots.keep());
        let duties = <[Plain; 2]>::default();
        let visit = |value| {
            let mut keeper = depots.keep();
            duties[keeper.position().unwrap()].write();
            keeper.park(0, Box::new(Payload::new(value)));
            assert_eq!(keeper.fetch(0).unwrap().get(), value);
        };
        both(|| visit(1), || visit(2));
    });
}

#[test]
fn racing_pushes_are_both_listed_and_seen_whole() {
    model(3, || {
        let list = List::new();
        let sum = || list.iter().map(Payload::get).sum::<u64>();
        let push = |value| {
            list.push(Payload::new(value));
            assert!(sum() >= value);
        };
        both(|| push(1), || push(10));
        assert_eq!(sum(), 11);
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

#[test]
fn a_depot_is_stacked_again_only_after_the_last_theft_has_left_it() {
    model(2, || {
        let (depots, link, has_stolen) = (Depots::default(), Plain::default(), Cell::new(false));
        let mut keeper = depots.keep();
        keeper.park(0, Box::new(Payload::new(1)));
        let thief = || {
            link.read();
            has_stolen.set(steal(&depots) == 1);
        };
        let park = || (keeper.park(0, Box::new(Payload::new(1))), link.write());
        both(thief, || has_stolen.get().then(park));
    });
}
