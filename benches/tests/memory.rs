//! The meter counts for the whole process, so this file holds a single test.

use std::hint::black_box;

use nearside_bench::memory::{self, Meter};
use nearside_bench::rounds::on_threads;
use nearside_bench::subjects::{caches, collect_garbage};
use nearside_numa::{Buffer, Placement};

const MIB: usize = 1 << 20;

#[track_caller]
fn assert_near(bytes: usize, expected: usize) {
    assert!(
        bytes.abs_diff(expected) < MIB / 8,
        "{bytes} is far from {expected}"
    );
}

#[test]
fn the_meter_follows_other_threads_growth_release_and_mapped_memory() {
    let meter = Meter::start();
    let mut blocks = on_threads(2, |_| black_box(vec![1u8; MIB]));
    assert_near(meter.bytes(), 2 * MIB);
    blocks[0].reserve_exact(2 * MIB);
    assert_near(meter.bytes(), 4 * MIB);
    drop(blocks);
    assert_near(meter.bytes(), 0);

    let (_buffer, bytes) =
        memory::measure(|| Buffer::zeroed(8 * MIB, Placement::Interleaved).unwrap());
    assert_near(bytes, 8 * MIB);

    // moka frees a dropped cache's entries only as epochs pass.
    let meter = Meter::start();
    let cache = caches::moka(10_000);
    (0..20_000).for_each(|key| cache.insert(key, key));
    assert!(meter.bytes() > MIB / 2);
    drop(cache);
    collect_garbage();
    assert_near(meter.bytes(), 0);
}
