//! A buffer pool of fixed-size pages with segmented replacement.
