//! Most of these poll by hand, so that each step comes in a known order.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use nearside_cache::Lookup::{Found, Unknown};
use nearside_cache::{Cache, LoadError, Parts};
use tokio::sync::oneshot;

use crate::support::{entries, ok, seen};

type Loaded<E> = Result<Option<u64>, E>;
type Answer<E> = Loaded<LoadError<E>>;

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A call that is polled only when it has been woken.
pub struct Call<'c, E> {
    future: Pin<Box<dyn Future<Output = Answer<E>> + Send + 'c>>,
    woken: Arc<Flag>,
}

impl<'c, E: Send + Sync + 'static> Call<'c, E> {
    /// Asks for `key`, which must not be cached, and polls once.
    pub fn start(
        cache: &'c Cache<u64, u64>,
        key: u64,
        load: impl Future<Output = Loaded<E>> + Send + 'c,
    ) -> Self {
        let future = Box::pin(async move {
            let answer = cache.get_or_load_async(&key, || load).await?;
            Ok(answer.map(|value| *value))
        });
        let woken = Arc::new(Flag(true.into()));
        let mut call = Self { future, woken };
        assert!(call.run().is_none());
        call
    }

    pub fn run(&mut self) -> Option<Answer<E>> {
        let waker = Waker::from(self.woken.clone());
        let woken = self.woken.0.swap(false, SeqCst);
        match woken.then(|| self.future.as_mut().poll(&mut Context::from_waker(&waker))) {
            Some(Poll::Ready(answer)) => Some(answer),
            _ => None,
        }
    }
}

/// Starts a load that ends with whatever is sent to it.
pub fn paused<E: Send + Sync + 'static>(
    cache: &Cache<u64, u64>,
    key: u64,
) -> (Call<'_, E>, impl FnOnce(Loaded<E>) + use<E>) {
    let (sender, receiver) = oneshot::channel();
    let call = Call::start(cache, key, async { receiver.await.unwrap() });
    (call, |answer| assert!(sender.send(answer).is_ok()))
}

#[test]
fn one_error_reaches_all_waiters() {
    let cache = entries(10, 10);
    let (mut leader, resume) = paused(&cache, 1);
    let waiter = |_| Call::<&str>::start(&cache, 1, pending());
    let mut waiters: Vec<_> = (0..1_000).map(waiter).collect();
    resume(Err("down"));
    for call in [&mut leader].into_iter().chain(&mut waiters) {
        assert_eq!(call.run(), Some(Err(LoadError::Failed("down".into()))));
    }
    assert_eq!((cache.stats().loads, seen(&cache, 1)), (1, Unknown));
}

#[test]
fn a_waiter_with_another_error_type_loads_for_itself() {
    let cache = entries(10, 10);
    let (mut leader, resume) = paused(&cache, 1);
    let mut waiter = Call::start(&cache, 1, ready(ok(7)));
    resume(Err("down"));
    assert!(leader.run().unwrap().is_err());
    assert_eq!(waiter.run(), Some(Ok(Some(7))));
}

#[test]
fn waiters_get_an_answer_that_could_not_be_kept() {
    let cache = entries(0, 0);
    let (mut leader, resume) = paused::<Infallible>(&cache, 1);
    let mut waiter = Call::start(&cache, 1, ready(ok(0)));
    resume(ok(7));
    assert_eq!(
        [leader.run(), waiter.run()],
        [Some(Ok(Some(7))), Some(Ok(Some(7)))]
    );
}

#[test]
fn three_hundred_cancelled_leaders_leave_the_rest_their_answer() {
    let cache = entries(10, 10);
    let start = |nth| {
        Call::start(&cache, 1, async move {
            if nth < 300 { pending().await } else { ok(nth) }
        })
    };
    let mut calls: Vec<_> = (0..1_000).map(start).collect();
    for cancelled in 1..300 {
        drop(calls.remove(0));
        // The first to be polled takes over. Some of the rest fall behind by several leaders.
        for call in calls.iter_mut().step_by(cancelled) {
            assert!(call.run().is_none());
        }
    }
    drop(calls.remove(0));
    assert!(
        calls
            .iter_mut()
            .all(|call| call.run() == Some(Ok(Some(300))))
    );
    assert_eq!(
        (cache.stats().loads, cache.stats().failed_loads),
        (301, 300)
    );
}

