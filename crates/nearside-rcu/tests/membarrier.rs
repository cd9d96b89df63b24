//! The fence fallback. Each test runs in a child process, because the choice is made once and a
//! seccomp filter cannot be removed.

#![cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

mod common;

use std::env;

use common::{Cells, Census, Counted, Parked, in_own_process, park_after};
use nearside_rcu::{Rcu, flush, pending, pin, use_fences, uses_membarrier};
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
    rcu.get(&pin());
    let reader = park_after(pin);
    rcu.store(census.value(1));
    assert_eq!(census.alive(), 2);
    drop(reader);

    (0..10_000).for_each(|_| drop(rcu.load()));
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

/// Containers whose readers rely on `membarrier`, one of which an idle thread has read.
fn biased(census: &Census, containers: usize) -> (&'static [Cells<Counted>], Parked) {
    let make = |_| {
        let cells = Cells::new(1);
        cells.set(0, Some(census.value(0)));
        cells.domain.grant_bias();
        (0..2).for_each(|_| drop(cells.get(0)));
        cells
    };
    let all = &*Vec::from_iter((0..containers).map(make)).leak();
    (
        all,
        park_after(|| (0..2).filter_map(|_| all[0].get(0)).last()),
    )
}

/// Each write must drop its old value, except the one that the idle thread holds.
fn writes_are_prompt(census: &Census, all: &[Cells<Counted>], reader: Parked) {
    for cells in all {
        cells.set(0, Some(census.value(1)));
        assert_eq!(census.alive(), all.len() + 1);
    }
    drop(reader);
    assert_eq!((census.alive(), pending()), (all.len(), 0));
    flush().unwrap();
}

#[test]
fn a_later_refusal_leaks_nothing_and_frees_nothing_early() {
    in_child("", || {
        let census = Census::default();
        let (all, reader) = biased(&census, 100);
        refuse_membarrier();
        writes_are_prompt(&census, all, reader);
        assert!(!uses_membarrier());
    });
}

#[test]
fn use_fences_may_come_after_reads_and_writes() {
    in_child("", || {
        let census = Census::default();
        let ((earlier, _), relied_on_it) = (biased(&Census::default(), 1), uses_membarrier());
        earlier[0].set(0, None);
        let (all, reader) = biased(&census, 100);
        filter_membarrier(SeccompAction::KillProcess);
        assert_eq!(use_fences().is_err(), relied_on_it);
        writes_are_prompt(&census, all, reader);
    });
}

/// Counts the calls, which the kernel hands to a signal handler instead of running them. That is
/// sound here because the thread that writes is the only one that runs.
#[cfg(target_arch = "x86_64")]
mod counted {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    use std::time::{Duration, Instant};
    use std::{mem, ptr};

    use super::*;

    static CALLS: AtomicU64 = AtomicU64::new(0);
    static MICROSECONDS_EACH: AtomicU64 = AtomicU64::new(0);

    extern "C" fn stand_in(
        _: libc::c_int,
        _: *mut libc::siginfo_t,
        context: *mut libc::ucontext_t,
    ) {
        CALLS.fetch_add(1, Relaxed);
        std::thread::sleep(Duration::from_micros(MICROSECONDS_EACH.load(Relaxed)));
        // SAFETY: the kernel passes the context of the call, whose result this sets.
        unsafe { (*context).uc_mcontext.gregs[libc::REG_RAX as usize] = 0 };
    }

    fn count_calls() {
        // Its question to the kernel needs a real answer.
        uses_membarrier();
        // SAFETY: zero is valid for the struct, and the handler has the signature that the flag asks.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = stand_in as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO;
            assert_eq!(libc::sigaction(libc::SIGSYS, &action, ptr::null_mut()), 0);
        }
        filter_membarrier(SeccompAction::Trap);
    }

    /// Writes many containers in turn, and biases each again at once if the engine lets it.
    fn write_biased_containers(census: &Census, all: &[Cells<Counted>], rounds: usize) {
        for cells in all.iter().cycle().take(rounds * all.len()) {
            cells.swap(0, Some(census.value(1)));
            cells.domain.collect();
            cells.domain.grant_bias();
            assert!(census.alive() <= all.len() + 1);
        }
    }

    #[test]
    fn the_process_keeps_to_its_budget_of_barriers() {
        in_child("", || {
            let census = Census::default();
            let (all, _reader) = biased(&census, 5000);
            count_calls();
            let began = Instant::now();
            write_biased_containers(&census, all, 4);
            // A burst, and then 1,600 a second.
            let allowed = 120 + began.elapsed().as_millis() as u64 * 8 / 5;
            assert!(CALLS.load(Relaxed) <= allowed, "{CALLS:?} calls");
            assert_eq!(CALLS.load(Relaxed) != 0, uses_membarrier());
        });
    }

    #[test]
    fn a_slow_barrier_leads_to_fences() {
        in_child("", || {
            let census = Census::default();
            let (all, _reader) = biased(&census, 100);
            count_calls();
            MICROSECONDS_EACH.store(10_000, Relaxed);
            let began = Instant::now();
            write_biased_containers(&census, all, 4);
            assert!(CALLS.load(Relaxed) <= 3 + 2 * began.elapsed().as_secs());
        });
    }

    #[test]
    fn garbage_that_waits_for_a_guard_makes_no_more_calls() {
        in_child("", || {
            count_calls();
            let (rcu, _guard) = (Rcu::new(String::new()), park_after(pin));
            let read = || (0..10_000).for_each(|_| assert_eq!(*rcu.load(), *rcu.get(&pin())));
            read();
            rcu.store(String::new());
            let calls = CALLS.load(Relaxed);
            for _ in 0..3 {
                read();
                nearside_rcu::reclaim();
            }
            assert_eq!((CALLS.load(Relaxed), pending()), (calls, 1));
        });
    }

    #[test]
    fn reading_makes_no_call() {
        in_child("", || {
            count_calls();
            let rcu = Rcu::new(String::new());
            for _ in 0..10_000 {
                assert_eq!(*rcu.load(), *rcu.get(&pin()));
            }
            nearside_rcu::reclaim();
            drop(rcu);
            assert_eq!(CALLS.load(Relaxed), 0);
        });
    }
}
