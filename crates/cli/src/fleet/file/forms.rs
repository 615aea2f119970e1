//! The kinds of value that the file has. Each is read, written and described in one place.

use std::{collections::BTreeMap, fmt::Display, marker::PhantomData, str::FromStr, time::Duration};

use postroad_model::{OrderedBy, Privacy, Result, Right, Selector, lenient::Lenient};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toml::de::{DeValue, ValueDeserializer};

use super::node::Node;
use crate::values;

/// The schemas of the tables, by name.
pub(super) type Definitions = Map<String, Value>;

pub(super) trait Form {
    type Value;

    fn read(node: Node<'_>) -> Result<Self::Value>;

    fn write(value: &Self::Value) -> Value;

    /// Of the plain spelling. `read` takes others that can mean only the same.
    fn schema(definitions: &mut Definitions) -> Value;

    /// What no two items of a list may share.
    fn identity(_: &Self::Value) -> Option<String> {
        None
    }
}

/// Text in which spaces count.
pub(super) struct Text;

impl Form for Text {
    type Value = String;

    fn read(node: Node<'_>) -> Result<String> {
        match node.value.get_ref() {
            DeValue::Boolean(_) => Err(node.bad_value("this takes text; put it in quotes")),
            _ => node.text().map(Into::into),
        }
    }

    fn write(text: &String) -> Value {
        json!(text)
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({ "type": "string" })
    }
}

/// Text that is a `T`, without the spaces around it if `TRIMS`.
pub(super) struct Parsed<T, const TRIMS: bool = true>(PhantomData<T>);

pub(super) type Name = Parsed<String>;

impl<T: FromStr<Err: Display> + Display, const TRIMS: bool> Form for Parsed<T, TRIMS> {
    type Value = T;

    fn read(node: Node<'_>) -> Result<T> {
        let text = Text::read(node)?;
        let text = if TRIMS { text.trim() } else { &text };
        text.parse().map_err(|cause| node.bad_value(cause))
    }

    fn write(value: &T) -> Value {
        json!(value.to_string())
    }

    fn schema(definitions: &mut Definitions) -> Value {
        Text::schema(definitions)
    }
}

/// A selector, whose line is kept for a warning.
pub(super) struct Computers;

impl Form for Computers {
    type Value = Selector;

    fn read(node: Node<'_>) -> Result<Selector> {
        let selector = Parsed::<Selector>::read(node)?;
        node.source.selectors.borrow_mut().push((selector.clone(), node.offset()));
        Ok(selector)
    }

    fn write(selector: &Selector) -> Value {
        json!(selector)
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({ "type": "string", "examples": ["shop*", "tag:north"] })
    }
}

pub(super) struct Switch;

impl Form for Switch {
    type Value = bool;

    fn read(node: Node<'_>) -> Result<bool> {
        let word = node.text()?.trim().to_ascii_lowercase();
        match word.as_str() {
            "on" | "off" => Ok(word == "on"),
            _ => <bool as Lenient>::read(json!(word)).map_err(|_| {
                node.bad_value(format_args!("{word:?} is no switch; write true or false"))
            }),
        }
    }

    fn write(on: &bool) -> Value {
        json!(on)
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({ "type": "boolean" })
    }
}

pub(super) struct Whole<T, const MIN: i64, const MAX: i64>(PhantomData<T>);

pub(super) type Count = Whole<u64, 0, { i64::MAX }>;

impl<T: TryFrom<i64> + Serialize, const MIN: i64, const MAX: i64> Form for Whole<T, MIN, MAX> {
    type Value = T;

    fn read(node: Node<'_>) -> Result<T> {
        let text = node.text()?.trim();
        let number = match node.value.get_ref() {
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix()).ok(),
            _ => {
                let (sign, digits) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
                let amount = <u64 as Lenient>::read(json!(digits)).ok();
                amount.and_then(|amount| i64::try_from(amount).ok()).map(|amount| sign * amount)
            }
        };
        let fitting = number.filter(|number| (MIN..=MAX).contains(number));
        fitting.and_then(|number| number.try_into().ok()).ok_or_else(|| {
            node.bad_value(format_args!(
                "{text:?} is not a whole number from {MIN} to {MAX}; write one, in digits alone"
            ))
        })
    }

    fn write(number: &T) -> Value {
        json!(number)
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }
}

pub(super) struct Size;

impl Form for Size {
    type Value = u64;

