//! Committing, preparing and aborting through the journal, with syncs that are shared.
//!
//! Once a request to commit or abort is queued, it owns its transaction: the leader of its batch
//! ends it, or whoever withdraws it does. A request to prepare owns nothing.
//!
//! Models: `txn_durable`.

use std::future;
use std::task::Poll;

use crate::disk::Fact;
use crate::engine::{Engine, Request};
use crate::error::Error;
use crate::group::{Ticket, Work};
use crate::holds::{Handle, Hold};

type Answer = Result<(), Error>;

impl Work<Request, Answer> for Handle<'_, Engine> {
    fn perform(&self, requests: &[Request]) -> Vec<Answer> {
        let records = requests.iter().map(|request| &request.record);
        let answers = (self.get().log).write_and_apply(records, || self.get().checkpoint());
        for (request, answer) in requests.iter().zip(&answers) {
            match answer {
                Ok(()) => self.succeed(request),
                Err(Error::Undecided { cause, .. }) => {
                    self.get().leave_undecided(&request.record.numbers, cause);
                    self.synchronise();
                }
                Err(_) => self.give_up(request),
            }
        }
        answers
    }

    fn afterwards(&self, requests: &[Request]) {
        requests.iter().for_each(|request| self.wake_all(request));
        if self.get().log.claim_checkpoint() {
            // The journal keeps the commits meanwhile, and a later leader tries again.
            _ = self.get().checkpoint();
        }
    }
}

impl Handle<'_, Engine> {
    /// Blocks until `request` has been performed.
    pub(crate) fn request(&self, request: Request) -> Answer {
        self.submit(request)?.wait(self)
    }

    /// Like `request`. Dropping the future withdraws the request, unless a leader has it.
    pub(crate) async fn request_async(&self, request: Request) -> Answer {
        let pending = Pending(self, self.submit(request)?);
        let ask_for_help = self.get().spawner.as_ref().map(|spawn| {
            || {
                let helper = Helper(Some(self.hold()));
                // The job is the drop, so a runtime that discards it strands nobody.
                nearside_sync::contain(|| spawn(Box::new(|| drop(helper))));
            }
        });
        if ask_for_help.is_none() {
            let_others_run().await;
        }
        pending.1.wait_async(self, ask_for_help).await
    }

    fn submit(&self, request: Request) -> Result<Ticket<'_, Request, Answer>, Error> {
        match self.get().log.check_undecided(&request.record.numbers) {
            Ok(()) => Ok(self.get().group.submit(request)),
            Err(error) => {
                self.give_up(&request);
                self.wake_all(&request);
                Err(error)
            }
        }
    }

    fn succeed(&self, request: &Request) {
        let (fact, id) = (request.record.fact, request.record.numbers[0]);
        if request.is_prepared {
            self.get().registry.remove(id, 0);
        }
        if fact != Fact::Prepare {
            self.hold().end(id, fact == Fact::Commit);
        }
    }

    /// Does what dropping the transaction would have done. Its record is not in the journal.
    fn give_up(&self, request: &Request) {
        let (fact, ids) = (request.record.fact, &request.record.numbers);
        if request.is_prepared {
            self.get().registry.release(ids[0]);
        } else if fact == Fact::Commit {
            _ = self.get().log.abort(ids[0], &ids[1..]);
            self.hold().end(ids[0], false);
        }
    }

    fn wake_all(&self, request: &Request) {
        (request.record.numbers.iter()).for_each(|&id| self.get().wake(id));
    }
}

/// A request that is withdrawn if this is dropped in time.
struct Pending<'a>(&'a Handle<'a, Engine>, Ticket<'a, Request, Answer>);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if cfg!(loom) && std::thread::panicking() {
            return;
        }
        if let Some(request) = self.1.withdraw() {
            self.0.give_up(&request);
            self.0.wake_all(&request);
        }
    }
}

/// Performs what is queued when it is dropped.
struct Helper(Option<Hold<Engine>>);

impl Drop for Helper {
    fn drop(&mut self) {
        if let Some(hold) = self.0.take() {
            let group = hold.handle().get().group.clone();
            group.help(hold);
        }
    }
}

impl Work<Request, Answer> for Hold<Engine> {
    fn perform(&self, requests: &[Request]) -> Vec<Answer> {
        self.handle().perform(requests)
    }

    fn afterwards(&self, requests: &[Request]) {
        self.handle().afterwards(requests);
    }
}

/// Yields once, so that the executor's other tasks can join the batch before it blocks the thread.
async fn let_others_run() {
    let mut has_yielded = false;
    future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
