//! A setting that names a property of messages.

use std::fmt;

use serde::{Deserialize, Deserializer};

use crate::{HeaderValue, Message, settings};

/// Written `sender`, `source-computer`, `destination`, `label`, `group`, `header:NAME` or
/// `field:PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Property {
    Sender,
    SourceComputer,
    Destination,
    Label,
    Group,
    Header(String),
    /// Of a JSON body, like `customer.id`.
    Field(String),
}

impl Property {
    /// Its text, unless that is absent or empty. Names, whose case does not matter, come in lower
    /// case.
    pub fn of(&self, message: &Message) -> Option<String> {
        let text = match self {
            Self::Sender => message.sender().to_lowercase(),
            Self::SourceComputer => message.source_computer().to_lowercase(),
            Self::Destination => message.destination().to_lowercase(),
            Self::Label => message.label().to_owned(),
            Self::Group => message.group()?,
            Self::Header(name) => message.header(name).map(HeaderValue::into_text)?,
            Self::Field(path) => message.field(path)?,
        };
        Some(text).filter(|text| !text.is_empty())
    }

    fn parse(text: &str) -> Option<Self> {
        let (kind, name) = text.split_once(':').unwrap_or((text, ""));
        Some(match (&*kind.trim().to_ascii_lowercase(), name.trim()) {
            ("sender", "") => Self::Sender,
            ("source-computer", "") => Self::SourceComputer,
            ("destination", "") => Self::Destination,
            ("label", "") => Self::Label,
            ("group", "") => Self::Group,
            (_, "") => return None,
            ("header", name) => Self::Header(name.into()),
            ("field", path) => Self::Field(path.into()),
            _ => return None,
        })
    }
}

impl<'de> Deserialize<'de> for Property {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let forms = "sender, source-computer, destination, label, group, header:NAME or field:PATH";
        settings::parsed(from, forms, Self::parse)
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sender => f.write_str("sender"),
            Self::SourceComputer => f.write_str("source-computer"),
            Self::Destination => f.write_str("destination"),
            Self::Label => f.write_str("label"),
            Self::Group => f.write_str("group"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Field(path) => write!(f, "field:{path}"),
        }
    }
}
