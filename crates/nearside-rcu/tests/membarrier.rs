//! The fence fallback. Each test runs in a child process, because the choice is made once and a
//! seccomp filter cannot be removed.

#![cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

mod common;

use std::env;

use common::in_own_process;
use common::{Census, park_after};
use nearside_rcu::{FlushError, Rcu, flush, pending, pin, use_fences, uses_membarrier};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

fn in_child(switch: &str, body: fn()) {
    in_own_process(&[("NEARSIDE_MEMBARRIER", switch)], body);
}

fn filter_membarrier(action: SeccompAction) {
    let rules = [(libc::SYS_membarrier, Vec::new())].into();
    let arch = env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, arch).unwrap();
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

fn refuse_membarrier() {
    filter_membarrier(SeccompAction::Errno(libc::EPERM as u32));
}

fn works_with_fences() {
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    assert!(!uses_membarrier());
    let reader = park_after(pin);
    rcu.store(census.value(1));
    assert_eq!(census.alive(), 2);
    drop(reader);

    let held = rcu.load();
    (2..5000).for_each(|number| rcu.store(census.value(number)));
    flush().unwrap();
    assert_eq!((held.get(), census.alive()), (1, 2));
}

#[test]
fn a_refusal_at_first_use_selects_fences() {
    in_child("", || {
        refuse_membarrier();
        works_with_fences();
    });
}

#[test]
fn the_environment_switch_never_makes_the_call() {
    in_child("Off", || {
        filter_membarrier(SeccompAction::KillProcess);
        works_with_fences();
    });
}

#[test]
fn use_fences_never_makes_the_call() {
    in_child("", || {
        filter_membarrier(SeccompAction::KillProcess);
        use_fences().unwrap();
        works_with_fences();
        use_fences().unwrap();
    });
}

#[test]
fn a_later_refusal_frees_nothing_early() {
    in_child("", || {
        let census = Census::default();
        let rcu = Rcu::new(census.value(0));
        rcu.store(census.value(1));
        let relied_on_it = uses_membarrier();
        assert_eq!(use_fences().is_err(), relied_on_it);

        refuse_membarrier();
        (2..5000).for_each(|number| rcu.store(census.value(number)));
        if relied_on_it {
            assert!(matches!(flush(), Err(FlushError::Membarrier(_))));
            assert_eq!((census.alive(), pending()), (4999, 4998));
        } else {
            flush().unwrap();
            assert_eq!(census.alive(), 1);
        }
        assert_eq!(rcu.load().get(), 4999);
    });
}
