//! The private parts that the loom models, and the tests of faults, reach.

use nearside_slru::PageStore;

use crate::builder::Builder;
use crate::disk::{Control, Kind, Records};
pub use crate::disk::{Files, Medium};
use crate::error::Error;
#[cfg(loom)]
pub use crate::{
    group::{Group, Work},
    ids::Ids,
    running::{Generation, Outcome},
};
use crate::{recovery::Recovery, transactions::Transactions};

/// Makes empty files those of new `Transactions`.
pub fn format(files: Files) -> Result<(), Error> {
    files.format(&Control::new(Kind::Transactions), &Records::default())
}

/// Like [`Builder::recover`], on files that need no directory.
pub fn recover(
    builder: Builder<Transactions>,
    files: Files,
    pages: impl PageStore + 'static,
) -> Result<Recovery, Error> {
    let (log, prepared) = builder
        .settings
        .resume(files.open(Box::new(pages), None)?)?;
    Ok(Recovery::new(log, prepared, builder.spawner))
}
