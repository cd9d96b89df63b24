//! A container that refuses the memory-policy calls, as Docker's default profile does.
//!
//! The filter must be in place before the crate's first use, so this test has a process to itself.

#![cfg(all(target_os = "linux", target_arch = "x86_64", not(nearside_portable)))]

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use nearside_numa::{Binding, Buffer, Homes, Node, PerNode, Placement, Topology, node_of_address};

/// Makes these system calls fail in the calling thread.
fn refuse(calls: &[libc::c_long]) {
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for &call in calls {
        steps.push(step(BPF_JMP | BPF_JEQ | BPF_K, 1, call as u32));
        steps.push(step(
            BPF_RET,
            0,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        ));
    }
    steps.push(step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
    let filter = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let mode = u64::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the kernel copies the filter, which is valid for its length.
    unsafe {
        assert_eq!(
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64),
            0
        );
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter),
            0
        );
    }
}

#[test]
fn memory_still_works_and_the_refusal_is_reported() {
    refuse(&[
        libc::SYS_mbind,
        libc::SYS_get_mempolicy,
        libc::SYS_move_pages,
    ]);
    let nodes = Topology::current().nodes().iter();
    let with_memory = Vec::from_iter(nodes.filter(|node| node.has_memory()).map(Node::id));
    let several = with_memory.len() > 1;
    let expected = if several {
        Binding::Refused
    } else {
        Binding::NotNeeded
    };
    assert_eq!(Homes::default().binding(), expected);

    for node in with_memory {
        let mut buffer = Buffer::zeroed(1 << 20, Placement::Node(node)).unwrap();
        buffer.fill(7);
        assert_eq!(buffer.homes().binding(), expected);
        assert_eq!(
            node_of_address(&buffer[0]).ok(),
            (!several).then_some(Some(node))
        );
    }
    assert!(
        PerNode::new(|node| node)
            .iter()
            .all(|(node, &value)| node == value)
    );
}
