//! What follows from the declaration of a property.

use bytes::Bytes;

use crate::{
    Result, limits,
    property_list::{PropertyList, SetBy, Tag},
    refuse,
};

/// A declared property, without its type.
pub(super) struct Declaration {
    pub(super) tag: Tag,
    pub(super) json_name: &'static str,
    pub(super) max_bytes: usize,
    pub(super) is_readable: fn(Bytes) -> bool,
}

impl Declaration {
    fn check(&self, value: Bytes) -> Result<()> {
        let Self { json_name, max_bytes, .. } = *self;
        if value.len() > max_bytes {
            refuse!(
                LimitExceeded,
                "{json_name} has {} bytes and the limit is {max_bytes}; shorten it",
                value.len()
            );
        }
        if !(self.is_readable)(value) {
            refuse!(InvalidArgument, "the value of {json_name} is damaged; set it again");
        }
        Ok(())
    }
}

/// A value that fails its check counts as unknown, since a later version may have raised the limit.
pub(super) fn is_known(declarations: [&[Declaration]; 2], tag: Tag, value: &Bytes) -> bool {
    find(declarations, tag).is_some_and(|known| known.check(value.clone()).is_ok())
}

fn find(declarations: [&[Declaration]; 2], tag: Tag) -> Option<&Declaration> {
    declarations.into_iter().flatten().find(|known| known.tag == tag)
}

/// Checks what a sender has listed against the limits. Unknown properties pass.
pub(super) fn check_senders(declarations: [&[Declaration]; 2], list: &PropertyList) -> Result<()> {
    let senders = list.iter().filter(|(tag, _)| tag.set_by() == SetBy::Sender);
    for (earlier, (tag, value)) in senders.enumerate() {
        if earlier == limits::LISTED_PROPERTIES {
            refuse!(
                LimitExceeded,
                "the message lists more than {earlier} properties; remove some from unknown_properties"
            );
        }
        if let Some(known) = find(declarations, tag) {
            known.check(value)?;
        }
    }
    Ok(())
}

pub(super) const fn tags_differ([one, other]: [&[Declaration]; 2]) -> bool {
    match (one, other) {
        ([], []) => true,
        ([], _) => tags_differ([other, one]),
        ([first, rest @ ..], _) => {
            lacks(rest, first.tag) && lacks(other, first.tag) && tags_differ([rest, other])
        }
    }
}

const fn lacks(declarations: &[Declaration], tag: Tag) -> bool {
    let [first, rest @ ..] = declarations else { return true };
    first.tag.number() != tag.number() && lacks(rest, tag)
}

/// Gives each property a builder on `Draft`, an accessor on `Message` and on `PropertyList`, a
/// check of its limit, and a field with a schema in the message's JSON.
///
/// Nothing else needs to know of it: the codecs, the signature, the size and the idempotency
/// digest work on the list's bytes.
macro_rules! declare_properties {
    ($(
        $(#[doc = $doc:literal])+
        $(#[cfg($cfg:meta)])?
        $name:ident: $kind:ty {
            tag: $number:literal,
            set_by: $set_by:ident,
            essential: $essential:literal,
            max_bytes: $max_bytes:expr,
            json: $json:literal $(,)?
        }
    )*) => {
        const DECLARATIONS: [&[Declaration]; 2] = [listed::DECLARATIONS, &[$(
            $(#[cfg($cfg)])?
            Declaration {
                tag: Tag::new($number, SetBy::$set_by, $essential),
                json_name: $json,
                max_bytes: $max_bytes,
                is_readable: |value| <$kind as PropertyValue>::decode(value).is_some(),
            },
        )*]];

        const _: () = assert!(
            declare::tags_differ(DECLARATIONS),
            "two properties have the same tag"
        );

        impl PropertyList {
            /// The properties that this version has not declared, or whose value it cannot read.
            pub fn unknown(&self) -> impl Iterator<Item = (Tag, bytes::Bytes)> {
                self.iter().filter(|(tag, value)| !declare::is_known(DECLARATIONS, *tag, value))
            }

            pub(crate) fn check(&self) -> Result<()> {
                declare::check_senders(DECLARATIONS, self)
            }
        }

        impl PropertyList {$(
            $(#[doc = $doc])+
            $(#[cfg($cfg)])?
            pub fn $name(&self) -> Option<$kind> {
                let value = self.get(Tag::new($number, SetBy::$set_by, $essential));
                value.filter(|value| value.len() <= $max_bytes).and_then(PropertyValue::decode)
            }
        )*}

        impl Message {$(
            $(#[doc = $doc])+
            $(#[cfg($cfg)])?
            pub fn $name(&self) -> Option<$kind> {
                self.properties().property_list.$name()
            }
        )*}

        impl Draft {$(
            declare_properties! { @documented_if_set_by $set_by
                $(#[doc = $doc])+
                $(#[cfg($cfg)])?
                #[must_use]
                pub fn $name(mut self, $name: impl Into<$kind>) -> Self {
                    let tag = Tag::new($number, SetBy::$set_by, $essential);
                    self.property_list.set_or_remove(tag, &<$kind as PropertyValue>::encode($name.into()));
                    self
                }
            }
        )*}

        /// The declared properties, as fields of the message's JSON.
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        pub(crate) struct DeclaredJson {$(
            $(#[doc = $doc])+
            $(#[cfg($cfg)])?
            #[serde(rename = $json)]
            $name: set_by::$set_by<Option<$kind>>,
        )*}

        impl DeclaredJson {
            pub(crate) fn new(list: &PropertyList) -> Self {
                Self {$(
                    $(#[cfg($cfg)])?
                    $name: list.$name().into(),
                )*}
            }

            /// Sets those that were read from JSON.
            pub(crate) fn add_to(self, mut draft: Draft) -> Draft {
                $(
                    $(#[cfg($cfg)])?
                    if let Some(value) = self.$name.given().flatten() {
                        draft = draft.$name(value);
                    }
                )*
                draft
            }
        }
    };

    (@documented_if_set_by Sender $($builder:tt)*) => { $($builder)* };
    (@documented_if_set_by Source $($builder:tt)*) => { #[doc(hidden)] $($builder)* };
}
pub(super) use declare_properties;
