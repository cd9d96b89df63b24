//! The switches of the instrumented program. This file is no module of the audit: it is copied
//! into the instrumented nearside-sync.

#![allow(missing_docs, missing_debug_implementations)]

use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

#[macro_export]
macro_rules! probe {
    ($site:literal) => {
        ({
            static PROBE: $crate::probe::Probe = $crate::probe::Probe::new($site);
            &PROBE
        })
    };
}

pub struct Probe {
    site: &'static str,
    reached: OnceLock<()>,
    losses: OnceLock<Losses>,
}

struct Losses {
    acquire: bool,
    release: bool,
    seq_cst: bool,
    fence: bool,
}

impl Probe {
    pub const fn new(site: &'static str) -> Self {
        Self {
            site,
            reached: OnceLock::new(),
            losses: OnceLock::new(),
        }
    }

    /// Reports that the site has run, unless its atomic is std's, which loom cannot see.
    pub fn reach<'a, T>(&self, atomic: &'a T) -> &'a T {
        self.reached.get_or_init(|| {
            if !std::any::type_name::<T>().contains("core::sync::atomic::") {
                _ = writeln!(std::io::stderr(), "\nreached {}", self.site);
            }
        });
        atomic
    }

    pub fn keeps_fence(&self) -> bool {
        self.reach(&());
        !self.losses().fence
    }

    pub fn weaken(&self, ordering: Ordering, below_seq_cst: Ordering) -> Ordering {
        let losses = self.losses();
        match (ordering, losses.acquire, losses.release) {
            (SeqCst, ..) if losses.seq_cst => below_seq_cst,
            (Acquire, true, _) | (Release, _, true) | (AcqRel, true, true) => Relaxed,
            (AcqRel, true, false) => Release,
            (AcqRel, false, true) => Acquire,
            _ => ordering,
        }
    }

    fn losses(&self) -> &Losses {
        self.losses.get_or_init(|| {
            let mutants = std::env::var("NEARSIDE_MUTANTS").unwrap_or_default();
            let has = |loss| {
                mutants
                    .lines()
                    .any(|it| it.strip_prefix(self.site) == Some(loss))
            };
            Losses {
                acquire: has("Acquire"),
                release: has("Release"),
                seq_cst: has("SeqCst"),
                fence: has("Fence"),
            }
        })
    }
}
