//! Draws a panel as SVG. Only figures go into it: names stay in the page around it.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::prelude::*;

use crate::chart::Panel;
use crate::{Chart, Unit};

pub(crate) const SIZE: (u32, u32) = (480, 280);
const MOST_TICKS: usize = 7;

/// Okabe and Ito's colours, which readers with a colour deficiency can tell apart, and a grey.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(140, 140, 140),
];

/// How the line with this number is drawn.
#[derive(Clone, Copy)]
pub(crate) struct Pen(pub usize);

impl Pen {
    pub fn colour(self) -> RGBColor {
        COLOURS[self.0 % COLOURS.len()]
    }

    /// Dashes tell lines apart once the colours have run out.
    pub fn is_dashed(self) -> bool {
        self.0 / COLOURS.len() % 2 == 1
    }
}

/// Draws the panel, with one pen for each of its lines.
pub(crate) fn svg(chart: &Chart, panel: &Panel, pens: &[Pen]) -> String {
    let points = || panel.lines.iter().flat_map(|line| &line.points);
    let x = Axis::through(points().map(|point| point.0).collect(), chart.log_x);
    let (least, most) = points().fold((f64::MAX, f64::MIN), |(least, most), point| {
        (least.min(point.1), most.max(point.1))
    });
    let y = if chart.log_y {
        Axis::powers(least, most, panel.y.unit)
    } else {
        Axis::from_zero(most, panel.y.unit)
    };

    let mut svg = String::new();
    let drawn: Result<(), Box<dyn std::error::Error>> = (|| {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut frame = ChartBuilder::on(&area)
            .margin(10)
            .margin_right(24)
            .x_label_area_size(22)
            .y_label_area_size(66)
            .build_cartesian_2d(x, y)?;
        frame
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(RGBColor(228, 228, 228))
            .axis_style(RGBColor(140, 140, 140))
            .label_style(("sans-serif", 15))
            .x_label_formatter(&|&at| panel.x.unit.show(at))
            .y_label_formatter(&|&at| panel.y.unit.show(at))
            .draw()?;
        // The first line goes on top.
        for (line, pen) in panel.lines.iter().zip(pens).rev() {
            let (points, stroke) = (line.points.iter().copied(), pen.colour().stroke_width(2));
            if pen.is_dashed() {
                frame.draw_series(DashedLineSeries::new(points.clone(), 6, 4, stroke))?;
            } else {
                frame.draw_series(LineSeries::new(points.clone(), stroke))?;
            }
            frame.draw_series(points.map(|at| Circle::new(at, 3, pen.colour().filled())))?;
        }
        Ok(area.present()?)
    })();
    drawn.expect("drawing into a string cannot fail");
    svg
}

/// An axis whose ticks are chosen here, since thread counts and sizes in bytes are not round in
/// the decimal sense.
struct Axis {
    range: Range<f64>,
    log: bool,
    ticks: Vec<f64>,
}

impl Axis {
    /// Spans the figures, with ticks at those that are far enough apart to be labelled.
    fn through(mut figures: Vec<f64>, log: bool) -> Self {
        figures.sort_by(f64::total_cmp);
        let range = figures[0]..figures[figures.len() - 1];
        let mut axis = Self {
            range,
            log,
            ticks: Vec::new(),
        };
        // From the right, so that the largest keeps its label.
        for figure in figures.into_iter().rev() {
            let apart = |&last: &f64| axis.share(last) - axis.share(figure) >= 0.11;
            if axis.ticks.last().is_none_or(apart) {
                axis.ticks.push(figure);
            }
        }
        axis
    }

    fn from_zero(most: f64, unit: Unit) -> Self {
        let most = if most > 0.0 { most } else { 1.0 };
        let least_step = most / (MOST_TICKS - 1) as f64;
        let step = if unit == Unit::Bytes {
            least_step.log2().ceil().exp2()
        } else {
            let decade = 10_f64.powf(least_step.log10().floor());
            let round = [1.0, 2.0, 5.0].map(|digit| digit * decade);
            let fits = round.into_iter().find(|&step| step >= least_step);
            fits.unwrap_or(10.0 * decade)
        };
        let step = if matches!(unit, Unit::Count | Unit::Bytes) {
            step.max(1.0)
        } else {
            step
        };
        let steps = (most / step).ceil();
        Self {
            range: 0.0..steps * step,
            log: false,
            ticks: (0..=steps as u32)
                .map(|nth| f64::from(nth) * step)
                .collect(),
        }
    }

    fn powers(least: f64, most: f64, unit: Unit) -> Self {
        let base: f64 = if unit == Unit::Bytes { 4.0 } else { 10.0 };
        let first = least.log(base).floor() as i32;
        let last = (most.log(base).ceil() as i32).max(first + 1);
        let stride = ((last - first) as usize).div_ceil(MOST_TICKS);
        Self {
            range: base.powi(first)..base.powi(last),
            log: true,
            ticks: (first..=last)
                .step_by(stride)
                .map(|power| base.powi(power))
                .collect(),
        }
    }

    /// How far along the axis `figure` is, from 0 to 1.
    fn share(&self, figure: f64) -> f64 {
        let [start, end, at] = [self.range.start, self.range.end, figure]
            .map(|figure| if self.log { figure.ln() } else { figure });
        if end > start {
            (at - start) / (end - start)
        } else {
            0.5
        }
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, figure: &f64, (first, last): (i32, i32)) -> i32 {
        first + (f64::from(last - first) * self.share(*figure)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        match hint.max_num_points() {
            0 => Vec::new(),
            _ => self.ticks.clone(),
        }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}
