//! A process that was confined to some memory, as by `numactl --membind`.
//!
//! The policy must be in place before the crate's first use, so this test has a process to itself.

#![cfg(all(target_os = "linux", not(nearside_portable)))]

use nearside_numa::{Binding, Buffer, Homes, Placement, Topology, node_of_address};

#[test]
fn placement_stays_inside_the_bound_nodes() {
    let machine = Topology::detect();
    let with_memory = || machine.nodes().iter().filter(|node| node.has_memory());
    let last = with_memory().next_back().unwrap().id();
    let mut mask = [0 as libc::c_ulong; 1024 / libc::c_ulong::BITS as usize];
    mask[(last / libc::c_ulong::BITS) as usize] = 1 << (last % libc::c_ulong::BITS);
    let (call, mode) = (libc::SYS_set_mempolicy, libc::MPOL_BIND as usize);
    // SAFETY: the kernel reads 1,024 bits of the mask.
    let result = unsafe { libc::syscall(call, mode, mask.as_ptr(), 1025usize) };
    // A container may refuse, which changes nothing where there is only one node to bind to.
    assert!(result == 0 || with_memory().count() == 1);

    assert!(Homes::default().nodes().eq([last]));
    assert_eq!(Homes::default().binding(), Binding::NotNeeded);
    let mut buffer = Buffer::zeroed(1, Placement::Node(machine.nodes()[0].id())).unwrap();
    buffer[0] = 1;
    assert_eq!(node_of_address(&buffer[0]).unwrap(), Some(last));
}
