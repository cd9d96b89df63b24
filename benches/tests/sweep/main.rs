//! The sweep: its plan on made-up machines, its traffic, and the command.

mod command;
mod plan;
mod traffic;
