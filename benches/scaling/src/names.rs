//! What the lines that a file writes are for.

use crate::tally::HotLine;

/// Paths follow `crates/nearside-`.
const ROLES: &[(&str, &str)] = &[
    ("cache/src/budget.rs", "the budget's pool"),
    ("cache/src/load/mod.rs", "a shard's lock"),
    ("cache/src/shard.rs", "a shard"),
    ("cache/src/slack.rs", "the garbage account"),
    ("cache/src/write/section.rs", "a shard's lock"),
    ("map/src/shards/shard.rs", "a shard that is rebuilt"),
    ("map/src/replicated/lock.rs", "a writers' lock"),
    ("map/src/table/write.rs", "a bucket"),
    ("map/src/word/table.rs", "a bucket"),
    ("numa/src/heap/slabs/magazine.rs", "an entry's memory"),
    ("numa/src/heap/slabs/segment.rs", "a heap segment"),
    ("rcu/src/flush.rs", "the flag of a flush"),
    ("rcu/src/grace/epoch.rs", "the epoch, or a reader's"),
    ("rcu/src/rcu.rs", "the value's pointer or count"),
    ("rcu/src/replicated.rs", "the writers' lock or a replica"),
    ("slru/src/engine/fault.rs", "a shard's lock"),
    ("slru/src/frames/announce.rs", "a CPU's slots and counters"),
    ("slru/src/frames/mod.rs", "a frame's latch"),
    ("slru/src/word_pool.rs", "a page's words"),
    ("sync/src/lines/arc.rs", "an Arc's count"),
    (
        "txn/src/running/generation.rs",
        "the commit clock and id counter",
    ),
    ("txn/src/running/horizon.rs", "the horizon's lock"),
];

/// The line's role, if it is known, and the place that writes it most.
pub(crate) fn describe(line: &HotLine) -> String {
    let path = line.file.rsplit("crates/nearside-").next().unwrap_or("");
    let place = format!("{}:{}", path.replacen("/src/", "/", 1), line.line);
    match ROLES.iter().find(|(file, _)| *file == path) {
        Some((_, role)) => format!("{role} ({place})"),
        None => place,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_role_is_of_a_file_that_exists() {
        for (file, _) in super::ROLES {
            let path = format!(
                "{}/../../crates/nearside-{file}",
                env!("CARGO_MANIFEST_DIR")
            );
            assert!(std::fs::exists(&path).unwrap(), "{path}");
        }
    }
}
