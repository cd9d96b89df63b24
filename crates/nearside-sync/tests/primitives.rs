//! The set-once cell, the wait queue, the clock and the switches.

use std::pin::pin;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{env, thread};

use nearside_sync::time::{Deadline, Instant};
use nearside_sync::{OnceBox, Switch, WaitQueue};

#[test]
fn a_stopped_maker_holds_nobody_up_and_its_value_is_dropped() {
    let (cell, late) = (OnceBox::new(), Arc::new("late"));
    let ((entered, has_entered), (go, may_go)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        let make = || {
            let may_go = may_go;
            entered.send(()).unwrap();
            let () = may_go.recv().unwrap();
            late.clone()
        };
        let slow = scope.spawn(|| **cell.get_or_init(make));
        has_entered.recv().unwrap();
        assert_eq!(**cell.get_or_init(|| Arc::new("early")), "early");
        go.send(()).unwrap();
        assert_eq!(slow.join().unwrap(), "early");
    });
    assert_eq!(Arc::strong_count(&late), 1);
    assert_eq!(cell.set(late.clone()), Err(late));
    let kept = cell.get().unwrap().clone();
    drop(cell);
    assert_eq!(Arc::strong_count(&kept), 1);
}

#[derive(Default)]
struct Wakes {
    count: AtomicUsize,
    panics: bool,
}

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.count.fetch_add(1, SeqCst);
        assert!(!self.panics, "this waker panics");
    }
}

fn poll<F: Future>(future: std::pin::Pin<&mut F>, wakes: &Arc<Wakes>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(&Waker::from(wakes.clone())))
}

#[test]
fn a_wake_reaches_every_task_of_its_key_though_one_waker_panics() {
    let (queue, done) = (WaitQueue::new(), AtomicBool::new(false));
    let count = AtomicUsize::new(0);
    let wakes = [
        Wakes {
            count,
            panics: true,
        },
        Wakes::default(),
        Wakes::default(),
    ]
    .map(Arc::new);
    let wait = |key| Box::pin(queue.wait_async(key, || done.load(SeqCst).then_some(())));
    let mut tasks = [7, 7, 8].map(wait);
    for (task, wakes) in tasks.iter_mut().zip(&wakes) {
        assert!(poll(task.as_mut(), wakes).is_pending());
    }
    done.store(true, SeqCst);
    queue.wake(7);
    assert_eq!(wakes.each_ref().map(|it| it.count.load(SeqCst)), [1, 1, 0]);
    assert!(poll(tasks[1].as_mut(), &wakes[1]).is_ready());
}

#[test]
fn a_task_keeps_only_its_latest_waker_and_none_once_cancelled() {
    let (queue, first, second) = (WaitQueue::new(), Arc::default(), Arc::default());
    {
        let mut task = pin!(queue.wait_async(0, || None::<()>));
        assert!(poll(task.as_mut(), &first).is_pending());
        assert!(poll(task.as_mut(), &second).is_pending());
        assert_eq!([&first, &second].map(Arc::strong_count), [1, 2]);
        assert!(queue.has_waiters());
    }
    assert_eq!(Arc::strong_count(&second), 1);
    assert!(!queue.has_waiters());
}

#[test]
fn a_wait_ends_at_its_deadline_however_often_it_is_woken() {
    let (queue, start, limit) = (WaitQueue::new(), Instant::now(), Duration::from_millis(5));
    let never = || {
        queue.wake(0);
        None::<()>
    };
    assert_eq!(queue.wait(0, Deadline::after(limit), never), None);
    assert_eq!(queue.wait(0, Deadline::after(limit), || None::<()>), None);
    assert!(start.elapsed() >= 2 * limit);
    assert!(!queue.has_waiters());
    assert_eq!(Deadline::after(Duration::MAX), Deadline::NEVER);
    assert_eq!(start - Instant::now(), Duration::ZERO);
}

#[test]
fn a_switch_takes_its_words_and_reports_any_other_once() {
    static SWITCH: Switch = Switch::new("NEARSIDE_TEST_SWITCH");
    if env::var_os("NEARSIDE_TEST_SWITCH").is_some() {
        return println!("is on: {}", SWITCH.is_on() & SWITCH.is_on());
    }
    let on = ["", "on", "1", "True", "yes"].map(|word| (word, true, 0));
    let off = ["OFF", " 0 ", "false", "no"].map(|word| (word, false, 0));
    for (word, is_on, reports) in on.into_iter().chain(off).chain([("of", true, 1)]) {
        // Not `current_exe`, which would leave out an emulator.
        let mut child = Command::new(env::args_os().next().unwrap());
        child.args(["a_switch_takes", "--nocapture"]);
        let output = child.env("NEARSIDE_TEST_SWITCH", word).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(out.contains(&format!("is on: {is_on}")), "{word}: {out}");
        let report = format!("NEARSIDE_TEST_SWITCH={word:?}: expected on");
        assert_eq!(err.matches(&report).count(), reports, "{word}: {err}");
    }
}
