//! What invites, identities and profiles share: TOML that says which it is, and in what format.
//!
//! They hold secrets, so no error here quotes a value.

use postroad_model::{Error, Result, bounded, error, refuse, text};
use serde::{Serialize, de::DeserializeOwned};

const FORMAT: i64 = 1;

/// Which file is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The credentials of a new computer.
    Invite,
    /// The credentials that a computer keeps in its data directory.
    Identity,
    /// The credentials of a user.
    Profile,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Invite => "invite",
            Self::Identity => "identity",
            Self::Profile => "profile",
        }
    }

    /// The error for a file that is of no use, with the way to get a sound one.
    fn unusable(self, cause: &str) -> Error {
        let copy = "use an exact copy of the file that was written";
        match self {
            Self::Invite => error!(
                InvalidCredentials,
                [InviteComputer],
                "{cause}; {copy} when the computer was invited"
            ),
            Self::Identity => error!(InvalidCredentials, "{cause}; put it back from a backup"),
            Self::Profile => {
                error!(InvalidCredentials, [AddUser], "{cause}; {copy} when the user was added")
            }
        }
    }

    /// The error for a file of this kind that is not as it was written.
    pub fn damaged(self, problem: &str) -> Error {
        self.unusable(&format!("the {} is damaged: {problem}", self.name()))
    }

    /// The text of a file, under a comment.
    pub fn write(self, comment: &str, fields: &impl Serialize) -> String {
        let comment: String = comment.lines().flat_map(|line| ["# ", line, "\n"]).collect();
        let fields = toml::to_string(fields).expect("credentials are a table of text");
        format!("{comment}postroad = \"{}\"\nformat = {FORMAT}\n{fields}", self.name())
    }

    /// Reads a file, in whichever encoding and with whichever line endings it was saved.
    pub fn read<T: DeserializeOwned>(self, saved: &[u8]) -> Result<T> {
        let name = self.name();
        let foreign = || self.unusable(&format!("the file is not a Postroad {name}"));
        let text = text::decode(saved).map_err(|_| foreign())?;
        bounded::check_toml(&text).map_err(|_| foreign())?;
        let table: toml::Table = text.parse().map_err(|cause: toml::de::Error| {
            let line = text::line_at(&text, cause.span().unwrap_or_default().start);
            if text.lines().any(|line| line.trim_start().starts_with("postroad =")) {
                self.damaged(&format!("line {line} is cut short or altered"))
            } else {
                foreign()
            }
        })?;
        match (table.get("postroad").and_then(toml::Value::as_str), self) {
            (Some(kind), _) if kind == name => {}
            (Some("invite"), Self::Profile) => refuse!(
                InvalidCredentials,
                [AddUser],
                "the file is an invite for a computer, not a profile; give it to `postroad serve --join`, and make a profile by adding a user"
            ),
            (Some("profile"), Self::Invite) => refuse!(
                InvalidCredentials,
                [UseProfile, InviteComputer],
                "the file is a user's profile, not an invite; use it as a profile, and make an invite"
            ),
            _ => return Err(foreign()),
        }
        match table.get("format").and_then(toml::Value::as_integer) {
            Some(FORMAT) => {}
            Some(format) => refuse!(
                UnsupportedVersion,
                "the {name} has format {format} and this program reads format {FORMAT}; upgrade it"
            ),
            None => return Err(self.damaged("it has no format number")),
        }
        table.try_into().map_err(|cause: toml::de::Error| {
            match cause.message().strip_prefix("missing field ") {
                Some(field) => self.damaged(&format!("{field} is missing")),
                None => self.damaged("a value is altered"),
            }
        })
    }
}

/// Serializes bytes as base64, for `#[serde(with)]`.
pub mod base64 {
    use ::base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        let text = String::deserialize(from)?;
        BASE64_STANDARD.decode(text).map_err(|_| D::Error::custom("not base64"))
    }
}
