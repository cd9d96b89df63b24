//! The report for programs. Fields may be added to a format; none changes or goes.

use serde_json::{Map, Value as Json, json};

use crate::{Report, Section, Value};

const FORMAT: u32 = 1;

impl Report {
    /// The report as JSON. Figures are unrounded and in their column's unit.
    pub fn to_json(&self) -> String {
        let report = json!({
            "format": FORMAT,
            "title": self.title,
            "arguments": self.arguments,
            "started": self.started,
            "unfinished": self.unfinished,
            "notes": self.notes,
            "machine": self.machine.to_json(),
            "sections": Json::from_iter(self.sections.iter().map(section)),
        });
        format!("{report:#}\n")
    }
}

fn section(section: &Section) -> Json {
    let columns = section.columns.iter().map(
        |column| json!({ "key": column.key, "label": column.label, "unit": column.unit.name() }),
    );
    let keys = || section.columns.iter().map(|column| column.key.clone());
    let rows = (section.rows.iter()).map(|row| Map::from_iter(keys().zip(row.iter().map(cell))));
    json!({
        "id": section.id,
        "title": section.title,
        "notes": section.notes,
        "columns": Json::from_iter(columns),
        "rows": Json::from_iter(rows),
    })
}

fn cell(value: &Value) -> Json {
    match *value {
        Value::Missing => Json::Null,
        Value::Text(ref text) => json!(text),
        // Counts are written without a fraction, so that they can be read as integers.
        Value::Number(figure) if (figure as u64) as f64 == figure => json!(figure as u64),
        Value::Number(figure) => json!(figure),
        Value::Spread { median, low, high } => {
            json!({ "median": median, "low": low, "high": high })
        }
    }
}
