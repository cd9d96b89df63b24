//! The sweep's cases for transactions and the commit log, on one thread and on two.

fn main() -> std::process::ExitCode {
    nearside_bench::sweep::compare(&["txn/", "commit-log/"])
}
