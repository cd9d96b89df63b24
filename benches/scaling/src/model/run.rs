//! Measuring one workload on one machine.
//!
//! Each measurement has a process to itself, because the libraries keep the number of CPUs, the
//! threads' records and the heap in statics.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::Path;
use std::process::{Command, Stdio};

use nearside::numa::Topology;
use nearside_sync::time::sleep;

use super::conditions::{Conditions, MOVE_NANOS, PREEMPTED_EVERY_NANOS, REMOTE_NANOS};
use super::machine::Machine;
use super::tally::Measurement;
use crate::Error;
use crate::workloads::{Caller, Promise, SETTLING, Workload};

/// The machines that are reported and tested.
pub const THREADS: [usize; 2] = [64, 256];

/// Measures `workload` in a new process of `program`, which is this package's binary.
pub fn measure(
    program: &Path,
    workload: &Workload,
    conditions: Conditions,
) -> Result<Measurement, Error> {
    let (name, threads) = (workload.name(), conditions.threads);
    let output = Command::new(program)
        .args([
            "--measure",
            &name,
            "--conditions",
            &serde_json::to_string(&conditions)?,
        ])
        .stderr(Stdio::inherit())
        .output()
        .map_err(|cause| format!("cannot run {}: {cause}", program.display()))?;
    if !output.status.success() {
        return Err(format!("`{name}` at {threads} threads ended with {}", output.status).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Puts the calling thread on the node of `cpu`, for good.
fn enter(cpu: usize, machine: Conditions) {
    let topology = (0..machine.nodes()).fold(Topology::builder(), |topology, node| {
        let own = (0..machine.threads).filter(|&cpu| machine.node_of(cpu) == node);
        topology.node(node as u32, own.map(|cpu| cpu as u32))
    });
    let topology = topology.build().expect("every node has CPUs and memory");
    let entered = topology.enter(machine.node_of(cpu) as u32);
    std::mem::forget(entered.expect("the node exists"));
}

/// The operations of all threads, in one count, so that all are running while any is measured.
struct Progress {
    measured: usize,
    /// For how long the clock must have run, though operations beyond `measured` are not tallied.
    least_nanos: u64,
    begun: Cell<usize>,
    start: u64,
    rate: Cell<Option<f64>>,
}

impl Progress {
    /// Begins an operation and tells whether to tally it, or returns `None` when the run is over.
    fn begin(&self, now: u64) -> Option<bool> {
        let (nth, nanos) = (self.begun.replace(self.begun.get() + 1), now - self.start);
        // Very quick operations would take too long to fill the time.
        let is_long = nanos >= self.least_nanos || nth >= 16 * self.measured;
        if nth >= self.measured && is_long && self.rate.get().is_none() {
            self.rate.set(Some(nth as f64 * 1e9 / nanos.max(1) as f64));
        }
        self.rate.get().is_none().then_some(nth < self.measured)
    }
}

/// Measures `workload` in this process, which must not have used the libraries yet.
pub(crate) fn measure_here(workload: Workload, conditions: Conditions) -> Measurement {
    let (machine, threads) = (Machine::new(conditions), conditions.threads);
    // The operation is never dropped: its structure belongs to the modelled threads.
    let operation = &*Box::leak(Box::new(OnceCell::new()));
    machine.run(1, move |cpu| {
        enter(cpu, conditions);
        operation.get_or_init(workload.set_up);
        sleep(SETTLING);
    });
    if workload.promise == Promise::WritesNothing {
        machine.ledger.borrow_mut().spread_all();
    }

    let callers = Vec::from_iter((0..threads).map(|cpu| RefCell::new(Caller::new(cpu, threads))));
    let callers = &*callers.leak();
    let operate = move |cpu: usize| {
        let operation = operation.get().expect("it was set up above");
        operation(&mut callers[cpu].borrow_mut());
    };
    let between_operations = move |cpu: usize| {
        sleep(workload.length.pause);
        if !conditions.is_back_to_back {
            // It outlasts a move, so that no thread keeps a line that others want from one
            // operation to the next, and it varies, so that threads fall out of step.
            let varied = callers[cpu].borrow_mut().below(MOVE_NANOS);
            machine.spend(MOVE_NANOS + REMOTE_NANOS + varied);
        }
    };

    let (warm_up, measured) = workload.length.in_all(threads);
    machine.run(threads, move |cpu| enter(cpu, conditions));
    // The slowest thread's warm-up may read the lines of those that have finished theirs. So each takes
    // one more step after all have.
    for operations in [warm_up / threads, warm_up.min(1)] {
        machine.run(threads, move |cpu| {
            for _ in 0..operations {
                between_operations(cpu);
                operate(cpu);
            }
        });
    }

    // Each thread must have been preempted. A workload without a warm-up fills its structure, and
    // so cannot go on for longer.
    let is_extended = conditions.is_preempted && warm_up > 0;
    let progress = &*Box::leak(Box::new(Progress {
        measured,
        least_nanos: if is_extended {
            PREEMPTED_EVERY_NANOS
        } else {
            0
        },
        begun: Cell::new(0),
        start: machine.schedule.now(),
        rate: Cell::new(None),
    }));
    machine.run(threads, move |cpu| {
        loop {
            between_operations(cpu);
            match progress.begin(machine.schedule.now()) {
                None => break,
                Some(true) => machine.tally.borrow_mut().begin_operation(cpu),
                Some(false) => {}
            }
            operate(cpu);
            machine.tally.borrow_mut().end_operation(cpu);
        }
    });
    let rate = progress.rate.get().expect("the run is over");
    machine.tally.borrow().measurement(rate)
}
