//! What the loom models share. The models are in `tests/`; `cargo loom` runs them.

const _: () = assert!(
    cfg!(loom) || option_env!("NEARSIDE_EXPECT_LOOM").is_none(),
    "RUSTFLAGS has overridden `--cfg loom`, so no model would run: unset it, or add that flag"
);

#[cfg(loom)]
mod explore;
#[cfg(loom)]
mod failure;
#[cfg(loom)]
mod handover;
#[cfg(loom)]
mod hashing;
#[cfg(loom)]
mod payload;

#[cfg(loom)]
pub use self::{
    explore::{
        both, coarse, coarse_once, fenced_and_biased, fine_and_coarse, long, model,
        settle_threads_biased, settle_threads_first, three,
    },
    handover::{hands_over, orders},
    hashing::{Placed, PlacedHasher},
    payload::{Payload, Plain, Witness, one_value},
};

#[cfg(loom)]
#[global_allocator]
static ALLOCATOR: nearside_rcu::Quarantine = nearside_rcu::Quarantine;
