//! The reclamation engine, and `Rcu` on it.

#![cfg(loom)]

mod batches;
mod bias;
mod flush;
mod guards;
mod refs;
mod seize;
mod value;
mod views;
