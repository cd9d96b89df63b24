//! The sweep's cases for the heap and the current node, on one thread and on two.

fn main() -> std::process::ExitCode {
    nearside_bench::sweep::compare(&["numa/"])
}
