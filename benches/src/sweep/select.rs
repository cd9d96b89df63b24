//! Which cases the filters select.

use super::case::{Case, Suite};

/// A filter that selects nothing.
#[derive(Debug, thiserror::Error)]
#[error("no case has {0:?} in its name; `--list --all` shows the names")]
pub struct NoSuchCase(String);

impl Suite {
    pub(super) fn retain(&mut self, is_wanted: impl Fn(&Case) -> bool) {
        for family in &mut self.families {
            family.cases.retain(&is_wanted);
        }
        self.families.retain(|family| !family.cases.is_empty());
        self.studies.retain(|study| is_wanted(&study.case));
    }

    /// Keeps the cases that any filter selects. No filter is the same as an empty one.
    pub(super) fn select(&mut self, filters: &[String], all: bool) -> Result<(), NoSuchCase> {
        let mut names = Vec::new();
        let empty = filters.is_empty().then_some("");
        for filter in filters.iter().map(String::as_str).chain(empty) {
            let selected = self.selected_by(filter, all);
            if selected.is_empty() {
                return Err(NoSuchCase(filter.to_owned()));
            }
            names.extend(selected.iter().map(|case| case.name.clone()));
        }
        self.retain(|case| names.contains(&case.name));
        Ok(())
    }

    /// The case of exactly this name; or else the default cases that contain it; or else, and with
    /// `all`, every case that does.
    fn selected_by(&self, filter: &str, all: bool) -> Vec<&Case> {
        let matches = |case: &&Case| {
            let alias = case.alias.iter().filter(|_| all);
            alias.chain([&case.name]).any(|name| name.contains(filter))
        };
        let mut cases = Vec::from_iter(self.cases().filter(matches));
        if cases.iter().any(|case| case.name == filter) {
            cases.retain(|case| case.name == filter);
        } else if !all && cases.iter().any(|case| !case.is_extra) {
            cases.retain(|case| !case.is_extra);
        }
        cases
    }
}
