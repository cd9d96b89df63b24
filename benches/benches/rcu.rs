//! The sweep's cases for published values, on one thread and on two.

fn main() -> std::process::ExitCode {
    nearside_bench::sweep::compare(&["rcu/"])
}
