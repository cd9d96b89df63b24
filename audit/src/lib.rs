//! Weakens each memory ordering in turn, and reports which loom model notices.
