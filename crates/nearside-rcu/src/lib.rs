//! Grace periods made of plain stores, and values that are published whole.
