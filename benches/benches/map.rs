//! The sweep's cases for the maps, on one thread and on two.

fn main() -> std::process::ExitCode {
    nearside_bench::sweep::compare(&["map/", "lockmap/"])
}
