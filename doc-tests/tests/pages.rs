//! What the pages' doctests do not check.

use std::fs;
use std::path::Path;

use nearside_doc_tests::PAGES;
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
