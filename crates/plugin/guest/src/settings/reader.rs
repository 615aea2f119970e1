//! The serde deserializer of settings.

use std::collections::BTreeMap;
use std::vec;

use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor};

use super::error::Error;

type Result<T> = std::result::Result<T, Error>;

/// A key with its value, and the settings whose keys go on from it after a dot.
#[derive(Clone, Default)]
pub(super) struct Setting<'a> {
    pub(super) key: String,
    pub(super) value: Option<&'a str>,
    /// The rest of each key, and its value.
    below: Vec<(&'a str, &'a str)>,
}

/// How a field or a variant is written as a setting: in lower case, with hyphens.
pub(super) fn spelt(name: &str) -> String {
    let mut spelt = String::new();
    let mut after_lower = false;
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && after_lower {
            spelt.push('-');
        }
        after_lower = letter.is_ascii_lowercase();
        spelt.push(if letter == '_' { '-' } else { letter.to_ascii_lowercase() });
    }
    spelt
}

fn choices(names: &[&str]) -> String {
    names.iter().map(|name| spelt(name)).collect::<Vec<_>>().join(", ")
}

impl<'a> Setting<'a> {
    pub(super) fn all(settings: &'a [(String, String)]) -> Self {
        let below = settings.iter().map(|(key, value)| (&**key, &**value)).collect();
        Self { below, ..Self::default() }
    }

    fn leaf(key: String, value: &'a str) -> Self {
        Self { key, value: Some(value), below: Vec::new() }
    }

    pub(super) fn key_of(&self, rest: &str) -> String {
        if self.key.is_empty() { rest.into() } else { format!("{}.{rest}", self.key) }
    }

    fn text(&self) -> Result<&'a str> {
        match self.below.first() {
            None => Ok(self.value.unwrap_or_default()),
            Some((rest, _)) => Err(Error::Worded(format!(
                "`{}` is not a setting; try `{}`",
                self.key_of(rest),
                self.key
            ))),
        }
    }

    fn parsed<T>(&self, form: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        parse(self.text()?.trim()).ok_or_else(|| Error::MustBe(form.into()))
    }

    fn needs_name(&self) -> Error {
        Error::Worded(format!("`{0}` needs a name after it, like `{0}.NAME`", self.key))
    }

    /// The settings below, by the next part of their keys.
    fn parts(&self) -> BTreeMap<&'a str, Self> {
        let mut parts = BTreeMap::new();
        for &(key, value) in &self.below {
            let (name, rest) = key.split_once('.').map_or((key, None), |(a, b)| (a, Some(b)));
            let empty = || Self { key: self.key_of(name), ..Self::default() };
            let part = parts.entry(name).or_insert_with(empty);
            match rest {
                Some(rest) => part.below.push((rest, value)),
                None => part.value = Some(value),
            }
        }
        parts
    }

    fn fields(&self, fields: &'static [&'static str]) -> Result<Vec<(&'a str, Self)>> {
        let key = &self.key;
        if self.value.is_some() {
            return Err(Error::Worded(if fields.iter().any(|field| spelt(field) == *key) {
                format!("`{key}` needs a name before it, like `first.{key}`")
            } else {
                format!("`{key}` needs a dot after it, and one of {}", choices(fields))
            }));
        }
        let field = |(name, part): (&str, Self)| match fields
            .iter()
            .find(|field| **field == name || spelt(field) == name)
        {
            Some(field) => Ok((*field, part)),
            None => Err(Error::Worded(match fields {
                [] => format!("`{}` is not a setting; this plugin has none", part.key),
                _ => format!("`{}` is not a setting; choose from {}", part.key, choices(fields)),
            })),
        };
        self.parts().into_iter().map(field).collect()
    }

    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.clone()).map_err(|error| Error::Worded(error.in_words(&self)))
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let text = self.text()?.trim();
            visitor.$visit(text.parse().map_err(|_| {
                Error::MustBe(match (text.parse::<i128>(), <$type>::MIN, <$type>::MAX) {
                    (Ok(_), min, max) => format!("a whole number from {min} to {max}"),
                    (Err(_), ..) => "a whole number".into(),
                })
            })?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Setting<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.value {
            Some(_) => self.deserialize_str(visitor),
            None => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(self.parsed(
            "true or false",
            |text| match &*text.to_ascii_lowercase() {
                "true" | "yes" | "on" => Some(true),
                "false" | "no" | "off" => Some(false),
                _ => None,
            },
        )?)
    }

    whole_numbers! {
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64,
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64,
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let finite = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        visitor.visit_f64(self.parsed("a number", finite)?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.fields(&[])?;
        visitor.visit_unit()
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let variant = self.parsed(&format!("one of {}", choices(variants)), |text| {
            variants.iter().find(|variant| spelt(variant) == spelt(text))
        })?;
        visitor.visit_enum(variant.into_deserializer())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let items: Vec<_> = match self.value {
            Some(_) => {
                let items = self.text()?.split(',').map(str::trim).filter(|item| !item.is_empty());
                items.map(|item| Self::leaf(self.key.clone(), item)).collect()
            }
            None => {
                let pair = |&pair| Self { key: self.key.clone(), value: None, below: vec![pair] };
                self.below.iter().map(pair).collect()
            }
        };
        visitor.visit_seq(Items(items.into_iter()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        let [(name, value)] = self.below[..] else { return Err(self.needs_name()) };
        let pair = [name, value].map(|text| Self::leaf(self.key_of(name), text));
        visitor.visit_seq(Items(Vec::from(pair).into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.value.is_some() {
            return Err(self.needs_name());
        }
        visitor.visit_map(Members(Vec::from_iter(self.parts()).into_iter(), Self::default()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        // This is how the standard `Duration` asks.
        if (name, fields) == ("Duration", &["secs", "nanos"]) {
            let form = "a duration like 90s or 1h 30m";
            let duration = self.parsed(form, |text| humantime::parse_duration(text).ok())?;
            let parts = [duration.as_secs(), duration.subsec_nanos().into()];
            return visitor.visit_seq(SeqDeserializer::new(parts.into_iter()));
        }
        visitor.visit_map(Members(self.fields(fields)?.into_iter(), Self::default()))
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit tuple_struct identifier ignored_any
    }
}

struct Items<'a>(vec::IntoIter<Setting<'a>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.next().map(|item| item.read(seed)).transpose()
    }
}

/// Those that are left, and the one whose name was just read.
struct Members<'a>(vec::IntoIter<(&'a str, Setting<'a>)>, Setting<'a>);

impl<'de> de::MapAccess<'de> for Members<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((name, member)) = self.0.next() else { return Ok(None) };
        self.1 = member;
        Setting::leaf(self.1.key.clone(), name).read(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        std::mem::take(&mut self.1).read(seed)
    }
}
