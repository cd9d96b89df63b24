//! Calls that load. Async ones are polled by hand, so that many overlap on one thread.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use arbitrary::Arbitrary;
use nearside::cache::{LoadError, Ref, RemovalCause, Stats};
use nearside_fuzz::Tracked;

use crate::model::Wishes;
use crate::setup::Terms;
use crate::world::{Call, World};

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Answer {
    Value(Terms),
    Absent,
    Error,
}

/// A loader's error is the number that its value would have had.
type Outcome<'a> = Result<Option<Ref<'a, Tracked>>, LoadError<u64>>;

/// The key and the number of each loader that is running.
pub type Running = RefCell<Vec<(u64, u64)>>;

/// One call, and its loader if that gets to run.
pub struct Load<'a> {
    world: &'a World<'a>,
    running: &'a Running,
    key: u64,
    answer: Answer,
    /// No answer with a lower number may be given to this call.
    freshest: u64,
    /// It rejects values with a lower number.
    wanted: u64,
    number: Cell<Option<u64>>,
    /// The statistics from just before the loader returned.
    before: Cell<Option<Stats>>,
    released: Cell<bool>,
}

impl<'a> Load<'a> {
    pub fn new(
        world: &'a World<'a>,
        running: &'a Running,
        key: u64,
        answer: Answer,
        picky: bool,
    ) -> Self {
        let mut model = world.model();
        Self {
            world,
            running,
            key,
            answer,
            freshest: model.freshest(key),
            wanted: if picky { model.number(Terms::PLAIN) } else { 0 },
            number: Cell::new(None),
            before: Cell::new(None),
            released: Cell::new(false),
        }
    }

    fn rejects(&self, value: Option<&Tracked>) -> bool {
        value.is_some_and(|value| value.get() < self.wanted)
    }

    /// Whether the key has a loader that no write has overtaken.
    fn is_loading(&self) -> bool {
        let freshest = self.world.model().freshest(self.key);
        (self.running.borrow().iter()).any(|&(key, number)| key == self.key && number > freshest)
    }

    fn start_loader(&self) {
        assert!(!self.is_loading(), "{} is loaded twice at once", self.key);
        let terms = if let Answer::Value(terms) = self.answer {
            terms
        } else {
            Terms::PLAIN
        };
        let number = self.world.model().number(terms);
        self.number.set(Some(number));
        self.running.borrow_mut().push((self.key, number));
    }

    fn end_loader(&self) -> Result<Option<Tracked>, u64> {
        self.before.set(Some(self.world.cache.stats()));
        let number = self.number.get().unwrap();
        match self.answer {
            Answer::Value(_) => Ok(Some(Tracked::new(number))),
            Answer::Absent => Ok(None),
            Answer::Error => Err(number),
        }
    }

    /// Tells the model what became of the answer of this call's own loader.
    fn land(&self, before: Stats, answer: Option<u64>) {
        let (mut model, after) = (self.world.model(), self.world.cache.stats());
        let overtaken = self.number.get() < Some(model.freshest(self.key));
        let refusals = |stats: Stats| stats.refused_too_large;
        assert_eq!(
            after.superseded_loads - before.superseded_loads,
            u64::from(overtaken)
        );
        if !overtaken {
            model.displace(self.key, RemovalCause::Replaced);
            if refusals(after) == refusals(before) {
                model.keep(self.key, answer, Wishes::default());
            }
        }
    }

    fn check(&self, outcome: Outcome) {
        let number = match &outcome {
            Ok(value) => value.as_ref().map(|it| it.get()),
            Err(LoadError::Failed(number)) => Some(**number),
            Err(error) => panic!("{error}"),
        };
        assert!(number.is_none_or(|it| it > self.freshest), "a stale answer");
        match self.before.get() {
            Some(before) => {
                assert_eq!(outcome.is_err(), matches!(self.answer, Answer::Error));
                assert_eq!(
                    number,
                    self.number
                        .get()
                        .filter(|_| !matches!(self.answer, Answer::Absent))
                );
                if outcome.is_ok() {
                    self.land(before, number);
                }
            }
            None => assert!(!self.rejects(outcome.unwrap_or(None).as_deref())),
        }
        self.world.settle();
        self.world.peek(self.key);
    }

    /// Makes the call on this thread, with a loader that first makes another.
    pub fn block(self, meanwhile: Option<Call>) {
        let (cache, loading) = (&self.world.cache, self.is_loading());
        self.world.model().touch(self.key, false);
        let loader = || {
            self.start_loader();
            if let Some(call) = meanwhile {
                let again = cache
                    .request(&self.key)
                    .reject_if(|_| true)
                    .load(|| Err(0_u64));
                assert!(matches!(again, Err(LoadError::Recursive)));
                self.world.call(call);
            }
            self.end_loader()
        };
        let request = cache.request(&self.key).reject_if(|it| self.rejects(it));
        match request.load_timeout(Duration::ZERO, loader) {
            Err(LoadError::TimedOut) => assert!(loading),
            outcome => self.check(outcome),
        }
    }

    /// Makes the call as a task, whose loader waits to be released.
    pub fn spawn(self) -> Task<'a> {
        let load = Rc::new(self);
        let this = load.clone();
        let future = Box::pin(async move {
            let loader = || async {
                this.start_loader();
                poll_fn(|_| {
                    if this.released.get() {
                        Poll::Ready(())
                    } else {
                        Poll::Pending
                    }
                })
                .await;
                this.end_loader()
            };
            let request = this
                .world
                .cache
                .request(&this.key)
                .reject_if(|it| this.rejects(it));
            this.check(request.load_async(loader).await);
        });
        let mut task = Task {
            future: Some(future),
            load,
            woken: Arc::new(Woken(AtomicBool::new(true))),
        };
        task.poll_if_woken();
        task
    }
}

impl Drop for Load<'_> {
    fn drop(&mut self) {
        self.running
            .borrow_mut()
            .retain(|it| Some(it.1) != self.number.get());
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct Task<'a> {
    future: Option<Pin<Box<dyn Future<Output = ()> + 'a>>>,
    load: Rc<Load<'a>>,
    woken: Arc<Woken>,
}

impl Task<'_> {
    /// Lets its loader return, now or whenever it runs.
    pub fn release(&self) {
        self.load.released.set(true);
        // A waiter is left for the cache to wake.
        if self.load.number.get().is_some() {
            self.woken.wake_by_ref();
        }
    }

    /// Says whether it was polled.
    pub fn poll_if_woken(&mut self) -> bool {
        let woken = self.woken.0.swap(false, Relaxed);
        if woken {
            self.load.world.model().touch(self.load.key, false);
            let waker = Waker::from(self.woken.clone());
            self.future.take_if(|it| {
                it.as_mut()
                    .poll(&mut Context::from_waker(&waker))
                    .is_ready()
            });
        }
        woken
    }

    pub fn is_done(&self) -> bool {
        self.future.is_none()
    }
}
