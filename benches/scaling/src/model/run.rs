//! Measuring one workload on one machine.
//!
//! Each measurement has a process to itself, because the libraries keep the number of CPUs, the
//! threads' records and the heap in statics.

use std::cell::{Cell, OnceCell};
use std::path::Path;
use std::process::{Command, Stdio};
use std::rc::Rc;

use nearside::numa::Topology;

use crate::ledger::MOVE_NANOS;
use crate::machine::Machine;
use crate::tally::Measurement;
use crate::workloads::{Caller, Workload};

/// The machines that are reported and tested.
pub const THREADS: [usize; 2] = [64, 256];

/// Why a measurement or a report is missing.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// Measures `workload` in a new process of `program`, which is this package's binary.
pub fn measure(program: &Path, workload: &Workload, threads: usize) -> Result<Measurement, Error> {
    let name = workload.name();
    let output = Command::new(program)
        .args(["--measure", &name, "--threads", &threads.to_string()])
        .stderr(Stdio::inherit())
        .output()
        .map_err(|cause| format!("cannot run {}: {cause}", program.display()))?;
    if !output.status.success() {
        return Err(format!("`{name}` at {threads} threads ended with {}", output.status).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// A node for each 16 CPUs, up to eight.
pub(crate) fn nodes(cpus: usize) -> usize {
    (cpus / 16).clamp(1, 8)
}

/// Puts the calling thread on the node of `cpu`, for good.
fn enter(cpu: usize, cpus: usize) {
    let node_of = |cpu: usize| (cpu * nodes(cpus) / cpus) as u32;
    let topology = (0..nodes(cpus) as u32).fold(Topology::builder(), |topology, node| {
        let own = (0..cpus).filter(|&cpu| node_of(cpu) == node);
        topology.node(node, own.map(|cpu| cpu as u32))
    });
    let topology = topology.build().expect("every node has CPUs and memory");
    std::mem::forget(topology.enter(node_of(cpu)).expect("the node exists"));
}

/// Measures `workload` in this process, which must not have used the libraries yet.
pub(crate) fn measure_here(workload: Workload, threads: usize) -> Measurement {
    let machine = Machine::new(threads);
    // The operation is never dropped: its structure belongs to the modelled threads.
    let operation = &*Box::leak(Box::new(OnceCell::new()));
    machine.run(1, move |cpu| {
        enter(cpu, threads);
        operation.get_or_init(workload.set_up);
    });

    // All threads share one count, so that all of them are running while any is measured.
    let warm = workload.length.warm_up * threads;
    let end = warm + workload.length.measured * threads;
    let begun = Rc::new(Cell::new(0));
    machine.run(threads, move |cpu| {
        enter(cpu, threads);
        let operation = operation.get().expect("it was set up above");
        let mut caller = Caller::new(cpu, threads);
        loop {
            // The caller's own work. It outlasts a move, so that no thread keeps a line that others
            // want from one operation to the next, and it varies, so that threads fall out of step.
            machine.spend(MOVE_NANOS + caller.below(MOVE_NANOS));
            match begun.replace(begun.get() + 1) {
                nth if nth >= end => break,
                nth if nth >= warm => machine.tally.borrow_mut().begin_operation(cpu),
                _ => {}
            }
            operation(&mut caller);
            machine.tally.borrow_mut().end_operation(cpu);
        }
    });
    machine.tally.borrow().measurement()
}
