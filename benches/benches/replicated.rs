//! The sweep's cases for replicas against their plain forms, on one thread and on two.

fn main() -> std::process::ExitCode {
    nearside_bench::sweep::compare(&["replicated/"])
}
