//! One race: the contenders of one case at one point.

use std::hint::black_box;

use nearside_numa::Topology;

use super::case::{Case, Looping, Roles, Subject, Thread};
use super::traffic::repeat;
use crate::rounds::{Batch, Latencies, Race};

#[derive(Clone, Copy)]
pub struct Heat<'a> {
    pub case: &'a Case,
    pub topology: Option<&'a Topology>,
    pub threads: usize,
    /// Each heat has keys of its own, or a cache would have seen them all before.
    pub seed: u64,
}

impl<'a> Heat<'a> {
    pub fn enter(
        self,
        race: &mut Race<'a>,
        name: &str,
        subject: &'a Subject,
        latencies: &'a Latencies,
    ) {
        race.timing(match self.case.roles {
            Roles::Alike => |_| true,
            Roles::BesideBusyThreads => |index| index == 0,
            Roles::Bystanders => |index| index != 1,
        });
        match subject {
            Subject::Looping(subject) => {
                race.add_sampled(name, latencies, move |index| self.batch(&**subject, index))
            }
            Subject::Once(prepare) => race.add_fresh(name, prepare, move |job, index| {
                job(self.thread(index, self.threads))
            }),
        };
    }

    fn thread(self, index: usize, count: usize) -> Thread {
        Thread {
            index,
            count,
            seed: fastrand::Rng::with_seed(self.seed << 32 | index as u64).u64(..),
            traffic: self.case.traffic,
        }
    }

    fn batch(self, subject: &'a dyn Looping, index: usize) -> Batch<'a> {
        if let Some(topology) = self.topology {
            let node = topology.nodes()[index % topology.nodes().len()].id();
            // The worker ends with the race.
            std::mem::forget(topology.enter(node).expect("the node is its own"));
        }
        match (self.case.roles, index) {
            (Roles::Alike, _) => subject.batch(self.thread(index, self.threads)),
            (Roles::BesideBusyThreads, 0) | (Roles::Bystanders, 1) => {
                subject.batch(self.thread(0, 1))
            }
            _ => compute(),
        }
    }
}

/// A chain of multiplications, which shares nothing with any other thread.
fn compute() -> Batch<'static> {
    let mut state = black_box(1u64);
    repeat(move || {
        state = (0..16).fold(state, |it, _| it.wrapping_mul(it | 1).rotate_left(7) ^ 5);
        state
    })
}
