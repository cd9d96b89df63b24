//! libCacheSim's `oracleGeneral`: binary records, each of which is a lookup.
//!
//! A record has a u32 time, a u64 key, a u32 size and the i64 index of the key's next use, all
//! little-endian. Only the key is replayed.

use std::io::{BufReader, Read};

use super::{Action, Event, Fault, MAX_EVENTS, Trace};
use crate::table::count;

const RECORD: usize = 24;
/// How much of a file's start [`are_in`] needs.
pub(super) const HEAD: usize = 64 * RECORD;

fn word(record: &[u8], at: usize) -> [u8; 8] {
    record[at..at + 8].try_into().expect("it has eight bytes")
}

/// Whether a file is in this format: it is binary and its name says so, or each record of its `head`
/// has a next use that is "never" or lies ahead.
pub(super) fn are_in(name: &str, head: &[u8]) -> bool {
    let is_plausible = |(index, record): (i64, &[u8])| {
        let next = i64::from_le_bytes(word(record, 16));
        next == -1 || next == i64::MAX || (index + 1..1 << 40).contains(&next)
    };
    let is_named = name.to_lowercase().contains(".oraclegeneral") && head.contains(&0);
    is_named || (head.len() >= RECORD && (0..).zip(head.chunks_exact(RECORD)).all(is_plausible))
}

pub(super) fn trace(name: &str, source: impl Read) -> Result<Trace, Fault> {
    let (mut source, mut record) = (BufReader::with_capacity(1 << 16, source), Vec::new());
    let mut events = Vec::new();
    loop {
        record.clear();
        let read = source.by_ref().take(RECORD as u64).read_to_end(&mut record);
        let cause = match read.map_err(Fault::unreadable)? {
            0 if events.is_empty() => "it has no events".to_owned(),
            0 => break,
            RECORD if events.len() < MAX_EVENTS => {
                let (key, action) = (u64::from_le_bytes(word(&record, 4)), Action::Row(0));
                events.push(Event { key, action });
                continue;
            }
            RECORD => format!(
                "a trace may have at most {} events; replay its start, with `head -c {}`",
                count(MAX_EVENTS),
                MAX_EVENTS * RECORD
            ),
            bytes => format!(
                "record {} has only {bytes} of its {RECORD} bytes: the file is cut short, or is not \
                 in the oracleGeneral format",
                count(events.len() + 1)
            ),
        };
        return Err(Fault::whole(cause));
    }
    Ok(Trace {
        name: name.to_owned(),
        description: "oracleGeneral records".to_owned(),
        events,
        notes: Vec::new(),
    })
}
