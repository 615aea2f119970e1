//! A table with fixed keys. Its list of keys reads it, writes it and gives its schema.

use postroad_model::Result;
use serde_json::{Map, Value, json};

use super::{
    forms::{Definitions, Form, Switch},
    node::Node,
};
use crate::values::closest;

pub(super) struct Key<T> {
    pub(super) name: &'static str,
    pub(super) about: &'static str,
    pub(super) read: fn(&mut T, Node<'_>) -> Result<()>,
    pub(super) write: fn(&T) -> Option<Value>,
    pub(super) schema: fn(&mut Definitions) -> Value,
    /// What its `no_` form does, if it has one.
    pub(super) clear: Option<fn(&mut T)>,
}

pub(super) trait Table: Sized {
    const NAME: &str;
    /// Where the table is in a file, as in "put it ...".
    const PLACE: &str;
    /// The key that it must have.
    const REQUIRED: Option<&str> = None;
    /// Whether a text stands for a table with only that key.
    const HAS_SHORT_FORM: bool = false;
    /// Not for a table with a header, since TOML lets none be added to a list in brackets.
    const IS_WRITTEN_SHORT: bool = false;

    fn blank() -> Self;

    /// In the order in which they take effect.
    fn keys() -> Vec<Key<Self>>;

    /// Runs after each key, so that a mistake gets the line of the key that made it.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// Runs after the last key.
    fn finish(&self, _: Node<'_>) -> Result<()> {
        Ok(())
    }

    fn unique_name(&self) -> Option<String> {
        None
    }
}

/// The table's place, if it has this key.
pub(super) fn place_of<T: Table>(key: &str) -> Option<&'static str> {
    T::keys().iter().any(|it| it.name == key).then_some(T::PLACE)
}

impl<T: Table> Form for T {
    type Value = T;

    fn read(node: Node<'_>) -> Result<T> {
        let (keys, name, place) = (T::keys(), T::NAME, T::PLACE);
        let entries = match (node.entries(), T::REQUIRED) {
            (Some(entries), _) => entries,
            (None, Some(key)) if T::HAS_SHORT_FORM => vec![Node { key, ..node }],
            _ => return Err(node.bad_value(format_args!("this is no table; put its keys {place}"))),
        };
        let mut given = vec![None; keys.len()];
        for entry in entries {
            let (at, clear) = find(&keys, entry)?;
            if let Some((first, _)) = given[at].replace((entry, clear)) {
                let (key, line) = (first.key, first.line());
                return Err(entry.bad_value(format_args!("line {line} has {key} too; keep one")));
            }
        }
        let mut table = T::blank();
        for (key, given) in keys.iter().zip(given) {
            match given {
                Some((entry, None)) => (key.read)(&mut table, entry)?,
                Some((entry, Some(clear))) if Switch::read(entry)? => clear(&mut table),
                None if T::REQUIRED == Some(key.name) => {
                    let (key, about) = (key.name, key.about.to_lowercase());
                    let problem = format!("the {name} has no {key}; give it {about}");
                    return Err(node.mistake(problem.trim_end_matches('.')));
                }
                _ => continue,
            }
            table.verify().map_err(|cause| given.map_or(node, |it| it.0).mistake(cause))?;
        }
        table.finish(node).map(|()| table)
    }

    /// It leaves out what a table without the key has too.
    fn write(table: &T) -> Value {
        let blank = T::blank();
        let entry = |key: Key<T>| {
            let value = (key.write)(table)?;
            let is_usual = (key.write)(&blank).as_ref() == Some(&value);
            (!is_usual || T::REQUIRED == Some(key.name)).then(|| (key.name.to_owned(), value))
        };
        let entries: Map<_, _> = T::keys().into_iter().filter_map(entry).collect();
        match entries.values().next() {
            Some(only) if T::IS_WRITTEN_SHORT && entries.len() == 1 => only.clone(),
            _ => entries.into(),
        }
    }

    fn schema(definitions: &mut Definitions) -> Value {
        let own = format!("#/definitions/{}", T::NAME);
        // Other spellings are patterns, so that an editor offers each key once.
        let (mut keys, mut spellings, mut cleared) = (Map::new(), Map::new(), Vec::new());
        for Key { name, about, schema, clear, .. } in T::keys() {
            let (mut schema, pattern) = (schema(definitions), name.replace('_', "[-_]"));
            schema["description"] = about.into();
            keys.insert(name.into(), schema);
            if name.contains('_') {
                let same = json!({ "$ref": format!("{own}/properties/{name}") });
                spellings.insert(format!("^{pattern}$"), same);
            }
            cleared.extend(clear.map(|_| pattern));
        }
        if !cleared.is_empty() {
            spellings
                .insert(format!("^no[-_]({})$", cleared.join("|")), Switch::schema(definitions));
        }
        let table = json!({
            "type": if T::HAS_SHORT_FORM { json!(["object", "string"]) } else { json!("object") },
            "required": Vec::from_iter(T::REQUIRED),
            "properties": keys,
            "patternProperties": spellings,
            "additionalProperties": false,
        });
        definitions.insert(T::NAME.into(), table);
        json!({ "$ref": own })
    }

    fn identity(table: &T) -> Option<String> {
        table.unique_name()
    }
}

type Found<T> = (usize, Option<fn(&mut T)>);

/// The position of an entry's key and, for a `no_` form, what that does.
fn find<T: Table>(keys: &[Key<T>], entry: Node<'_>) -> Result<Found<T>> {
    let plain = entry.key.trim().to_ascii_lowercase().replace('-', "_");
    for (at, key) in keys.iter().enumerate() {
        if key.name == plain {
            return Ok((at, None));
        } else if key.clear.is_some() && plain.strip_prefix("no_") == Some(key.name) {
            return Ok((at, key.clear));
        }
    }
    let known = Vec::from_iter(keys.iter().map(|key| key.name));
    let cure = match ((entry.source.home_of)(&plain), closest(&plain, known.iter().copied())) {
        (Some(place), _) => format!("it belongs {place}"),
        (None, Some(likely)) => format!("did you mean {likely}?"),
        (None, None) => format!("use one of {}", known.join(", ")),
    };
    Err(entry.mistake(format_args!("{:?} is not a key of the {}; {cure}", entry.key, T::NAME)))
}
