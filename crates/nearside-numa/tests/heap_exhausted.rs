//! The heap at the end of the address space. The limit is the process's, so this test is alone.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![cfg(not(any(nearside_sanitize, nearside_portable)))]

use std::alloc::Layout;

use nearside_numa::raw::{self, Home};

#[test]
fn running_out_is_reported_and_every_freed_object_is_found_again() {
    let (layout, home) = (Layout::new::<[u8; 8192]>(), Home::current());
    let mut objects = Vec::with_capacity(100_000);
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = sizes.split(' ').next().unwrap().parse().unwrap();
    let bytes = pages * 4096 + (256 << 20);
    let limit = libc::rlimit {
        rlim_cur: bytes,
        rlim_max: bytes,
    };
    // SAFETY: the kernel only reads the limit.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);

    objects.extend((0..100_000).map_while(|_| raw::alloc(layout, home)));
    assert!(
        (10_000..40_000).contains(&objects.len()),
        "{}",
        objects.len()
    );
    assert_eq!(raw::alloc(Layout::new::<u64>(), home), None);

    // One object is too few for its segment to be searched, were there any other way.
    // SAFETY: it was allocated above with this layout.
    unsafe { raw::free(objects[1000], layout) };
    assert_eq!(raw::alloc(layout, home), Some(objects[1000]));
    assert_eq!(raw::alloc(layout, home), None);
}
