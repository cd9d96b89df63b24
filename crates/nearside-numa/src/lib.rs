//! NUMA topology and node-bound memory.
