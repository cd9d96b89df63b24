//! Which of a table's figures a chart shows.

use crate::section::Column;
use crate::{Section, Unit, Value};

/// A line chart of a [`Section`]'s rows. Columns are named by their keys, and a row that lacks
/// either figure is left out.
#[derive(Clone, Debug)]
pub struct Chart {
    x: String,
    figures: Figures,
    each: Vec<String>,
    pub(crate) log_x: bool,
    pub(crate) log_y: bool,
}

/// Where the lines' heights come from.
#[derive(Clone, Debug)]
enum Figures {
    /// One column has them all, and another names each row's line.
    Series { y: String, series: String },
    /// Each line has a column. `label` is what they all measure.
    Columns { label: String, keys: Vec<String> },
}

/// One picture of a chart.
pub(crate) struct Panel<'a> {
    /// What its rows have in common. It is empty if the chart has one panel for all rows.
    pub caption: String,
    pub x: &'a Column,
    pub y: Column,
    pub lines: Vec<Line>,
}

pub(crate) struct Line {
    pub name: String,
    /// In the order of `x`.
    pub points: Vec<(f64, f64)>,
}

impl Chart {
    /// Plots `y` against `x`, with one line for each value in `series`.
    pub fn lines(x: &str, y: &str, series: &str) -> Self {
        let (y, series) = (y.to_owned(), series.to_owned());
        Self::new(x, Figures::Series { y, series })
    }

    /// Plots each of the columns `keys` against `x`. They have one unit, and `label` says what
    /// they measure.
    pub fn columns(x: &str, label: &str, keys: &[&str]) -> Self {
        let (label, keys) = (label.to_owned(), keys.iter().map(|&it| it.into()).collect());
        Self::new(x, Figures::Columns { label, keys })
    }

    fn new(x: &str, figures: Figures) -> Self {
        Self {
            x: x.to_owned(),
            figures,
            each: Vec::new(),
            log_x: false,
            log_y: false,
        }
    }

    /// Draws a panel for each value in this column, or, if called again, for each combination.
    /// Panels of single points are left out, if any other has a line.
    pub fn for_each(mut self, column: &str) -> Self {
        self.each.push(column.to_owned());
        self
    }

    /// Makes the horizontal axis logarithmic. Figures that are not positive are left out.
    pub fn log_x(mut self) -> Self {
        self.log_x = true;
        self
    }

    /// Makes the vertical axis logarithmic. Figures that are not positive are left out.
    pub fn log_y(mut self) -> Self {
        self.log_y = true;
        self
    }

    pub(crate) fn x_title(&self, panel: &Panel) -> String {
        axis_title(panel.x, self.log_x)
    }

    pub(crate) fn y_title(&self, panel: &Panel) -> String {
        axis_title(&panel.y, self.log_y)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &String> {
        let figures = match &self.figures {
            Figures::Series { y, series } => vec![y, series],
            Figures::Columns { keys, .. } => keys.iter().collect(),
        };
        [&self.x].into_iter().chain(figures).chain(&self.each)
    }

    pub(crate) fn panels<'a>(&self, section: &'a Section) -> Vec<Panel<'a>> {
        let x = section.position(&self.x);
        let (ys, series, label) = match &self.figures {
            Figures::Series { y, series } => (std::slice::from_ref(y), Some(series), None),
            Figures::Columns { label, keys } => (&keys[..], None, Some(label)),
        };
        let ys: Vec<usize> = ys.iter().map(|key| section.position(key)).collect();
        let series = series.map(|key| section.position(key));
        let each: Vec<usize> = self.each.iter().map(|key| section.position(key)).collect();
        let plottable = |value: &Value, log: bool| value.figure().filter(|&at| !log || at > 0.0);

        let mut panels = Vec::new();
        let cells = section.rows.iter();
        for (row, y) in cells.flat_map(|row| ys.iter().map(move |&y| (row, y))) {
            let Some(point) = plottable(&row[x], self.log_x).zip(plottable(&row[y], self.log_y))
            else {
                continue;
            };
            let describe = |&at: &usize| describe(&section.columns[at], &row[at]);
            let parts: Vec<String> = each.iter().filter_map(describe).collect();
            let caption = parts.join(", ");
            let panel = find_or_push(
                &mut panels,
                |panel: &Panel| panel.caption == caption,
                || Panel {
                    caption: caption.clone(),
                    x: &section.columns[x],
                    y: Column {
                        label: label.unwrap_or(&section.columns[y].label).clone(),
                        ..section.columns[y].clone()
                    },
                    lines: Vec::new(),
                },
            );
            let name = match series {
                Some(series) => describe(&series).unwrap_or_default(),
                None => section.columns[y].label.clone(),
            };
            let line = find_or_push(
                &mut panel.lines,
                |line| line.name == name,
                || Line {
                    name: name.clone(),
                    points: Vec::new(),
                },
            );
            let place = line.points.partition_point(|earlier| earlier.0 <= point.0);
            line.points.insert(place, point);
        }
        let has_line = |panel: &Panel| panel.lines.iter().any(|line| line.points.len() > 1);
        if panels.iter().any(has_line) {
            panels.retain(has_line);
        }
        panels
    }
}

fn axis_title(column: &Column, is_log: bool) -> String {
    column.label.clone() + if is_log { " (log scale)" } else { "" }
}

/// A cell out of its table, where a number needs its column's name.
fn describe(column: &Column, value: &Value) -> Option<String> {
    match value {
        Value::Missing => None,
        Value::Text(_) => Some(value.show(Unit::Text)),
        _ => Some(format!("{} {}", column.label, value.show(column.unit))),
    }
}

fn find_or_push<T>(list: &mut Vec<T>, is: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> &mut T {
    let at = list.iter().position(is).unwrap_or_else(|| {
        list.push(make());
        list.len() - 1
    });
    &mut list[at]
}
