//! The report as one page that needs no other file and runs no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

use crate::chart::Panel;
use crate::plot::{self, Pen};
use crate::{Chart, Report, Section, Unit};

/// A longer table is folded away if it has charts.
const LONG_TABLE: usize = 60;

impl Report {
    /// The report as a page. Every name in it is escaped.
    pub fn to_html(&self) -> String {
        let (verdict, rest) = self
            .sections
            .split_at(self.verdicts.min(self.sections.len()));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy"
                        content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "nearside: " (self.title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { "nearside: " (self.title) }
                    p.aside { (self.machine.summary()) }
                    @if let Some(why) = &self.unfinished {
                        p.warning { "Unfinished: " (why) }
                    }
                    @for section in verdict { (section.to_html()) }
                    @for note in &self.notes { p { (note) } }
                    @if self.sections.len() > 2 { (self.contents()) }
                    @for section in rest { (section.to_html()) }
                    h2 #machine { "Machine and run" }
                    dl {
                        @for (name, fact) in self.machine.facts() { dt { (name) } dd { (fact) } }
                        dt { "Started" } dd { (self.started) }
                        @if !self.arguments.is_empty() {
                            dt { "Arguments" } dd { code { (self.arguments.join(" ")) } }
                        }
                    }
                }
            }
        };
        page.into_string()
    }

    fn contents(&self) -> Markup {
        html! {
            nav {
                @for section in &self.sections {
                    a href={ "#" (section.id) } { (section.title) }
                }
                a href="#machine" { "Machine and run" }
            }
        }
    }
}

impl Section {
    fn to_html(&self) -> Markup {
        // A name keeps its pen through all of the section's charts.
        let mut names = Vec::new();
        html! {
            h2 id=(self.id) { (self.title) }
            @for chart in &self.charts {
                div.charts {
                    @for panel in chart.panels(self) { (figure(chart, &panel, &mut names)) }
                }
            }
            @if self.is_empty() {
                p { "No results." }
            } @else if self.rows.len() > LONG_TABLE && !self.charts.is_empty() {
                details { summary { "All " (self.rows.len()) " rows" } (self.html_table()) }
            } @else {
                (self.html_table())
            }
            @for note in &self.notes { p.aside { (note) } }
        }
    }

    fn html_table(&self) -> Markup {
        let (columns, rows) = self.shown();
        html! {
            div.scrolls { table {
                thead { tr {
                    @for column in &columns {
                        th.text[column.unit == Unit::Text] scope="col" { (column.label) }
                    }
                } }
                tbody {
                    @for row in &rows {
                        tr.group[row.opens_group] {
                            @for (column, cell) in columns.iter().zip(&row.cells) {
                                td.text[column.unit == Unit::Text] { (cell) }
                            }
                        }
                    }
                }
            } }
        }
    }
}

fn figure(chart: &Chart, panel: &Panel, names: &mut Vec<String>) -> Markup {
    let mut pens = Vec::new();
    for line in &panel.lines {
        let known = names.iter().position(|name| *name == line.name);
        pens.push(Pen(known.unwrap_or(names.len())));
        if known.is_none() {
            names.push(line.name.clone());
        }
    }
    html! {
        figure {
            figcaption {
                @if !panel.caption.is_empty() { b { (panel.caption) } ": " }
                (chart.y_title(panel))
            }
            (PreEscaped(plot::svg(chart, panel, &pens)))
            div.axis { (chart.x_title(panel)) }
            ul.legend {
                @for (line, pen) in panel.lines.iter().zip(pens) {
                    @let RGBColor(red, green, blue) = pen.colour();
                    li {
                        span.dashed[pen.is_dashed()]
                            style={ "color:rgb(" (red) "," (green) "," (blue) ")" } {}
                        (line.name)
                    }
                }
            }
        }
    }
}
