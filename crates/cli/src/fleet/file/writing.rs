//! Lays a set-up out as people write it: a header for each group and part, and all else on one line.

use serde_json::Value;

use crate::output::json_line;

/// Groups and their parts.
const HEADER_LEVELS: usize = 2;

pub(super) fn document(table: &Value) -> String {
    let mut text = String::new();
    add_table(&mut text, table, &[]);
    text
}

fn add_table(text: &mut String, table: &Value, path: &[&str]) {
    let has_headers = |value: &Value| path.len() < HEADER_LEVELS && value[0].is_object();
    let entries = table.as_object().into_iter().flatten();
    let (parts, plain): (Vec<_>, Vec<_>) = entries.partition(|(_, value)| has_headers(value));
    text.extend(plain.into_iter().map(|entry| pair(entry) + "\n"));
    for (key, items) in parts {
        let path = [path, &[key]].concat();
        for item in items.as_array().into_iter().flatten() {
            *text += &format!("\n[[{}]]\n", path.join("."));
            add_table(text, item, &path);
        }
    }
}

fn pair((key, value): (&String, &Value)) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let is_bare = !key.is_empty() && key.chars().all(is_bare);
    format!(
        "{} = {}",
        if is_bare { key.clone() } else { inline(&key.as_str().into()) },
        inline(value)
    )
}

fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(inline)).join(", ")),
        Value::Object(keys) => {
            format!("{{ {} }}", Vec::from_iter(keys.iter().map(pair)).join(", "))
        }
        // Its JSON is TOML too, and spells out what a terminal would act on.
        _ => json_line(value).trim_end().to_owned(),
    }
}