    fn read(node: Node<'_>) -> Result<u64> {
        let text = node.text()?.trim();
        let (amount, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        if let Ok(bytes) = text.parse() {
            Ok(bytes)
        } else if unit.is_empty() || !node.value.get_ref().is_str() {
            Count::read(node)
        } else if <Duration as Lenient>::read(json!(amount)).is_err() && amount.contains('.') {
            Err(node.bad_value(format_args!(
                "the point in {text:?} may mark a fraction or thousands; write it like 1.5MiB or 1500MiB"
            )))
        } else {
            values::size(text).map_err(|cause| node.bad_value(cause))
        }
    }

    fn write(bytes: &u64) -> Value {
        let units = [(1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
        match in_largest_unit(u128::from(*bytes), &units) {
            // A size with a unit is read as a float, and a number of TOML has a sign.
            _ if *bytes >= 1 << f64::MANTISSA_DIGITS => json!(bytes.to_string()),
            Some(text) if *bytes > 0 => json!(text),
            _ => json!(bytes),
        }
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({ "type": ["string", "integer"], "minimum": 0, "examples": ["64KiB", "1GiB"] })
    }
}

pub(super) struct Span;

impl Form for Span {
    type Value = Duration;

    fn read(node: Node<'_>) -> Result<Duration> {
        values::duration(node.text()?).map_err(|cause| node.bad_value(cause))
    }

    fn write(span: &Duration) -> Value {
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        let units = units.map(|(millis, unit)| (millis * 1_000_000, unit));
        let text = in_largest_unit(span.as_nanos(), &units);
        json!(text.unwrap_or_else(|| humantime::format_duration(*span).to_string()))
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({ "type": "string", "examples": ["30s", "4d"] })
    }
}

fn in_largest_unit(amount: u128, units: &[(u128, &str)]) -> Option<String> {
    let (size, unit) = units.iter().find(|(size, _)| amount.is_multiple_of(*size))?;
    Some(format!("{}{unit}", amount / size))
}

/// A type whose values are words.
pub(super) trait Words: Copy + Serialize + 'static {
    const ALL: &[Self];

    fn find(word: &str, node: Node<'_>) -> Result<Self> {
        let all = Vec::from_iter(Self::ALL.iter().map(|it| json!(it)));
        let known = Vec::from_iter(all.iter().filter_map(Value::as_str));
        let plain = word.trim().to_lowercase().replace('_', "-");
        let found = known.iter().position(|known| *known == plain).map(|at| Self::ALL[at]);
        found.ok_or_else(|| {
            node.bad_value(match values::closest(&plain, known.iter().copied()) {
                Some(likely) => format!("{word:?} is not known; did you mean {likely}?"),
                None => format!("{word:?} is not known; use one of {}", known.join(", ")),
            })
        })
    }
}

impl Words for OrderedBy {
    const ALL: &[Self] = &[Self::Group, Self::Source];
}

impl Words for Privacy {
    const ALL: &[Self] = &[Self::Clear, Self::Either, Self::Encrypted];
}

impl Words for Right {
    const ALL: &[Self] = {
        use Right::*;
        &[Read, Peek, Receive, Send, ReceiveJournal, Manage, Create]
    };
}

pub(super) struct Word<T>(PhantomData<T>);

impl<T: Words> Form for Word<T> {
    type Value = T;

    fn read(node: Node<'_>) -> Result<T> {
        T::find(node.text()?, node)
    }

    fn write(word: &T) -> Value {
        json!(word)
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({ "enum": T::ALL })
    }
}

/// Commas may part them too, as in `queue grant`.
pub(super) struct Rights;

impl Form for Rights {
    type Value = Vec<Right>;

    fn read(node: Node<'_>) -> Result<Vec<Right>> {
        let mut rights = Vec::new();
        for item in node.items() {
            for word in item.text()?.split(',') {
                rights.push(Right::find(word, item)?);
            }
        }
        Ok(rights)
    }

    fn write(rights: &Vec<Right>) -> Value {
        json!(rights)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        List::<Word<Right>>::schema(definitions)
    }
}

/// TOML has no null, so `false` stands for none.
pub(super) struct OrNone<F>(PhantomData<F>);

impl<F: Form> Form for OrNone<F> {
    type Value = Option<F::Value>;

    fn read(node: Node<'_>) -> Result<Self::Value> {
        let is_none = node.text().is_ok_and(|text| text.trim().eq_ignore_ascii_case("false"));
        if is_none { Ok(None) } else { F::read(node).map(Some) }
    }

    fn write(value: &Self::Value) -> Value {
        value.as_ref().map_or(json!(false), F::write)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({ "anyOf": [F::schema(definitions), { "const": false }] })
    }
}

pub(super) struct List<F>(PhantomData<F>);

impl<F: Form> Form for List<F> {
    type Value = Vec<F::Value>;

    fn read(node: Node<'_>) -> Result<Self::Value> {
        let (mut values, mut seen) = (Vec::new(), BTreeMap::new());
        for item in node.items() {
            let value = F::read(item)?;
            if let Some(first) = F::identity(&value).and_then(|it| seen.insert(it, item)) {
                let (key, line) = (node.key, first.line());
                return Err(item.mistake(format_args!(
                    "this {key} entry repeats the one on line {line}; merge the two, or rename one"
                )));
            }
            values.push(value);
        }
        Ok(values)
    }

    fn write(values: &Self::Value) -> Value {
        values.iter().map(F::write).collect()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({ "type": "array", "items": F::schema(definitions) })
    }
}

/// A table whose keys the user chooses.
pub(super) struct ByName<F>(PhantomData<F>);

impl<F: Form> Form for ByName<F> {
    type Value = BTreeMap<String, F::Value>;

    fn read(node: Node<'_>) -> Result<Self::Value> {
        let entries = node.entries().ok_or_else(|| {
            node.bad_value(format_args!("this is no table; write {} = {{ NAME = ... }}", node.key))
        })?;
        entries.into_iter().map(|entry| Ok((entry.key.to_owned(), F::read(entry)?))).collect()
    }

    fn write(values: &Self::Value) -> Value {
        values.iter().map(|(name, value)| (name.clone(), F::write(value))).collect()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({ "type": "object", "additionalProperties": F::schema(definitions) })
    }
}

/// As the configuration file has them.
pub(super) struct PluginSettings;

impl Form for PluginSettings {
    type Value = BTreeMap<String, String>;

    fn read(node: Node<'_>) -> Result<Self::Value> {
        if !node.value.get_ref().is_table() {
            return ByName::<Text>::read(node);
        }
        let read =
            postroad_plugin::Settings::deserialize(ValueDeserializer::from(node.value.clone()));
        read.map(|settings| settings.0).map_err(|cause| node.mistake(cause.message().trim()))
    }

    fn write(settings: &Self::Value) -> Value {
        json!(settings)
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({ "type": "object", "additionalProperties": { "not": { "type": "array" } } })
    }
}
