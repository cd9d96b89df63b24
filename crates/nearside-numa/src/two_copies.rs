//! Tests with two copies of the crate, as in a program and its plugin. The other copy is the
//! dev-dependency on this package.

use std::alloc::Layout;
use std::collections::BTreeSet;
use std::ptr::NonNull;

use nearside_numa::raw as theirs;

use crate::raw as ours;

#[test]
fn one_copy_frees_what_the_other_allocated() {
    let alloc: [fn(Layout) -> NonNull<u8>; 2] = [
        |layout| ours::alloc(layout, ours::Home::current()).unwrap(),
        |layout| theirs::alloc(layout, theirs::Home::current()).unwrap(),
    ];
    let free = [ours::free, theirs::free];
    fastrand::seed(5);
    for (size, count) in [(16, 20_000), (5000, 1000), (300_000, 30), (3 << 20, 3)] {
        let layout = Layout::from_size_align(size, 8).unwrap();
        for round in 0..6 {
            let new = |nth: usize| {
                let object = alloc[fastrand::usize(..2)](layout);
                // SAFETY: the object is ours, and has room for a word.
                unsafe { object.cast().write(nth) };
                object
            };
            let objects: Vec<_> = (0..count).map(new).collect();
            assert_eq!(BTreeSet::from_iter(&objects).len(), count);
            ours::trim();
            theirs::trim();
            for (nth, object) in objects.into_iter().enumerate() {
                // SAFETY: it was allocated above with this layout, and this is its last use.
                unsafe {
                    assert_eq!(object.cast::<usize>().read(), nth);
                    free[round / 3](object, layout);
                }
            }
        }
    }
    ours::trim();
    theirs::trim();
    let held = [ours::heap_bytes(), theirs::heap_bytes()];
    assert!(held.iter().all(|&bytes| bytes < 32 << 20), "{held:?}");
}
