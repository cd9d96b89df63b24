//! Untidy files read like clean ones, and broken ones are refused with their line and cause.

mod operations;
mod records;

use std::io::{self, Read, Write};

use nearside_bench::trace::{Action, Event, Format, Hints, Trace, embedded, public};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

const CLEAN: &str = "G 46647875868 112\nN 7\nI 7\nG 7 20\n";

fn read(bytes: impl AsRef<[u8]>) -> Trace {
    Trace::read("t", bytes.as_ref(), None).unwrap()
}

fn keys(bytes: impl AsRef<[u8]>) -> Vec<u64> {
    read(bytes).keys().collect()
}

fn keys_with(text: &str, hints: &Hints) -> Result<Vec<u64>, String> {
    let trace = Trace::read("t", text.as_bytes(), Some(hints));
    Ok(trace.map_err(|error| error.to_string())?.keys().collect())
}

fn column(text: &str, chosen: &str) -> Result<Vec<u64>, String> {
    let hints = Hints {
        column: chosen.parse().ok(),
        ..Hints::default()
    };
    keys_with(text, &hints)
}

#[track_caller]
fn assert_refused(source: impl Read, place: &str, cause: &str) {
    let message = Trace::read("t", source, None).unwrap_err().to_string();
    assert!(
        message.starts_with(place) && message.contains(cause),
        "{message}"
    );
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &str) -> Vec<u8> {
    compress_to_vec(text.as_bytes(), CompressionLevel::Fastest)
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn a_catalog_trace_reads_as_written() {
    let expected = [
        (46_647_875_868, Action::Row(112)),
        (7, Action::NoRow),
        (7, Action::Invalidate),
        (7, Action::Row(20)),
    ];
    assert_eq!(
        read(CLEAN).events,
        expected.map(|(key, action)| Event { key, action })
    );
}

#[test]
fn untidy_text_reads_like_clean_text() {
    let untidy = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \n\n  "),
        CLEAN.replace('\n', " # why\n# and more\n"),
        CLEAN.replace(' ', "\t"),
        CLEAN.replace(' ', "\u{a0}"),
        CLEAN.replace(' ', ", "),
        CLEAN.replace(' ', "|"),
        CLEAN.replace(' ', ";").replace('\n', ";;\n;;;\n"),
        CLEAN.replace("112", "112.0"),
        CLEAN.to_lowercase(),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{CLEAN}"),
        format!("Catalog trace, May 2024\n\nop key bytes\n{CLEAN}"),
        format!(
            "op key bytes\n{}",
            CLEAN.replace("I 7", "op key bytes\nI 7")
        ),
        "\"G\",\"46647875868\",\"112\"\n\"N\",\"7\",\"\"\n\"I\",7,\"\"\nG,7,20".to_owned(),
    ];
    for text in untidy {
        assert_eq!(read(&text).events, read(CLEAN).events, "{text:?}");
    }
}

#[test]
fn encodings_and_compression_make_no_difference() {
    let marked = format!("\u{feff}{CLEAN}");
    let (front, back) = CLEAN.split_at(9);
    let skippable_frame = vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, b'x', b'y'];
    let files = [
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        [b"# caf\xe9\n", CLEAN.as_bytes()].concat(),
        gzip(&marked),
        [gzip(front), gzip(back)].concat(),
        [skippable_frame, zstd(front), zstd(back)].concat(),
    ];
    for file in files {
        assert_eq!(read(&file).events, read(CLEAN).events, "{file:?}");
    }
}

#[test]
fn lists_of_keys_and_block_ranges_become_lookups() {
    assert_eq!(keys("key\n5\n-1\n5\n"), [5, u64::MAX, 5]);
    assert_eq!(keys("key\n/a#top\n/b\n12\n/a#top\n"), [0, 1, 2, 0]);
    assert_eq!(keys(b"caf\xe9\ncaf\xe8\ncaf\xe9\n"), [0, 1, 0]);
    assert_eq!(
        keys("start count x n\n10 3 0 0\n4 1 0 1\n"),
        [10, 11, 12, 4]
    );
}

#[test]
fn text_keys_may_be_anything() {
    let phrases = Hints::from(Format::Keys);
    let text = "Issue #1\nIssue #2\n\"Issue #1\" # again\na, b\n";
    assert_eq!(keys_with(text, &phrases), Ok(vec![0, 1, 0, 2]));
    assert_eq!(
        keys("Hot pages, May\nPage URL\n/a\n/b,c\n/a\n/a\n"),
        [0, 1, 0, 0]
    );
    assert_eq!(keys("G users 9\nN typo\nI users\nG users 12\n"), [0, 1, 0]);
    let as_text = Hints {
        text_keys: true,
        ..Hints::default()
    };
    assert_eq!(keys_with("7\n07\nx\n7\n", &as_text), Ok(vec![0, 1, 2, 0]));
    let whole = Hints {
        skip: Some(0),
        ..Hints::default()
    };
    assert_eq!(keys_with("name\nage\nname\n", &whole), Ok(vec![0, 1, 0]));
}

