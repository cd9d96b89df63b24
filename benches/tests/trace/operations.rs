//! Tables whose rows are not all single lookups.

use nearside_bench::trace::{Action, Hints, Trace};

use super::{CLEAN, assert_refused, read};

const CACHELIB: &str = "\
op_time,key,key_size,op,op_count,size,cache_hits,ttl,usecase,sub_usecase
100,a1f,3,GET,2,80,2,0,7,7
100,b2e,3,GET_LEASE,1,0,0,0,7,7
101,b2e,3,SET_LEASE,1,40,0,60,7,7
101,c3d,3,GET,0,40,0,0,7,7
102,a1f,3,DELETE,1,0,0,0,7,7
103,b2e,3,SET,2,44,0,60,7,7
";

const TWITTER: &str = "\
0,u:1,3,20,1,get,0
0,u:2,3,0,2,gets,0
1,u:2,3,31,2,add,600
1,u:1,3,0,1,delete,0
2,u:2,3,31,1,cas,600
";

/// Each event as a letter and a key: `g0 w1 d0`.
fn spelled(trace: &Trace) -> String {
    let letter = |action| match action {
        Action::Write => 'w',
        Action::Invalidate => 'd',
        _ => 'g',
    };
    let words = (trace.events.iter()).map(|it| format!("{}{}", letter(it.action), it.key));
    Vec::from_iter(words).join(" ")
}

fn with(text: &str, [key, operation, repeats]: [&str; 3], skip: Option<usize>) -> String {
    let column = |name: &str| name.parse().ok().filter(|_| !name.is_empty());
    let hints = Hints {
        column: column(key),
        op_column: column(operation),
        repeat_column: column(repeats),
        skip,
        ..Hints::default()
    };
    let trace = Trace::read("t", text.as_bytes(), Some(&hints));
    trace.map_or_else(|error| error.to_string(), |trace| spelled(&trace))
}

#[test]
fn cachelibs_layout_needs_no_options() {
    const EVENTS: &str = "g0 g0 g1 w1 d0 w1 w1";
    let (_, rows) = CACHELIB.split_once('\n').unwrap();
    let reversed = |line: &str| Vec::from_iter(line.rsplit(',')).join(",") + "\n";
    let forms = [
        CACHELIB.to_owned(),
        CACHELIB.to_lowercase().replace(',', ";"),
        CACHELIB.replace("op,op_count", "Operation, Op Count"),
        CACHELIB.lines().map(reversed).collect(),
        format!("# {CACHELIB}"),
        rows.to_owned(),
    ];
    for text in forms {
        assert_eq!(spelled(&read(&text)), EVENTS, "{text}");
    }
    assert_eq!(with(CACHELIB, ["2", "", ""], None), EVENTS);
    assert_eq!(with(CACHELIB, ["2", "", ""], Some(1)), EVENTS);
    assert_eq!(
        read(CACHELIB).description,
        r#"text keys from column 2 ("key"), operations from column 4 ("op"), repeats from column 5 ("op_count")"#
    );
}

#[test]
fn twitters_layout_needs_no_options() {
    let header = "timestamp,anonymized key,key size,value size,client id,operation,TTL\n";
    let forms = [
        TWITTER.to_owned(),
        TWITTER.replace("u:1", "u,1"),
        TWITTER.replace('\n', ",\r\n"),
        format!("{header}{TWITTER}"),
    ];
    for text in forms {
        assert_eq!(spelled(&read(&text)), "g0 g1 w1 d0 w1", "{text}");
    }
}

#[test]
fn any_table_may_have_operations() {
    assert_eq!(spelled(&read("get a\nset b\ndel a\n")), "g0 w1 d0");
    assert_eq!(spelled(&read("op,key\nR,5\nW,6\n")), "g5 w6");
    assert_eq!(spelled(&read("key,kind\n5,Read\n6,Write\n")), "g5 w6");
    assert_eq!(spelled(&read("key,grade\n5,d\n6,d\n")), "g5 g6");
    let http = read("method,key\nGET,/a\nOPTIONS,/b\nPOST,/a\nHEAD,/a\n");
    assert_eq!(spelled(&http), "g0 d0 g0");
    assert!(http.notes[1].starts_with(r#"t:3: skipped "OPTIONS,/b" as an operation"#));

    let catalog = "bytes,key,op\n112,46647875868,G\n,7,N\n,7,I\n20,7,G\n";
    assert_eq!(read(catalog).events, read(CLEAN).events);
    assert_refused(format!("{catalog},7,N\n").as_bytes(), "t:6:", "contradicts");
}

#[test]
fn options_choose_the_columns_or_none() {
    let all_once = with(CACHELIB, ["", "none", "none"], None);
    assert_eq!(all_once, "g0 g1 g1 g2 g0 g1");
    let table = "k,a,b,n\n5,get,set,2\n6,set,get,1\n";
    assert!(with(table, ["k", "", ""], None).contains("columns 2 and 3 could both have"));
    assert_eq!(with(table, ["k", "b", "4"], None), "w5 w5 g6");
    assert!(with(table, ["k", "c", ""], None).contains("give `--op-column` a name"));
}

#[test]
fn a_column_that_may_have_been_meant_is_pointed_out() {
    let trace = read("key,op,count\n5,2a,3\n6,28,1\n");
    assert_eq!(spelled(&trace), "g5 g6");
    assert!(trace.notes[1].starts_with(r#"t:1: column 2 ("op") has no word such as"#));
    assert!(trace.notes[2].ends_with("pass `--repeat-column 3`"));
}

#[test]
fn a_bad_operation_or_count_is_refused() {
    let broken = [
        ("DELETE", "DELTE", "t:6:", "\"DELTE\" is not one such as"),
        ("DELETE", "", "t:6:", "the operation is missing"),
        ("GET,2", "GET,", "t:2:", "the repeat count is missing"),
        ("GET,2", "GET,-2", "t:2:", "is negative"),
        ("GET,2", "GET,2.5", "t:2:", "not a whole number"),
        ("GET,2", "GET,99999999999", "t:2:", "at most 50,000,000"),
    ];
    for (right, wrong, place, cause) in broken {
        assert_refused(CACHELIB.replace(right, wrong).as_bytes(), place, cause);
    }
    assert_refused(&b"op,key\nset,1\n"[..], "t: ", "no lookups");
}
