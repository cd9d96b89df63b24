//! The three forms of a report, and the files that they go to.

use std::fs;
use std::path::Path;

use nearside_report::{Chart, Output, OutputError, Report, Section, Unit, Value};
use serde_json::{Value as Json, json};

fn scaling(name: &str) -> Section {
    let mut section = Section::new("maps", name)
        .column("load", "load", Unit::Text)
        .column("threads", "threads", Unit::Count)
        .column("map", "map", Unit::Text)
        .column("rate", "lookups", Unit::Rate)
        .column("ratio", "vs peer", Unit::Ratio)
        .column("p99", "p99", Unit::Nanos)
        .chart(
            Chart::lines("threads", "rate", "map")
                .for_each("load")
                .log_x(),
        )
        .note(name);
    for load in ["reads", name] {
        for threads in [1, 2] {
            let rate = 1.5e6 * f64::from(threads);
            let spread = Value::Spread {
                median: 2.0,
                low: 1.9,
                high: 2.25,
            };
            for (map, rate, ratio) in [(name, rate, spread), ("peer", rate / 2.0, Value::Missing)] {
                let names = [load.into(), threads.into(), map.into()];
                section.row(
                    names
                        .into_iter()
                        .chain([rate.into(), ratio, Value::Missing]),
                );
            }
        }
    }
    section
}

fn report(name: &str) -> Report {
    let mut report = Report::new(name);
    report.sections.push(scaling(name));
    report
}

fn files(json: &Path, html: &Path) -> Output {
    Output {
        json: Some(json.to_owned()),
        html: Some(html.to_owned()),
        svg: None,
    }
}

#[test]
fn text_groups_rows_and_leaves_out_empty_columns() {
    let expected = "\
ours

load   threads  map    lookups            vs peer
-----  -------  ----  --------  -----------------
reads        1  ours  1.50 M/s  2.00x (1.90-2.25)
                peer   750 k/s
             2  ours  3.00 M/s  2.00x (1.90-2.25)
                peer  1.50 M/s

ours         1  ours  1.50 M/s  2.00x (1.90-2.25)
";
    let text = scaling("ours").to_string();
    assert!(text.starts_with(expected), "{text}");
}

#[test]
fn figures_keep_three_digits_and_small_ones_are_not_zero() {
    for (unit, figure, shown) in [
        (Unit::Number, 0.0, "0"),
        (Unit::Number, 0.0042, "0.0042"),
        (Unit::Number, 9.996, "10.0"),
        (Unit::Nanos, 999.7, "1.00 us"),
        (Unit::Count, 1e6, "1,000,000"),
        (Unit::Bytes, 1536.0, "1.5 KiB"),
        (Unit::Share, 0.567, "56.7%"),
    ] {
        assert_eq!(unit.show(figure), shown);
    }
}

#[test]
fn json_keeps_format_1() {
    let mut report = report("ours");
    report.unfinished = Some("interrupted".into());
    let read: Json = serde_json::from_str(&report.to_json()).unwrap();
    assert_eq!(read["format"], 1);
    assert_eq!(read["unfinished"], "interrupted");
    assert!(read["machine"]["cpus"].as_u64().unwrap() >= 1);
    let section = &read["sections"][0];
    assert_eq!(section["id"], "maps");
    assert_eq!(
        section["columns"][3],
        json!({ "key": "rate", "label": "lookups", "unit": "per_second" })
    );
    let ratio = json!({ "median": 2.0, "low": 1.9, "high": 2.25 });
    assert_eq!(
        section["rows"][2],
        json!({ "load": "reads", "threads": 2, "map": "ours", "rate": 3_000_000, "ratio": ratio, "p99": null })
    );
}

#[test]
fn the_page_has_a_panel_for_each_group_and_fetches_nothing() {
    let page = report("ours").to_html();
    assert_eq!(page.matches("<svg").count(), 2);
    assert_eq!(page.matches("<circle").count(), 8);
    for fetch in ["<script", "<link", "src=", "url(", "@import"] {
        assert!(!page.contains(fetch), "{fetch}");
    }
}

#[test]
fn the_page_has_its_verdict_before_its_notes() {
    let mut report = report("ours");
    report.sections.push(Section::new("more", "More"));
    (report.notes, report.verdicts) = (vec!["The method".into()], 1);
    let page = report.to_html();
    let places = ["id=\"maps\"", "The method", "id=\"more\""].map(|it| page.find(it).unwrap());
    assert!(places.is_sorted(), "{places:?}");
}

