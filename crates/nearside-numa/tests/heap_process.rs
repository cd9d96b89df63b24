//! The heap and the process's limits: address space, mappings and `fork`.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![cfg(not(any(nearside_sanitize, nearside_portable)))]

use std::alloc::Layout;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, panic, thread};

use nearside_numa::raw::{self, Home, NodeBox};
use nearside_numa::{Homes, PerNode, Topology};
use nearside_testkit::in_own_process;

/// One arena for glibc's allocator, which would reserve 64 MiB for each thread.
const ONE_ARENA: &[(&str, &str)] = &[("MALLOC_ARENA_MAX", "1")];

fn allow_more_address_space(mib: u64) {
    let sizes = fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = sizes.split(' ').next().unwrap().parse().unwrap();
    let bytes = pages * 4096 + (mib << 20);
    let limit = libc::rlimit {
        rlim_cur: bytes,
        rlim_max: bytes,
    };
    // SAFETY: the kernel only reads the limit.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

fn layout(size: usize) -> Layout {
    Layout::from_size_align(size, 8).unwrap()
}

#[test]
fn a_few_objects_need_little_address_space() {
    in_own_process(ONE_ARENA, || {
        allow_more_address_space(9);
        for size in [16, 256, 4096] {
            assert!(raw::alloc(layout(size), Home::current()).is_some());
        }
    });
}

#[test]
fn running_out_is_reported_and_every_freed_object_is_found_again() {
    in_own_process(ONE_ARENA, || {
        let (layout, home) = (layout(8192), Home::current());
        let mut objects = Vec::with_capacity(100_000);
        allow_more_address_space(256);
        objects.extend((0..100_000).map_while(|_| raw::alloc(layout, home)));
        assert!(
            (25_000..32_768).contains(&objects.len()),
            "{}",
            objects.len()
        );
        assert_eq!(raw::alloc(Layout::new::<u64>(), home), None);

        // One object is too few for its segment to be searched, were there any other way.
        // SAFETY: it was allocated above with this layout.
        unsafe { raw::free(objects[1000], layout) };
        assert_eq!(raw::alloc(layout, home), Some(objects[1000]));
        assert_eq!(raw::alloc(layout, home), None);
    });
}

#[test]
fn large_objects_share_mappings_however_they_are_freed() {
    in_own_process(ONE_ARENA, || {
        let mappings = || {
            fs::read_to_string("/proc/self/maps")
                .unwrap()
                .lines()
                .count()
        };
        fastrand::seed(3);
        for size in [(64 << 10) + 8, 100_000, 300_000, (1 << 20) + 8, 2 << 20] {
            let (before, layout) = (mappings(), layout(size));
            let new = |_| raw::alloc(layout, Homes::default().of_hash(fastrand::u64(..))).unwrap();
            let mut objects: Vec<_> = (0..1000).map(new).collect();
            fastrand::shuffle(&mut objects);
            for half in objects.chunks(500) {
                assert!(mappings() < before + 50, "{size}: {}", mappings() - before);
                // SAFETY: each was allocated above with this layout, and is freed once.
                half.iter()
                    .for_each(|&object| unsafe { raw::free(object, layout) });
                raw::trim();
            }
        }
    });
}

/// Takes every path that has something to set up or to wait for.
fn use_everything(round: u32) {
    let machine = Topology::builder().node(0, [0]).node(1, [1 + round % 50]);
    let _entered = machine.build().unwrap().enter(1).unwrap();
    assert!(!Topology::detect().nodes().is_empty());
    assert!(PerNode::new(|node| node).values().eq(&[0, 1]));
    let boxes: Vec<_> = (0..3000u64)
        .map(|it| NodeBox::new([it; 8], Home::current()))
        .collect();
    assert!(boxes.into_iter().map(|it| it[7]).eq(0..3000));
    raw::trim();
}

#[test]
fn a_forked_child_allocates_whatever_the_other_threads_were_doing() {
    in_own_process(&[], || {
        let done = AtomicBool::new(false);
        let child_succeeds = |round| {
            // SAFETY: the child uses only the C library's allocator, which is made ready for it,
            // and this crate. It leaves without running destructors.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    libc::alarm(120);
                    let failed = panic::catch_unwind(|| use_everything(round)).is_err();
                    libc::_exit(failed.into());
                }
                let mut status = -1;
                libc::waitpid(child, &mut status, 0);
                status == 0
            }
        };
        let all_succeed = thread::scope(|scope| {
            // The first forks race with the first use.
            for _ in 0..2 {
                scope.spawn(|| {
                    (0..)
                        .take_while(|_| !done.load(Relaxed))
                        .for_each(use_everything)
                });
            }
            let all_succeed = (0..30).all(child_succeeds);
            done.store(true, Relaxed);
            all_succeed
        });
        assert!(all_succeed);
    });
}
