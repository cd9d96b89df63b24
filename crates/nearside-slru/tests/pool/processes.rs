//! Forks, and the limit on descriptors.

use std::fs::File;
use std::io::ErrorKind;

use nearside_slru::SegmentStore;
use nearside_testkit::in_own_process;
use tempfile::tempdir;

use crate::files::*;
use crate::support::*;

#[test]
fn a_forked_child_writes_nothing_and_unlocks_nothing() {
    in_own_process(&[], || {
        let dir = filled(1);
        let pool = open(&dir);
        // Some pages are dirty in the pool, and some wait in the store.
        (0..20).for_each(|page| put(&pool, page, 7));
        let before = contents(&dir);
        // SAFETY: the only other thread of this process waits for the test, and holds no lock.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let is_refused = pool.checkpoint().is_err();
            drop(pool);
            // SAFETY: this ends the process.
            unsafe { libc::_exit(i32::from(!is_refused)) };
        }
        let mut status = -1;
        // SAFETY: the call writes only `status`.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert!(status == 0 && contents(&dir) == before);
        let second = SegmentStore::open(&dir).unwrap_err();
        assert_eq!(second.kind(), ErrorKind::ResourceBusy);
        pool.close().unwrap();
        assert_eq!(get(&open(&dir), 0), 7);
    });
}

fn set_limit(resource: impl TryInto<u32>, limit: u64) {
    let limit = libc::rlimit {
        rlim_cur: limit as _,
        rlim_max: limit as _,
    };
    let resource = resource.try_into().ok().unwrap();
    // SAFETY: the call only reads `limit`.
    assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
}

#[test]
fn out_of_descriptors_the_store_closes_an_idle_file() {
    in_own_process(&[], || {
        set_limit(libc::RLIMIT_NOFILE, 64);
        let dir = tempdir().unwrap();
        let pool = open(&dir);
        put(&pool, 0, 1);
        pool.checkpoint().unwrap();
        let flood: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        (0..40).for_each(|segment| put(&pool, segment * 32, segment));
        pool.checkpoint().unwrap();
        (0..40).for_each(|segment| assert_eq!(get(&pool, segment * 32), segment));
        pool.truncate(10 * 32).unwrap();
        assert_eq!(pool.pages().unwrap().len(), 30);
        drop(flood);
    });
}

#[test]
fn pages_that_exist_can_be_changed_and_truncated_when_no_file_can_grow() {
    in_own_process(&[], || {
        let dir = filled(1000);
        let longest = contents(&dir).values().map(Vec::len).max().unwrap();
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        set_limit(libc::RLIMIT_FSIZE, longest as u64);
        let pool = pool(512, SegmentStore::open(&dir).unwrap());
        // That is more writes than the intent log has room for.
        for round in 0..6 {
            (0..1000).for_each(|page| put(&pool, page, round));
            pool.write_back(512).unwrap();
        }
        pool.truncate(64).unwrap();
        pool.close().unwrap();
        assert_eq!(get(&open(&dir), 999), 5);
    });
}
