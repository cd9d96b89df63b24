//! `Cache` against a model of what it holds, with overlapping loads, expiry, changing budgets,
//! tags, replicas and a stalled guard.

#![no_main]

mod loads;
mod model;
mod setup;
mod world;

use arbitrary::Arbitrary;
use nearside_fuzz::{Machine, Script, assert_all_dropped, pick, take};

use loads::{Answer, Load, Running, Task};
use setup::Setup;
use world::{Call, Key, World};

#[derive(Arbitrary, Debug)]
enum Step {
    Call(Call),
    Calls(Call, Call),
    Load {
        key: Key,
        answer: Answer,
        picky: bool,
        meanwhile: Option<Call>,
    },
    /// Loads a run of keys, which drives the eviction policy.
    Scan {
        from: u8,
        count: u8,
        answer: Answer,
    },
    Spawn {
        key: Key,
        answer: Answer,
        picky: bool,
    },
    Release(u8),
    Poll(u8),
    Cancel(u8),
    Hold(Key),
    LetGo(u8),
    /// Opens a guard until the next flush.
    Stall,
    Flush,
    MoveTo(u8),
    InvalidateTag(Key),
}

fn run<'a>(world: &'a World<'a>, running: &'a Running, machine: &mut Machine, steps: Vec<Step>) {
    let load = |key, answer, picky| Load::new(world, running, key, answer, picky);
    let (mut tasks, mut held) = (Vec::<Task>::new(), Vec::new());
    let (mut guard, mut scans_left) = (None, 1_000_usize);
    for step in steps {
        match step {
            Step::Call(call) => world.call(call),
            Step::Calls(first, second) => [first, second].into_iter().for_each(|it| world.call(it)),
            Step::Load {
                key,
                answer,
                picky,
                meanwhile,
            } => load(key.word(), answer, picky).block(meanwhile),
            Step::Scan {
                from,
                count,
                answer,
            } => {
                let count = scans_left.min(count.into());
                scans_left -= count;
                for key in (2 * u64::from(from)..).take(count) {
                    load(key, answer, false).block(None);
                }
            }
            Step::Spawn { key, answer, picky } => {
                tasks.push(load(key.word(), answer, picky).spawn())
            }
            Step::Release(choice) => pick(&tasks, choice).into_iter().for_each(Task::release),
            Step::Poll(choice) => {
                if let Some(mut task) = take(&mut tasks, choice) {
                    task.poll_if_woken();
                    tasks.push(task);
                }
            }
            Step::Cancel(choice) => drop(take(&mut tasks, choice)),
            Step::Hold(key) => held.extend(
                world
                    .cache
                    .peek(&key.word())
                    .found()
                    .map(|it| (it.get(), it)),
            ),
            Step::LetGo(choice) => drop(take(&mut held, choice)),
            Step::Stall => guard = Some(nearside::rcu::pin()),
            Step::InvalidateTag(key) if tasks.is_empty() => world.invalidate_tag(key.word()),
            Step::InvalidateTag(_) => {}
            Step::Flush => {
                guard = None;
                world.flush();
            }
            Step::MoveTo(node) => machine.move_to(node),
        }
        tasks.retain(|task| !task.is_done());
        assert!(held.iter().all(|(number, value)| value.get() == *number));
    }
    drop(guard);

    tasks.iter().for_each(Task::release);
    while !tasks.is_empty() {
        let at = tasks
            .iter_mut()
            .position(Task::poll_if_woken)
            .expect("a waiter was never woken");
        if tasks[at].is_done() {
            tasks.remove(at);
        }
    }
    world.flush();
    for node in 0..machine.nodes() {
        machine.move_to(node);
        world.call(Call::Audit);
    }
}

libfuzzer_sys::fuzz_target!(|script: Script<Setup, Step>| {
    let mut machine = Machine::enter(script.setup.machine);
    run(
        &World::new(&script.setup),
        &Running::default(),
        &mut machine,
        script.steps,
    );
    assert_all_dropped();
});
