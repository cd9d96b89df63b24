//! `Rcu` and `ReplicatedRcu` with guards, `Ref`s and flushes, against a record of who holds what.
//!
//! Nothing may be dropped while a guard or a `Ref` can reach it, and after a flush nothing else
//! may be left. Nor may it be without a flush, unless a guard or a `Reclaimer` has delayed it. Some steps run on a short-lived thread, which leaves its garbage and `Ref`s behind.

#![no_main]

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use std::{iter, thread};

use arbitrary::Arbitrary;
use nearside::rcu::{self, FlushError, Guard, Rcu, Reclaimer, Ref, ReplicatedRcu};
use nearside_fuzz::{Machine, Script, Tracked, assert_all_dropped, pick, take};

/// Which of the two cells a step is for.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Cell {
    Plain,
    Replicated,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Store(Cell, u8),
    Swap(Cell),
    /// The closure stores another value that many times, so it has to run again.
    Update {
        cell: Cell,
        overtaken: u8,
        refuse: bool,
    },
    /// Offers the value of a held `Ref` as the current one.
    CompareAndSwap(u8),
    /// Stores a held `Arc`, which may be current already or retired.
    StoreAgain(u8),
    Load(Cell, u8),
    LoadOwned,
    CloneRef(u8),
    DropRefs {
        from: u8,
        count: u8,
    },
    DropOwned,
    Pin,
    Unpin(u8),
    /// Retires a value of that many KiB.
    Defer(u16),
    /// Retires a value whose destructor uses the engine.
    DeferReentrant,
    Reclaim,
    ToggleReclaimer,
    Flush,
    /// On another thread: drops a `Ref`, loads, stores, and perhaps tries to flush.
    Elsewhere {
        flush: bool,
    },
    MoveTo(u8),
}

struct Reentrant;

impl Drop for Reentrant {
    fn drop(&mut self) {
        assert_eq!(rcu::flush(), Err(FlushError::InDestructor));
        rcu::reclaim();
        let _guard = rcu::pin();
        rcu::defer_drop(Box::new(0));
    }
}

struct World<'a> {
    plain: &'a Rcu<Tracked>,
    replicated: &'a ReplicatedRcu<Tracked>,
    /// The number in each cell.
    current: [u64; 2],
    numbers: u64,
    refs: Vec<(Ref<'a, Tracked>, u64)>,
    owned: Vec<Arc<Tracked>>,
    /// Each guard, and the numbers that it could read when it was opened.
    guards: Vec<(Guard, [u64; 2])>,
    reclaimer: Option<Reclaimer>,
    /// Since the last flush, a step has been taken that may delay a drop.
    may_lag: bool,
}

impl<'a> World<'a> {
    fn fresh(&mut self) -> Tracked {
        self.numbers += 1;
        Tracked::new(self.numbers)
    }

    /// A value that is about to be stored in `cell`.
    fn next(&mut self, cell: Cell) -> Tracked {
        let value = self.fresh();
        self.current[cell as usize] = value.get();
        value
    }

    fn store(&mut self, cell: Cell) {
        match cell {
            Cell::Plain => self.plain.store(self.next(cell)),
            Cell::Replicated => self.replicated.store(self.next(cell)),
        }
    }

    fn load(&self, cell: Cell) -> (Ref<'a, Tracked>, u64) {
        let value = match cell {
            Cell::Plain => self.plain.load(),
            Cell::Replicated => self.replicated.load(),
        };
        (value, self.current[cell as usize])
    }

    fn update(&mut self, cell: Cell, overtaken: u8, refuse: bool) {
        let (plain, replicated, mut calls) = (self.plain, self.replicated, 0);
        let change = |old: &Tracked| {
            assert_eq!(old.get(), self.current[cell as usize]);
            calls += 1;
            if calls <= overtaken {
                self.store(cell);
                Ok(old.clone())
            } else if refuse {
                Err(())
            } else {
                Ok(self.next(cell))
            }
        };
        let result = match cell {
            Cell::Plain => plain.try_update(change),
            Cell::Replicated => replicated.try_update(change),
        };
        assert_eq!((result.is_err(), calls), (refuse, overtaken + 1));
    }

    fn flush(&mut self) {
        if !self.guards.is_empty() {
            return assert!(matches!(rcu::flush(), Err(FlushError::GuardHeld)));
        }
        rcu::flush().unwrap();
        self.may_lag = self.reclaimer.is_some();
        self.assert_only_held_values_live();
    }

    fn assert_only_held_values_live(&self) {
        let held = (self.refs.iter().map(|it| it.1)).chain(self.owned.iter().map(|it| it.get()));
        let expected = BTreeSet::from_iter(held.chain(self.current));
        assert_eq!(BTreeSet::from_iter(Tracked::alive()), expected);
    }

