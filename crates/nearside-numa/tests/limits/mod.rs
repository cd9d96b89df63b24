//! The limits that `taskset`, `numactl` and container runtimes put on a program. Each of these holds
//! for the calling thread, and for the threads and processes that it starts.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, c_ulong};

const NUMA_CALLS: [c_long; 6] = [
    libc::SYS_mbind,
    libc::SYS_get_mempolicy,
    libc::SYS_set_mempolicy,
    libc::SYS_set_mempolicy_home_node,
    libc::SYS_move_pages,
    libc::SYS_migrate_pages,
];

fn mask(ids: &[u32]) -> [c_ulong; 128] {
    let mut mask = [0; _];
    for id in ids {
        mask[(id / c_ulong::BITS) as usize] |= 1 << (id % c_ulong::BITS);
    }
    mask
}

pub fn run_on(cpus: &[u32]) {
    let (call, mask) = (libc::SYS_sched_setaffinity, mask(cpus));
    // SAFETY: the kernel reads the mask, which has this size.
    let result = unsafe { libc::syscall(call, 0usize, size_of_val(&mask), &mask) };
    assert_eq!(result, 0);
}

/// Tells whether it worked: a container may refuse.
pub fn take_memory_from(nodes: &[u32]) -> bool {
    let (call, mode) = (libc::SYS_set_mempolicy, libc::MPOL_BIND as usize);
    // SAFETY: the kernel reads 1,024 bits of the mask.
    unsafe { libc::syscall(call, mode, &mask(nodes), 1025usize) == 0 }
}

/// Has seccomp answer every NUMA call with `action`.
pub fn filter_numa_calls(action: u32) {
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for call in NUMA_CALLS {
        steps.push(step(BPF_JMP | BPF_JEQ | BPF_K, 1, call as u32));
        steps.push(step(BPF_RET, 0, action));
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
