//! The sweep's cases for the buffer pools, on one thread and on two.

fn main() -> std::process::ExitCode {
    nearside_bench::sweep::compare(&["pool/"])
}
