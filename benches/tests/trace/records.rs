//! libCacheSim's binary records.

use nearside_bench::trace::{Format, Trace};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::{assert_refused, keys};

const KEYS: [u64; 3] = [u64::MAX, 10, u64::MAX];

fn records(time: u32, next_uses: [i64; 3]) -> Vec<u8> {
    let record = |(key, next): (u64, i64)| {
        let (time, size) = (time.to_le_bytes(), 512u32.to_le_bytes());
        [&time[..], &key.to_le_bytes(), &size, &next.to_le_bytes()].concat()
    };
    KEYS.into_iter().zip(next_uses).flat_map(record).collect()
}

#[test]
fn records_are_known_by_their_content() {
    // The second time starts like a byte-order mark.
    for file in [records(1, [3, -1, -1]), records(0xfeff, [2, i64::MAX, 9])] {
        assert_eq!(keys(&file), KEYS);
        assert_eq!(
            keys(compress_to_vec(&file[..], CompressionLevel::Fastest)),
            KEYS
        );
    }
}

#[test]
fn records_without_next_uses_need_a_name_or_an_option() {
    let file = &records(1, [0; 3])[..];
    assert_refused(file, "t:1:", "--format oracleGeneral");
    let named = Trace::read("w1.oracleGeneral.bin", file, None);
    let told = Trace::read("t", file, Some(&Format::OracleGeneral.into()));
    assert!(named.unwrap().keys().eq(KEYS) && told.unwrap().keys().eq(KEYS));
    let text = Trace::read("w1.oracleGeneral.txt", &b"4\n5\n"[..], None);
    assert!(text.unwrap().keys().eq([4, 5]));
}

#[test]
fn a_record_that_is_cut_short_is_refused() {
    let file = records(1, [3, -1, -1]);
    assert_refused(&file[..60], "t: ", "record 3 has only 12 of its 24 bytes");
}
