//! One chart as a file of its own, for a README or a slide.

use maud::{PreEscaped, html};
use plotters::style::RGBColor;

use crate::Report;
use crate::plot::{self, Pen, SIZE};

/// The height of a line of text.
const LINE: u32 = 20;
/// How many characters of the title fit on a line.
const TITLE_WIDTH: usize = 60;

impl Report {
    /// The first picture of the page, with its title and legend, if there is one. Every name in it
    /// is escaped.
    pub fn to_svg(&self) -> Option<String> {
        let (section, chart, panel) = self.sections.iter().find_map(|section| {
            let chart = section.charts.first()?;
            Some((section, chart, chart.panels(section).into_iter().next()?))
        })?;
        let pens = Vec::from_iter((0..panel.lines.len()).map(Pen));
        let title = crate::value::printable(&section.title);
        let title = textwrap::wrap(&title, TITLE_WIDTH);
        let (width, plot_top) = (SIZE.0, LINE * (title.len() as u32 + 1) + LINE / 2);
        let axis = plot_top + SIZE.1 + LINE / 2;
        let legend = |nth: usize| axis + LINE * (nth as u32 / 2 + 1) + LINE / 4;
        let height = legend(pens.len() - 1) + LINE / 2;
        let picture = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height)
                viewBox={ "0 0 " (width) " " (height) } font-family="sans-serif" font-size="13" {
                rect width="100%" height="100%" fill="white" {}
                @for (nth, line) in (1..).zip(&title) {
                    text x="10" y=(LINE * nth) font-weight="bold" { (line) }
                }
                text x="10" y=(plot_top - LINE / 2) {
                    @if !panel.caption.is_empty() { (panel.caption) ": " }
                    (chart.y_title(&panel))
                }
                g transform={ "translate(0 " (plot_top) ")" } {
                    (PreEscaped(plot::svg(chart, &panel, &pens)))
                }
                text x=(width / 2) y=(axis) text-anchor="middle" { (chart.x_title(&panel)) }
                @for (nth, (line, pen)) in panel.lines.iter().zip(&pens).enumerate() {
                    @let RGBColor(red, green, blue) = pen.colour();
                    @let left = 10 + nth as u32 % 2 * width / 2;
                    path d={ "M" (left) " " (legend(nth) - 4) "h20" } stroke-width="3"
                        stroke={ "rgb(" (red) "," (green) "," (blue) ")" }
                        stroke-dasharray=[pen.is_dashed().then_some("6 4")] {}
                    text x=(left + 26) y=(legend(nth)) { (line.name) }
                }
            }
        };
        Some(picture.into_string() + "\n")
    }
}
