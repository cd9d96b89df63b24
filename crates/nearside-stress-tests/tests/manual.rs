//! What the pages' doctests do not check.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use nearside_stress_tests::manual::PAGES;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

fn events(page: &Path) -> Vec<Event<'static>> {
    let text = fs::read_to_string(page).unwrap();
    Parser::new_ext(&text, Options::ENABLE_TABLES)
        .map(Event::into_static)
        .collect()
}

fn tags() -> Vec<(&'static Path, Tag<'static>)> {
    let mut tags = Vec::new();
    for page in PAGES.iter().map(Path::new) {
        for event in events(page) {
            if let Event::Start(tag) = event {
                tags.push((page, tag));
            }
        }
    }
    tags
}

/// The names that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let (mut anchors, mut text) = (Vec::new(), String::new());
    for event in events(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                text.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                anchors.push(text.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn links_lead_somewhere() {
    let (mut followed, mut broken) = (0, Vec::new());
    for (page, tag) in tags() {
        if let Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } = tag
            && !dest_url.contains("://")
        {
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = match file {
                "" => page.to_owned(),
                _ => page.with_file_name(file),
            };
            let has_anchor = || anchors(&target).iter().any(|found| found == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {dest_url}", page.display()));
            }
            followed += 1;
        }
    }
    assert!(followed > 0 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn no_example_is_excused_from_running() {
    let mut examples = 0;
    for (page, tag) in tags() {
        if let Tag::CodeBlock(CodeBlockKind::Fenced(kind)) = tag {
            let excused = kind.contains("ignore") || kind.contains("no_run");
            assert!(!excused, "{} has a `{kind}` block", page.display());
            examples += usize::from(kind.starts_with("rust"));
        }
    }
    assert!(examples > 0);
}

/// Adds the words of every Rust file below `folder`.
fn collect_words(folder: &Path, words: &mut HashSet<String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() && !path.ends_with("target") {
            collect_words(&path, words);
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let text = fs::read_to_string(path).unwrap();
            words.extend(text.split(|c| !is_in_name(c)).map(str::to_owned));
        }
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_lowercase() || character.is_ascii_digit() || character == '_'
}

#[test]
fn the_checks_that_are_named_exist() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut words = HashSet::new();
    for folder in ["crates", "loom-tests"] {
        collect_words(&root.join(folder), &mut words);
    }
    let mut names = Vec::new();
    for event in events(&root.join("docs/verification.md")) {
        if let Event::Code(name) = event
            && name.chars().all(is_in_name)
            && name.matches('_').count() > 1
        {
            names.push(name.into_string());
        }
    }
    assert!(!names.is_empty());
    names.retain(|name| !words.contains(name));
    assert!(names.is_empty(), "{names:?}");
}
