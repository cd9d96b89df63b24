//! The sweep's cases for cache hits on catalog traffic, on one thread and on two.

fn main() -> std::process::ExitCode {
    nearside_bench::sweep::compare(&["catalog/", "cache/hot-key"])
}
