//! Lock-free, NUMA-aware hash maps.
