//! Which of a table's figures a chart shows.

use crate::section::Column;
use crate::{Section, Unit, Value};

/// A line chart of a [`Section`]'s rows. Columns are named by their keys, and a row that lacks
/// either figure is left out.
#[derive(Clone, Debug)]
pub struct Chart {
    x: String,
    y: String,
    series: String,
    each: Vec<String>,
    pub(crate) log_x: bool,
    pub(crate) log_y: bool,
}

/// One picture of a chart.
pub(crate) struct Panel<'a> {
    /// What its rows have in common. It is empty if the chart has one panel for all rows.
    pub caption: String,
    pub x: &'a Column,
    pub y: &'a Column,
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
        Self {
            x: x.to_owned(),
            y: y.to_owned(),
            series: series.to_owned(),
            each: Vec::new(),
            log_x: false,
            log_y: false,
        }
    }

    /// Draws a panel for each value in this column, or, if called again, for each combination.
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

    pub(crate) fn keys(&self) -> impl Iterator<Item = &String> {
        [&self.x, &self.y, &self.series]
            .into_iter()
            .chain(&self.each)
    }

    pub(crate) fn panels<'a>(&self, section: &'a Section) -> Vec<Panel<'a>> {
        let [x, y, series] = [&self.x, &self.y, &self.series].map(|key| section.position(key));
        let each: Vec<usize> = self.each.iter().map(|key| section.position(key)).collect();
        let plottable = |value: &Value, log: bool| value.figure().filter(|&at| !log || at > 0.0);

        let mut panels = Vec::new();
        for row in &section.rows {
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
                    y: &section.columns[y],
                    lines: Vec::new(),
                },
            );
            let name = describe(&series).unwrap_or_default();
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
        panels
    }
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
