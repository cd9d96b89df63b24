//! The stores that keep pages in a directory of files.
//!
//! [`SegmentStore`] and [`RelationStore`] differ only in their `layout`. Their data files hold
//! pages and nothing else; what the store knows about them is in files of its own:
//!
//! | File | Holds | Module |
//! |---|---|---|
//! | `nearside.geometry` | The format's version, the page size and the layout | `geometry` |
//! | `nearside.sums.N` | The checksum of each page, as of the last sync | `sum_table` |
//! | `nearside.intents` | The checksums of the writes since then | `intents` |
//!
//! `checksums` has the protocol that ties these together, and `queue` gathers writes so that they
//! share its cost.

mod checksums;
mod core;
mod directory;
mod error;
mod files;
mod geometry;
mod intents;
mod layout;
pub(crate) mod open_files;
mod options;
pub(crate) mod queue;
mod relation;
mod segment;
mod sum_table;
mod sys;
mod upgrade;

pub use self::layout::SegmentNames;
pub use self::relation::{RelationOptions, RelationStore};
pub use self::segment::{SegmentOptions, SegmentStore};
