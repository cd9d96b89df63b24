//! Trace replay and benchmarks for nearside.
