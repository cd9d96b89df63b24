//! Lock-free, NUMA-aware shared state for database engines and servers.