const TABLE: &str = "time,page,bytes\n1,/a,10\n2,/b,20\n3,/a,10\n";

#[test]
fn a_table_gives_its_chosen_column_however_it_is_written() {
    let untidy = [
        TABLE.to_owned(),
        TABLE.replace(',', "\t"),
        TABLE.replace(',', "   "),
        TABLE.replace(',', " | "),
        TABLE.replace(',', ";").replace("0\n", "0,5\n"),
        TABLE.replace("/a", "\"/a, \"\"b\"\"\""),
        TABLE
            .replace(",/", ", \"/")
            .replace(",10", "\",10")
            .replace(",20", "\",20"),
        TABLE.replace("20", "\"two\n\n# lines\n\""),
        TABLE.replace('\n', ",,\r\n,,,,\r\n# so\r\n"),
        TABLE.replace("page", " PAGE "),
        TABLE.replace(",10", ""),
        TABLE.replace("3,", "time,page,bytes\n3,"),
        format!("\u{feff}Traffic in May,,\n,,\n{TABLE}"),
        format!("sep=,\n{TABLE}"),
        format!("{TABLE}Total,,40\n"),
        format!("# {TABLE}"),
        " time | page\n------+------\n 1 | /a\n 2 | /b\n 3 | /a\n(3 rows)\n".to_owned(),
    ];
    for text in untidy {
        assert_eq!(column(&text, "page"), Ok(vec![0, 1, 0]), "{text:?}");
        assert_eq!(column(&text, "2"), Ok(vec![0, 1, 0]), "{text:?}");
    }
    assert_eq!(column(TABLE, "bytes"), Ok(vec![10, 20, 10]));
    assert_eq!(column("1,/a\n2,/b\n", "2"), Ok(vec![0, 1]));
    assert_eq!(column("url\na b\na c\na b\n", "url"), Ok(vec![0, 1, 0]));
    assert_eq!(keys(TABLE.replace("page", "Key")), [0, 1, 0]);
}

#[test]
fn a_doubtful_or_broken_table_is_refused() {
    let broken = [
        (TABLE.to_owned(), "url", "t:1: no column is named \"url\""),
        (TABLE.to_owned(), "4", "t:1: there is no column 4"),
        (TABLE.to_owned(), "0", "t:1: there is no column 0"),
        (
            TABLE.replace("bytes", "page"),
            "page",
            "t:1: columns 2 and 3",
        ),
        (TABLE.replace("/b", ""), "page", "t:3: the key is missing"),
        (
            TABLE.replace("/b", "#REF!"),
            "page",
            "t:3: the key \"#REF!\"",
        ),
        (
            TABLE.replace("/b", "/b,c"),
            "page",
            "t:3: \"2,/b,c,20\" has 4",
        ),
        (TABLE.replace("2,/b", "/b"), "page", "t:3: \"/b,20\" has 2"),
        (
            TABLE.replace("/b", "\"/b"),
            "page",
            "t:3: a quote is opened",
        ),
        (
            TABLE.replace(",10", ",\"10"),
            "page",
            "t:2: text follows a closing",
        ),
        (
            "a;b,c\nd;e,f\n".to_owned(),
            "2",
            "t:1: either semicolons or commas",
        ),
    ];
    for (text, chosen, start) in broken {
        let message = column(&text, chosen).unwrap_err();
        assert!(message.starts_with(start), "{text:?}: {message}");
    }
}