#[test]
fn dropping_any_calls_at_any_point_strands_nobody() {
    for seed in 0..300 {
        let (cache, mut random) = (entries(10, 10), fastrand::Rng::with_seed(seed));
        let start = |_| {
            let mut polls = random.u8(1..4);
            let load = std::future::poll_fn(move |context| {
                context.waker().wake_by_ref();
                polls = polls.wrapping_sub(1);
                if polls == u8::MAX {
                    Poll::Ready(ok(7))
                } else {
                    Poll::Pending
                }
            });
            Call::start(&cache, 1, load)
        };
        let mut calls: Vec<_> = (0..6).map(start).collect();
        while !calls.is_empty() {
            assert!(
                calls.iter().any(|call| call.woken.0.load(SeqCst)),
                "seed {seed}"
            );
            let index = random.usize(..calls.len());
            let answer = calls[index].run();
            assert!(matches!(answer, None | Some(Ok(Some(7)))));
            if answer.is_some() || random.u8(..4) == 0 {
                drop(calls.swap_remove(index));
            }
        }
    }
}

#[test]
fn a_dropped_waiter_leaves_no_waker_behind() {
    let cache = entries(10, 10);
    let _leader = paused::<()>(&cache, 1);
    let woken = Call::<()>::start(&cache, 1, pending()).woken;
    assert_eq!(Arc::strong_count(&woken), 1);
}

#[tokio::test]
async fn a_load_that_is_no_longer_polled_can_be_timed_out_and_displaced() {
    let cache = entries(10, 10);
    let _forgotten = paused::<()>(&cache, 1);
    let deadline = tokio::time::sleep(Duration::from_millis(5));
    let late = cache.request(&1).load_async_until(deadline, async || ok(7));
    assert_eq!(late.await, Err(LoadError::TimedOut));
    cache.invalidate(&1);
    cache.get_or_load_async(&1, async || ok(7)).await.unwrap();
    assert_eq!(seen(&cache, 1), Found(7));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn futures_are_send_and_a_loader_cannot_wait_for_itself() {
    let cache = Cache::<(String, u32), u64>::builder().max_entries(9);
    let cache = Arc::new(cache.build().unwrap());
    let task = |cache: Arc<Cache<_, _>>| async move {
        let (key, make_key) = (Parts(("t", 1)), || ("t".to_owned(), 1));
        let load = cache.get_or_load_with_async(&key, make_key, async || {
            tokio::task::yield_now().await;
            let own = cache
                .request_with(&key, make_key)
                .load_async(async || ok(0));
            assert_eq!(own.await, Err(LoadError::Recursive));
            ok(7)
        });
        let value = load.await.unwrap().unwrap();
        tokio::task::yield_now().await;
        *value
    };
    let tasks: Vec<_> = (0..50).map(|_| tokio::spawn(task(cache.clone()))).collect();
    for task in tasks {
        assert_eq!(task.await.unwrap(), 7);
    }
    assert_eq!(cache.stats().loads, 1);
}

#[tokio::test]
async fn a_value_held_across_an_await_does_not_block_a_writer_on_the_same_thread() {
    let cache = Arc::new(entries(1, 1));
    _ = cache.insert(1, 10);
    let (held, writer) = (cache.get(&1).found().unwrap(), cache.clone());
    let write = async move {
        _ = writer.insert(1, 11);
        writer.flush().unwrap();
    };
    tokio::spawn(write).await.unwrap();
    assert_eq!((*held, seen(&cache, 1)), (10, Found(11)));
}
