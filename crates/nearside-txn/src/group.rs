//! Group commit: requests that arrive during one sync share the next.
//!
//! There is no thread of its own. A waiter that finds nobody at work becomes the *leader*: it
//! takes all that is queued as one batch, performs it to the end, and leaves each outcome for its
//! owner. So no request depends on its owner being scheduled, or its future polled.
//!
//! # Invariants
//! - One leader: batches do not overlap, and a request is performed once or withdrawn.
//! - Nobody stranded: a leader that steps down wakes one thread of the next batch, which is
//!   sure to lead, and all of its tasks, any of which can.
//!
//! Progress: a mutex, which is not held while a batch is performed. Models: `txn_durable`.

use std::collections::BTreeMap;
use std::mem;

use nearside_sync::{Condvar, Mutex, WaitQueue};

/// What a leader does with requests of type `T`, whose outcomes are `R`. It must not panic.
pub trait Work<T, R> {
    /// Returns an outcome for each request.
    fn perform(&self, requests: &[T]) -> Vec<R>;

    /// Runs when the leader has stepped down, so it may call code that submits a request.
    fn afterwards(&self, _requests: &[T]) {}
}

/// A queue of requests, which are performed in batches.
#[derive(Debug)]
pub struct Group<T, R> {
    state: Mutex<State<T, R>>,
    /// For even and odd batches. One system call wakes all the threads of a batch.
    threads: [Condvar; 2],
    /// By batch.
    tasks: WaitQueue,
}

#[derive(Debug)]
struct State<T, R> {
    /// The number of the batch that is queued.
    batch: u64,
    queued: BTreeMap<u64, T>,
    /// An entry for each ticket that has not been dropped.
    outcomes: BTreeMap<u64, Option<R>>,
    tickets: u64,
    has_leader: bool,
    /// Whether a call of `help` has been arranged, and has not begun.
    expects_help: bool,
}

/// A request's claim on its outcome.
#[derive(Debug)]
pub struct Ticket<'g, T, R> {
    group: &'g Group<T, R>,
    number: u64,
    batch: u64,
}

enum Step<T, R> {
    Done(R),
    Lead(Batch<T>),
    AskForHelp,
}

struct Batch<T> {
    number: u64,
    tickets: Vec<u64>,
    requests: Vec<T>,
}

impl<T, R> State<T, R> {
    fn take_lead(&mut self) -> Option<Batch<T>> {
        if self.has_leader || self.queued.is_empty() {
            return None;
        }
        self.has_leader = true;
        self.batch += 1;
        let (tickets, requests) = mem::take(&mut self.queued).into_iter().unzip();
        Some(Batch {
            number: self.batch - 1,
            tickets,
            requests,
        })
    }
}

impl<T, R> Default for Group<T, R> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, R> Group<T, R> {
    /// Nothing is queued.
    pub fn new() -> Self {
        Self {
            state: Mutex::new(State {
                batch: 0,
                queued: BTreeMap::new(),
                outcomes: BTreeMap::new(),
                tickets: 0,
                has_leader: false,
                expects_help: false,
            }),
            threads: [Condvar::new(), Condvar::new()],
            tasks: WaitQueue::new(),
        }
    }

    /// Queues `request`. The caller then waits for it, or withdraws it.
    pub fn submit(&self, request: T) -> Ticket<'_, T, R> {
        let mut state = self.state.lock();
        state.tickets += 1;
        let number = state.tickets;
        state.queued.insert(number, request);
        state.outcomes.insert(number, None);
        Ticket {
            group: self,
            number,
            batch: state.batch,
        }
    }

    /// Performs what is queued, unless there is a leader. `work` is dropped before anyone is
    /// answered, so that what it keeps open can be closed by those who have their answers.
    pub fn help(&self, work: impl Work<T, R>) {
        let mut state = self.state.lock();
        state.expects_help = false;
        let Some(batch) = state.take_lead() else {
            return;
        };
        drop(state);
        let outcomes = work.perform(&batch.requests);
        self.step_down(&batch);
        work.afterwards(&batch.requests);
        drop(work);
        self.answer(&batch, outcomes);
        self.tasks.wake(batch.number);
    }

    fn lead(&self, batch: Batch<T>, work: &impl Work<T, R>) {
        // Threads are woken first, so that their next requests join one large batch. A task's waker
        // could submit a request and wait for it, so it runs only after we have stepped down.
        self.answer(&batch, work.perform(&batch.requests));
        self.step_down(&batch);
        self.tasks.wake(batch.number);
        work.afterwards(&batch.requests);
    }

    /// Leaves the outcomes, and wakes the threads that wait for them.
    fn answer(&self, batch: &Batch<T>, outcomes: Vec<R>) {
        let mut state = self.state.lock();
        for (ticket, outcome) in batch.tickets.iter().zip(outcomes) {
            if let Some(entry) = state.outcomes.get_mut(ticket) {
                *entry = Some(outcome);
            }
        }
        drop(state);
        self.threads(batch.number).notify_all();
    }

    fn step_down(&self, batch: &Batch<T>) {
        self.state.lock().has_leader = false;
        self.threads(batch.number + 1).notify_one();
        self.tasks.wake(batch.number + 1);
    }

    fn threads(&self, batch: u64) -> &Condvar {
        &self.threads[batch as usize % 2]
    }
}

impl<T, R> Ticket<'_, T, R> {
    /// Blocks until the request has been performed, by this thread if need be.
    pub fn wait(&self, work: &impl Work<T, R>) -> R {
        let mut state = self.group.state.lock();
        loop {
            state = match self.step(&mut state, true) {
                Some(Step::Done(outcome)) => return outcome,
                Some(Step::Lead(batch)) => {
                    drop(state);
                    self.group.lead(batch, work);
                    self.group.state.lock()
                }
                _ => self.group.threads(self.batch).wait(state),
            };
        }
    }

    /// Like `wait`. Given `ask_for_help`, which arranges a call of [`Group::help`], it never leads.
    pub async fn wait_async(&self, work: &impl Work<T, R>, ask_for_help: Option<impl Fn()>) -> R {
        let may_lead = ask_for_help.is_none();
        loop {
            let step = || self.step(&mut self.group.state.lock(), may_lead);
            match self.group.tasks.wait_async(self.batch, step).await {
                Step::Done(outcome) => return outcome,
                Step::Lead(batch) => self.group.lead(batch, work),
                Step::AskForHelp => ask_for_help.iter().for_each(|ask| ask()),
            }
        }
    }

    /// Takes the request back, unless a leader has it.
    pub fn withdraw(&self) -> Option<T> {
        self.group.state.lock().queued.remove(&self.number)
    }

    fn step(&self, state: &mut State<T, R>, may_lead: bool) -> Option<Step<T, R>> {
        if let Some(outcome) = state.outcomes.get_mut(&self.number).and_then(Option::take) {
            Some(Step::Done(outcome))
        } else if state.batch != self.batch {
            // A leader has it.
            None
        } else if may_lead {
            state.take_lead().map(Step::Lead)
        } else if state.has_leader || mem::replace(&mut state.expects_help, true) {
            None
        } else {
            Some(Step::AskForHelp)
        }
    }
}

impl<T, R> Drop for Ticket<'_, T, R> {
    fn drop(&mut self) {
        if !(cfg!(loom) && std::thread::panicking()) {
            self.group.state.lock().outcomes.remove(&self.number);
        }
    }
}