#[test]
fn the_picture_is_the_first_chart_with_its_names_as_text() {
    let picture = report("<i>&").to_svg().unwrap();
    assert_eq!(picture.matches("<circle").count(), 4);
    assert!(picture.contains(">&lt;i&gt;&amp;<") && !picture.contains("<i>"));
    assert!(picture.contains(">reads: lookups<") && picture.contains(">peer<"));

    let folder = tempfile::tempdir().unwrap();
    let svg = Some(folder.path().join("chart.svg"));
    let (output, empty) = (
        Output {
            svg,
            ..Output::default()
        },
        Report::new("none"),
    );
    output.save(&empty).unwrap();
    assert!(matches!(output.finish(&empty), Err(OutputError::NoChart)));
}

#[test]
fn names_stay_text() {
    let name = "\"><i>x</i></title></svg>&\x1b[2J";
    let mut report = report(name);
    report.notes.push(name.into());
    report.unfinished = Some(name.into());
    let page = report.to_html();
    assert!(!page.contains("<i>"));
    assert!(page.contains("&quot;&gt;&lt;i&gt;x&lt;/i&gt;"));
    assert!(!report.to_string().contains('\x1b'));
    let read: Json = serde_json::from_str(&report.to_json()).unwrap();
    assert_eq!(read["title"], name);
}

#[test]
fn charts_take_any_figures() {
    let cases: [(&[f64], usize, usize); 5] = [
        (&[], 0, 0),
        (&[0.0], 1, 0),
        (&[7.0, 7.0], 2, 2),
        (&[f64::NAN, f64::INFINITY, 1.0], 1, 1),
        (&[1e-9, 1e15], 2, 2),
    ];
    for (figures, linear, logarithmic) in cases {
        for unit in [Unit::Bytes, Unit::Share] {
            let mut section = Section::new("odd", "Odd figures")
                .column("name", "name", Unit::Text)
                .column("x", "x", unit)
                .chart(Chart::lines("x", "x", "name"))
                .chart(Chart::lines("x", "x", "name").log_x().log_y());
            figures
                .iter()
                .for_each(|&x| section.row(["a".into(), x.into()]));
            let mut report = Report::new("Odd");
            report.sections.push(section);
            let page = report.to_html();
            assert_eq!(
                page.matches("<circle").count(),
                linear + logarithmic,
                "{figures:?}"
            );
            assert!(!page.contains("NaN"));
        }
    }
}

#[test]
fn saving_replaces_the_files_and_leaves_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let (json, html) = (folder.path().join("r.json"), folder.path().join("r.html"));
    let output = files(&json, &html);
    output.check(&[]).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    for name in ["a longer first name", "second"] {
        let report = report(name);
        output.save(&report).unwrap();
        assert_eq!(fs::read_to_string(&json).unwrap(), report.to_json());
        assert_eq!(fs::read_to_string(&html).unwrap(), report.to_html());
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn bad_paths_are_refused_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("trace"), "1\n").unwrap();
    let check = |json: &str| files(&path(json), &path("r.html")).check(&[&path("trace")]);

    assert!(matches!(check("./r.html"), Err(OutputError::SameFile(_))));
    assert!(matches!(check("./trace"), Err(OutputError::IsInput(_))));
    assert!(matches!(check("."), Err(OutputError::Io { .. })));
    let missing = check("missing/r.json").unwrap_err().to_string();
    assert!(
        missing.starts_with("cannot write") && missing.contains("r.json"),
        "{missing}"
    );
    assert_eq!(fs::read_to_string(path("trace")).unwrap(), "1\n");
}

#[test]
fn one_failed_file_does_not_cost_the_other() {
    let folder = tempfile::tempdir().unwrap();
    let html = folder.path().join("r.html");
    let output = files(&folder.path().join("missing/r.json"), &html);
    assert!(output.save(&report("ours")).is_err());
    assert!(html.exists());
}

#[cfg(unix)]
#[test]
fn a_link_is_written_through() {
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("file"), folder.path().join("link"));
    fs::write(&file, "old").unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    let report = report("ours");
    files(&link, &folder.path().join("r.html"))
        .save(&report)
        .unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&file).unwrap(), report.to_json());
}

#[test]
fn a_wide_table_gets_a_line_for_each_column_and_no_panel_of_single_points() {
    let chart = Chart::columns("size", "hit ratio", &["ours", "lru"]);
    let mut section = Section::new("hits", "Hits")
        .column("trace", "trace", Unit::Text)
        .column("size", "size", Unit::Count)
        .column("ours", "first policy", Unit::Share)
        .column("lru", "second policy", Unit::Share)
        .chart(chart.for_each("trace"));
    for (trace, size) in [("long", 1), ("long", 2), ("short", 1)] {
        section.row([trace.into(), size.into(), 0.5.into(), 0.25.into()]);
    }
    let mut report = Report::new("Hits");
    report.sections.push(section);
    let page = report.to_html();
    let times = |text| page.matches(text).count();
    assert_eq!((times("<figure"), times("hit ratio") > 0), (1, true));
    assert!(times("first policy") > 1 && times("second policy") > 1);
}
