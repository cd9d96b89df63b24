//! Stands in for `directory` where there are no segment stores.

use std::io::ErrorKind;
use std::path::Path;

use nearside_slru::PageStore;

use super::{Kind, Opened, Viewed};
use crate::error::Error;

pub(crate) fn open(path: &Path, _: Kind, _: Option<Box<dyn PageStore>>) -> Result<Opened, Error> {
    Err(Error::at(path)(ErrorKind::Unsupported.into()))
}

pub(crate) fn view(path: &Path, _: Option<Box<dyn PageStore>>) -> Result<Viewed, Error> {
    Err(Error::at(path)(ErrorKind::Unsupported.into()))
}
