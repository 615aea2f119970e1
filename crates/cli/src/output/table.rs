//! Shows JSON items to people. A field's name says how its value is shown.

use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use postroad_model::text::{self, escape_control};
use serde_json::Value;

/// The heading of each column, and the field that it shows.
pub(crate) type Columns = [(&'static str, &'static str)];

/// A column whose every cell is absent is left out.
pub(crate) fn table(items: &[Value], columns: &Columns) -> String {
    let filled = |field: &str| items.iter().any(|item| cell(field, &item[field]) != ABSENT);
    let columns: Vec<_> = columns.iter().filter(|(_, field)| filled(field)).collect();
    let mut table = Table::new();
    table.set_header(columns.iter().map(|(heading, _)| heading));
    for item in items {
        table.add_row(columns.iter().map(|(_, field)| cell(field, &item[field])));
    }
    for (column, (_, field)) in table.column_iter_mut().zip(&columns) {
        if items.iter().any(|item| item[field].is_number()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    render(table)
}

/// Every field of an item, one a line.
pub(crate) fn details(item: &Value) -> String {
    let mut table = Table::new();
    for (field, value) in item.as_object().into_iter().flatten() {
        let name = field.trim_end_matches("_seconds").replace('_', " ");
        table.add_row([escape_control(&name).into_owned(), cell(field, value)]);
    }
    render(table)
}

fn render(mut table: Table) -> String {
    table.load_preset(presets::NOTHING);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

const ABSENT: &str = "-";

fn cell(field: &str, value: &Value) -> String {
    let is_size = ["bytes", "quota", "size"].iter().any(|ending| field.ends_with(ending))
        || field.starts_with("bytes_");
    let shown = match value {
        Value::Null => String::new(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
        Value::Number(number) if field.ends_with("_seconds") => span(
            number.as_f64().and_then(|s| Duration::try_from_secs_f64(s).ok()).unwrap_or_default(),
        ),
        Value::Number(number) if is_size => text::size(number.as_u64().unwrap_or_default()),
        Value::Number(number) => number.to_string(),
        Value::String(time) if field.ends_with("_at") || field == "since" => match time
            .split_once('.')
        {
            Some((whole_seconds, _)) => escape_control(&format!("{whole_seconds}Z")).into_owned(),
            None => escape_control(time).into_owned(),
        },
        Value::String(text) => escape_control(text).into_owned(),
        Value::Array(values) => {
            let separator = if values.iter().any(Value::is_object) { "\n" } else { ", " };
            values.iter().map(|value| cell(field, value)).collect::<Vec<_>>().join(separator)
        }
        // Users choose these names, so they say nothing of how a value is shown.
        Value::Object(headers) if field == "headers" => {
            let line = |(name, value): (&String, &Value)| {
                let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                escape_control(&format!("{name}={value}")).into_owned()
            };
            headers.iter().map(line).collect::<Vec<_>>().join("\n")
        }
        Value::Object(fields) => {
            let pair = |(name, value): (&String, &Value)| {
                format!("{}: {}", escape_control(name), cell(name, value))
            };
            fields.iter().map(pair).collect::<Vec<_>>().join(", ")
        }
    };
    if shown.is_empty() { ABSENT.into() } else { shown }
}

/// A duration in its two largest units, such as `3h 20m`.
pub(crate) fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let two = |large: u64, unit: &str, small: u64, next: &str| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit} {small}{next}"),
    };
    match seconds {
        0 if duration.as_millis() < 10 => format!("{:.1}ms", duration.as_secs_f64() * 1e3),
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{seconds}s"),
        60..3600 => two(seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => two(seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => two(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tables_align_and_show_units_and_leave_out_empty_columns() {
        let items = [
            json!({ "path": "a\x1b[2J", "bytes": 1536, "age_seconds": 3725.5, "note": null }),
            json!({ "path": "b", "bytes": 0, "age_seconds": null, "note": "" }),
        ];
        let columns =
            [("PATH", "path"), ("SIZE", "bytes"), ("AGE", "age_seconds"), ("NOTE", "note")];
        let lines = [
            r"PATH           SIZE    AGE",
            r"a\u{1b}[2J  1.5 KiB  1h 2m",
            r"b               0 B      -",
        ];
        assert_eq!(table(&items, &columns).lines().collect::<Vec<_>>(), lines);
    }
}
