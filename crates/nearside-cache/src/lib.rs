//! A bounded concurrent cache with negative entries and loading.