#[test]
fn skipped_headings_are_reported() {
    assert_eq!(
        read("My trace\n\nkey\n1\n# a\n2\nkey\n# b\n").notes,
        [
            r#"t:1: skipped "My trace" as a title or a header"#,
            r#"t:3: skipped "key" as a title or a header"#,
            r#"t:7: skipped "key" as a header or a footer"#,
            r##"t:5: skipped "# a" as a comment, and 1 more like it"##,
        ]
    );
    assert_eq!(
        read("animal\ncat\ndog\ncat\n").notes,
        [r#"t:1: read "animal" as data; if it is a header, pass `--skip 1`"#]
    );
}

#[test]
fn four_numbers_are_a_block_range_only_on_evidence() {
    let grouped = &b"1,234,567,890\n"[..];
    assert_refused(grouped, "t:1:", "--format lis");
    assert_eq!(
        Trace::read("t.lis", grouped, None).unwrap().events.len(),
        234
    );
    assert_eq!(
        Trace::read("t", grouped, Some(&Format::Lis.into()))
            .unwrap()
            .events
            .len(),
        234
    );
}

#[test]
fn broken_text_is_refused_with_its_line_and_cause() {
    let broken = [
        ("", "t: ", "no events"),
        ("# only this\n\n", "t: ", "no events"),
        ("I 1\nI 2\n", "t: ", "no lookups"),
        ("G 1 5\r\n\r\nG 2\r\n", "t:3:", "expected `G KEY BYTES`"),
        ("G abc 5\nG 2 5\n", "t:1:", "\"abc\" is not a whole number"),
        ("X 1 5\nG 2 5\n", "t:1:", "found \"X 1 5\""),
        ("G,1,5\nN,,5\n", "t:2:", "expected `N KEY`"),
        ("G,,5\n", "t:1:", "key is missing"),
        ("G 1 -5\n", "t:1:", "negative"),
        ("G 1 1.000\n", "t:1:", "not a whole number"),
        ("G 4.66E+10 5\n", "t:1:", "scientific notation"),
        ("N 18446744073709551616\n", "t:1:", "64 bits"),
        ("12x4\n1\n2\n", "t:1:", "--text-keys"),
        ("1\n2\noops\n3\n", "t:3:", "--text-keys"),
        ("1\n2\n3,000\n", "t:3:", "\"3,000\" is not a whole"),
        ("1\n#N/A\n3\n", "t:2:", "\"#N/A\""),
        ("key,what,bytes\n1,G,9\n1,I,\n", "t:1:", "like a catalog"),
        ("1.5\n2.5\n", "t:1:", "not a whole number"),
        (
            "Export\ntime,who\n1,5\n2,6\n",
            "t:2:",
            "1 \"time\", 2 \"who\"",
        ),
        ("1 1 0 0\n18446744073709551615 2 0 0\n", "t:2:", "64 bits"),
        ("N 1\nN \u{1b}[2J\n", "t:2:", "\"\\u{1b}[2J\""),
    ];
    for (text, place, cause) in broken {
        assert_refused(text.as_bytes(), place, cause);
    }
}

#[test]
fn a_changed_answer_without_an_invalidation_is_the_traces_fault() {
    let cause = "key \"7\" is absent here but a row of 20 bytes on line 4, with no `I`";
    assert_refused(format!("{CLEAN}\nN 7\n").as_bytes(), "t:6:", cause);
    assert_refused(
        format!("{CLEAN}G 7 21\n").as_bytes(),
        "t:5:",
        "contradicts itself",
    );
}

#[test]
fn damaged_and_foreign_files_are_refused() {
    let (gzip, mut zstd) = (gzip(CLEAN), zstd(CLEAN));
    assert_refused(&gzip[..gzip.len() - 4], "t:", "gzip data is damaged");
    assert_refused(&zstd[..zstd.len() - 6], "t:", "zstd data is damaged");
    *zstd.last_mut().unwrap() ^= 1;
    assert_refused(&zstd[..], "t:", "wrong checksum");
    assert_refused(&b"\xfd7zXZ\0\0"[..], "t: ", "xz");
    assert_refused(&utf16(CLEAN, u16::to_le_bytes)[..], "t:1:", "UTF-16");
}

#[test]
fn limits_are_refused_at_once() {
    assert_refused(io::repeat(b'1'), "t:1:", "at most 65,536 bytes");
    assert_refused(
        &b"0 9999999999999 0 0\n"[..],
        "t:1:",
        "at most 50,000,000 events",
    );
    assert_refused(
        &b"G 1 1048576\nG 2 1048577\n"[..],
        "t:2:",
        "at most 1,048,576 bytes",
    );
}

#[test]
fn public_traces_load_from_the_directory_given() {
    assert_eq!(
        public::TRACES.iter().flat_map(|trace| trace.sizes).count(),
        20
    );
    let directory = tempfile::tempdir().unwrap();
    let [oltp, p3, ..] = public::TRACES;
    std::fs::write(directory.path().join(oltp.file), zstd("8 2 0 0\n")).unwrap();
    assert_eq!(oltp.load(directory.path()).unwrap(), [8, 9]);
    let missing = p3.load(directory.path()).unwrap_err();
    assert!(missing.file.ends_with(p3.file) && missing.cause.contains("cannot open"));
}

#[test]
fn an_embedded_trace_is_whole() {
    assert_eq!(embedded::PGBENCH_SELECT.load().events.len(), 300_023);
}
