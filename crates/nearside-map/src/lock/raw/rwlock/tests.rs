use super::*;

fn with_lock(test: impl FnOnce(Lock<'_>)) {
    let (header, locks) = (Header::default(), Locks::new(Domain::for_memory(8)));
    // SAFETY: both outlive the test.
    test(unsafe { Lock::new(NonNull::from(&header), &locks) });
}

/// Reads until a read leaves the word as it was, and returns how many did not.
fn reads_to_bias(lock: Lock<'_>) -> usize {
    let writes_the_word = |_: &usize| {
        let (before, _held) = (lock.header.state(), lock.read_at_once().unwrap());
        lock.header.state() != before
    };
    (0..10_000).take_while(writes_the_word).count()
}

#[test]
fn readers_of_a_hot_entry_leave_its_word_unwritten() {
    with_lock(|lock| {
        assert!(reads_to_bias(lock) < 64);
        std::thread::scope(|scope| _ = scope.spawn(|| assert_eq!(reads_to_bias(lock), 0)));
    });
}

#[test]
fn revocations_make_the_bias_harder_to_earn_and_calm_makes_it_easier() {
    with_lock(|lock| {
        let cycle = || {
            assert!(lock.write(0, Patience::Try).is_ok());
            reads_to_bias(lock)
        };
        let first = cycle();
        let hardest = (0..5_000).map(|_| cycle()).fold(0, usize::max);
        assert!(first < 16 && hardest > 32, "{first} {hardest}");
        assert!(lock.write(0, Patience::Try).is_ok());
        (0..1 << 21).for_each(|_| lock.locks.threshold.note_counted_read());
        assert!(reads_to_bias(lock) < 3);
    });
}

#[test]
#[should_panic = "too many guards"]
fn the_count_of_readers_cannot_overflow() {
    with_lock(|lock| {
        lock.header.word.store(CROWDED - READER, Relaxed);
        let _last = lock.read_at_once().unwrap();
        assert!(lock.read_at_once().is_none());
        drop(lock.read(0, Patience::Try));
    });
}
