//! Properties that this version has not declared, as JSON shows and reads them.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::fields::Fields;
use crate::{
    Result, error,
    json_value::{Base64, BySender},
    lenient::{self, Lenient, shown},
    limits,
    property_list::{PropertyList, SetBy, Tag},
    refuse,
};

/// A property that is carried without being understood.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
pub(super) struct UnknownProperty {
    /// The number of the property.
    tag: BySender<u32>,
    /// Who set it. A send ignores those that a source set.
    set_by: BySender<SetBy>,
    /// Whether a target that does not know it refuses the message.
    essential: BySender<bool>,
    /// Its value.
    value_base64: BySender<Base64>,
}

pub(super) fn of(list: &PropertyList) -> Vec<UnknownProperty> {
    let show = |(tag, value): (Tag, _)| UnknownProperty {
        tag: tag.number().into(),
        set_by: tag.set_by().into(),
        essential: tag.is_essential().into(),
        value_base64: Base64(value).into(),
    };
    list.unknown().map(show).collect()
}

/// Adds those that a sender set.
pub(super) fn add_to(list: &mut PropertyList, mut unknown: Vec<UnknownProperty>) -> Result<()> {
    unknown.retain(|property| property.set_by != SetBy::Source.into());
    // Each addition copies the list, so a long one is refused before the work is done.
    if unknown.len() > limits::LISTED_PROPERTIES {
        refuse!(
            LimitExceeded,
            "unknown_properties has {} entries and the limit is {}; remove some",
            unknown.len(),
            limits::LISTED_PROPERTIES
        );
    }
    for UnknownProperty { tag, essential, value_base64, .. } in unknown {
        let (Some(number), Some(Base64(value))) = (tag.given(), value_base64.given()) else {
            refuse!(InvalidArgument, "unknown_properties: give each a tag and value_base64");
        };
        let tag = Tag::new(number, SetBy::Sender, essential.given().unwrap_or_default());
        if list.get(tag).is_some() {
            refuse!(InvalidArgument, "property {number} is given twice; keep one");
        }
        list.set(tag, &value);
    }
    Ok(())
}

/// Reads the list, which may be null or blank.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<UnknownProperty>, D::Error> {
    lenient::deserialize(from).map(Option::unwrap_or_default)
}

impl Lenient for Vec<UnknownProperty> {
    fn read(value: Value) -> Result<Self> {
        match value {
            Value::Array(entries) => entries.into_iter().map(read_entry).collect(),
            other => refuse!(InvalidArgument, "{} is not a list", shown(&other)),
        }
    }
}

fn read_entry(entry: Value) -> Result<UnknownProperty> {
    if !entry.is_object() {
        refuse!(InvalidArgument, "{} is not an object with a tag and value_base64", shown(&entry));
    }
    let mut fields =
        Fields::deserialize(entry).map_err(|cause| error!(InvalidArgument, "{cause}"))?;
    let property = fields.take()?;
    if let Some(name) = fields.into_unread() {
        refuse!(
            InvalidArgument,
            "a property has no field {}; it has tag, set_by, essential and value_base64",
            shown(&name.into())
        );
    }
    Ok(property)
}

impl Lenient for SetBy {
    fn read(value: Value) -> Result<Self> {
        match String::read(value)?.trim().to_ascii_lowercase().as_str() {
            "sender" => Ok(Self::Sender),
            "source" => Ok(Self::Source),
            other => refuse!(InvalidArgument, "{} is not sender or source", shown(&other.into())),
        }
    }
}
