//! PostgreSQL's way around a busy exclusive lock: one waiter takes it, and does the work of all.
//!
//! Waiters push themselves onto a list. The first is the leader, and the others sleep until it has
//! served them.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::thread::{self, Thread};

use crossbeam_utils::CachePadded;

const END: usize = usize::MAX;
/// PostgreSQL's followers sleep at once. These first spin about as long as std's locks do.
const SPINS: usize = 100;

#[derive(Default)]
struct Member {
    next: AtomicUsize,
    id: AtomicU32,
    is_waiting: AtomicBool,
    sleeper: Mutex<Option<Thread>>,
}

pub(super) struct Group {
    /// The member that joined last, or [`END`].
    newest: CachePadded<AtomicUsize>,
    members: Box<[CachePadded<Member>]>,
}

/// Each waiting member and its id. The group closes when the leader asks for the first, so it keeps
/// growing while the leader waits for the lock.
pub(super) struct Waiting<'a> {
    group: &'a Group,
    /// The first member and the next one, once the group has closed.
    closed: Option<(usize, usize)>,
}

impl Iterator for Waiting<'_> {
    type Item = (usize, u32);

    fn next(&mut self) -> Option<Self::Item> {
        let (_, next) = self.closed.get_or_insert_with(|| {
            // ORDERING: Acquire pairs with each push in `join`, which publishes its member's fields.
            let first = self.group.newest.swap(END, Acquire);
            (first, first)
        });
        let member = self.group.members.get(*next)?;
        let index = std::mem::replace(next, member.next.load(Relaxed));
        Some((index, member.id.load(Relaxed)))
    }
}

impl Group {
    pub(super) fn new(members: usize) -> Self {
        Self {
            newest: AtomicUsize::new(END).into(),
            members: (0..members).map(|_| CachePadded::default()).collect(),
        }
    }

    /// Has member `index` served, by this call's `lead` or by another thread's. That must take the
    /// lock and then serve all who are waiting.
    ///
    /// Returns false, having done nothing, if `may_follow` rejects the id of the newest member.
    pub(super) fn join(
        &self,
        index: usize,
        id: u32,
        may_follow: impl Fn(u32) -> bool,
        lead: impl FnOnce(&mut Waiting),
    ) -> bool {
        let member = &self.members[index];
        member.id.store(id, Relaxed);
        member.is_waiting.store(true, Relaxed);
        // ORDERING: Release pairs with the leader's swap, and Acquire with an earlier push.
        let pushed = self.newest.fetch_update(AcqRel, Acquire, |newest| {
            member.next.store(newest, Relaxed);
            let ahead = self.members.get(newest).map(|it| it.id.load(Relaxed));
            ahead.is_none_or(&may_follow).then_some(index)
        });
        match pushed {
            Ok(END) => self.serve(index, lead),
            Ok(_) => member.wait(),
            Err(_) => {}
        }
        pushed.is_ok()
    }

    fn serve(&self, leader: usize, lead: impl FnOnce(&mut Waiting)) {
        let (group, closed) = (self, None);
        let mut waiting = Waiting { group, closed };
        lead(&mut waiting);
        // The leader joined first, so the list ends with it.
        let (mut next, _) = waiting.closed.expect("the leader serves the group");
        while next != leader {
            let follower = &self.members[next];
            next = follower.next.load(Relaxed);
            follower.wake();
        }
    }
}

impl Member {
    fn wait(&self) {
        // ORDERING: Acquire pairs with the Release in `wake`, so the leader's work is seen.
        let is_waiting = || self.is_waiting.load(Acquire);
        (0..SPINS)
            .take_while(|_| is_waiting())
            .for_each(|_| std::hint::spin_loop());
        while is_waiting() {
            // Either `wake` finds the thread here, or it had the lock first and the wait is over.
            *self.sleeper.lock().unwrap() = Some(thread::current());
            if is_waiting() {
                thread::park();
            }
        }
    }

    fn wake(&self) {
        // ORDERING: Release pairs with the Acquire in `wait`.
        self.is_waiting.store(false, Release);
        if let Some(sleeper) = self.sleeper.lock().unwrap().take() {
            sleeper.unpark();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_leader_serves_all_who_came_while_the_lock_was_busy() {
        let (group, served) = (&Group::new(4), &Mutex::new(Vec::new()));
        thread::scope(|scope| {
            let _busy = served.lock().unwrap();
            for index in 0..3 {
                let lead = |waiting: &mut Waiting| {
                    served.lock().unwrap().push(Vec::from_iter(waiting));
                };
                scope.spawn(move || {
                    assert!(group.join(index, 10 + index as u32, |_| true, lead));
                    assert_eq!(served.lock().unwrap().len(), 1);
                });
                while group.newest.load(Acquire) != index {
                    thread::yield_now();
                }
            }
            assert!(!group.join(3, 99, |newest| newest != 12, |_| unreachable!()));
        });
        assert_eq!(*served.lock().unwrap(), [[(2, 12), (1, 11), (0, 10)]]);
    }
}