    fn elsewhere(&mut self, flush: bool) {
        let (plain, old) = (self.plain, self.current[0]);
        let (given, new, pinned) = (
            self.refs.pop(),
            self.next(Cell::Plain),
            !self.guards.is_empty(),
        );
        let work = move || {
            drop(given);
            let loaded = plain.load();
            plain.store(new);
            match (flush, pinned) {
                (true, true) => {
                    let result = rcu::flush_timeout(Duration::ZERO);
                    assert!(matches!(result, Err(FlushError::TimedOut)));
                }
                (true, false) => rcu::flush().unwrap(),
                (false, _) => {}
            }
            loaded
        };
        let loaded = thread::scope(|scope| scope.spawn(work).join().unwrap());
        self.refs.push((loaded, old));
    }

    fn step(&mut self, step: Step, machine: &mut Machine) {
        self.may_lag |= matches!(step, Step::Pin | Step::Defer(_) | Step::ToggleReclaimer);
        // So many holders are not each worth a look at the others.
        self.may_lag |= self.refs.len() > 64;
        match step {
            Step::Store(cell, more) => (0..=more >> (more % 8)).for_each(|_| self.store(cell)),
            Step::Swap(cell) => {
                let (old, new) = (self.current[cell as usize], self.next(cell));
                match cell {
                    Cell::Plain => {
                        self.owned.push(self.plain.swap(new));
                        assert_eq!(self.owned.last().unwrap().get(), old);
                    }
                    Cell::Replicated => self.refs.push((self.replicated.swap(new), old)),
                }
            }
            Step::Update {
                cell,
                overtaken,
                refuse,
            } => self.update(cell, overtaken % 3, refuse),
            Step::CompareAndSwap(choice) => {
                let new = self.fresh();
                let Some((offered, number)) = pick(&self.refs, choice) else {
                    return;
                };
                let result = self.plain.compare_and_swap(offered, new);
                assert_eq!(result.is_ok(), *number == self.current[0]);
                if result.is_ok() {
                    self.current[0] = self.numbers;
                }
            }
            Step::StoreAgain(choice) => {
                if let Some(value) = pick(&self.owned, choice) {
                    self.current[0] = value.get();
                    self.plain.store_arc(value.clone());
                }
            }
            Step::Load(cell, more) => {
                let loads = Vec::from_iter(
                    iter::repeat_with(|| self.load(cell)).take(1 + usize::from(more >> (more % 8))),
                );
                self.refs.extend(loads);
            }
            Step::LoadOwned => {
                self.owned.push(self.plain.load_owned());
                assert_eq!(self.owned.last().unwrap().get(), self.current[0]);
            }
            Step::CloneRef(choice) => {
                let clone = pick(&self.refs, choice).cloned();
                self.refs
                    .extend(clone.map(|(it, number)| (Ref::map(it, |whole| whole), number)));
            }
            Step::DropRefs { from, count } => {
                let within = |at: usize| at.min(self.refs.len());
                let range = within(from.into())..within(usize::from(from) + usize::from(count));
                self.refs.drain(range);
            }
            Step::DropOwned => drop(self.owned.pop()),
            Step::Pin => {
                let guard = rcu::pin();
                let seen = [
                    self.plain.get(&guard).get(),
                    self.replicated.get(&guard).get(),
                ];
                assert_eq!(seen, self.current);
                self.guards.push((guard, seen));
            }
            Step::Unpin(choice) => drop(take(&mut self.guards, choice)),
            Step::Defer(size) => rcu::defer_drop_with_size(self.fresh(), usize::from(size) << 10),
            Step::DeferReentrant => rcu::defer_drop(Reentrant),
            Step::Reclaim => match &self.reclaimer {
                Some(reclaimer) => _ = reclaimer.reclaim(),
                None => rcu::reclaim(),
            },
            Step::ToggleReclaimer => self.reclaimer = self.reclaimer.is_none().then(Reclaimer::new),
            Step::Flush => self.flush(),
            Step::Elsewhere { flush } => self.elsewhere(flush),
            Step::MoveTo(node) => machine.move_to(node),
        }
    }

    fn check(&self) {
        for cell in [Cell::Plain, Cell::Replicated] {
            let (value, number) = self.load(cell);
            assert_eq!(value.get(), number);
        }
        for (value, number) in &self.refs {
            assert_eq!(value.get(), *number);
        }
        if !self.may_lag {
            self.assert_only_held_values_live();
        }
        if !self.guards.is_empty() {
            let alive = Tracked::alive();
            let mut guarded = self.guards.iter().flat_map(|guard| guard.1);
            assert!(
                guarded.all(|number| alive.contains(&number)),
                "dropped under a guard"
            );
        }
    }
}

libfuzzer_sys::fuzz_target!(|script: Script<u8, Step>| {
    let mut machine = Machine::enter(script.setup);
    let cells = (
        Rcu::new(Tracked::new(0)),
        ReplicatedRcu::new(Tracked::new(1)),
    );
    let mut world = World {
        plain: &cells.0,
        replicated: &cells.1,
        current: [0, 1],
        numbers: 1,
        refs: Vec::new(),
        owned: Vec::new(),
        guards: Vec::new(),
        reclaimer: None,
        may_lag: false,
    };
    for step in script.steps {
        world.step(step, &mut machine);
        world.check();
    }
    world.guards.clear();
    world.flush();
    drop(world);
    drop(cells);
    assert_all_dropped();
});
