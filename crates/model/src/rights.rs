use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, limits, name::check_computer_name, refuse};

/// A user of the cluster: `name@computer`, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct User(Arc<str>);

impl User {
    /// The user who can read a computer's data directory.
    pub const ADMIN: &str = "admin";
    /// The sender of what a computer itself writes, such as reports.
    pub const SYSTEM: &str = "system";
    /// The sender of what arrives over SRMP.
    pub const SRMP: &str = "srmp";

    /// The user `name` of `computer`.
    pub fn new(name: &str, computer: &str) -> Result<Self> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.is_empty()
            || name.len() > limits::USER_NAME_CHARACTERS
            || !name.chars().all(allowed)
        {
            refuse!(
                InvalidName,
                "{name:?} is not a user name; use 1 to {} letters, digits, '-', '_' and '.'",
                limits::USER_NAME_CHARACTERS
            );
        }
        check_computer_name(computer)?;
        Ok(Self([name, "@", computer].concat().to_ascii_lowercase().into()))
    }

    /// The part before the `@`.
    pub fn name(&self) -> &str {
        self.0.split_once('@').map_or("", |(name, _)| name)
    }

    /// The computer that the user was made on.
    pub fn computer(&self) -> &str {
        self.0.split_once('@').map_or("", |(_, computer)| computer)
    }

    /// The whole of `name@computer`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl FromStr for User {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().split_once('@') {
            Some((name, computer)) => Self::new(name, computer),
            None => refuse!(InvalidName, "{text:?} is not a user; write name@computer"),
        }
    }
}

/// Whom a right is allowed or denied to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Principal {
    /// `*`: the users of every member.
    Everyone,
    /// `*@computer`: the users of one member.
    UsersOf(String),
    /// `name@computer`.
    User(User),
}

impl Principal {
    /// Parses a principal, taking a bare name for a user of `computer`.
    pub fn parse_on(text: &str, computer: &str) -> Result<Self> {
        match text.trim() {
            name if name != "*" && !name.contains('@') => User::new(name, computer).map(Self::User),
            principal => principal.parse(),
        }
    }

    /// Whether the principal stands for this user.
    pub fn covers(&self, user: &User) -> bool {
        match self {
            Self::Everyone => true,
            Self::UsersOf(computer) => user.computer() == computer,
            Self::User(named) => named == user,
        }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everyone => f.write_str("*"),
            Self::UsersOf(computer) => write!(f, "*@{computer}"),
            Self::User(user) => user.fmt(f),
        }
    }
}

impl FromStr for Principal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if text == "*" || text == "*@*" {
            return Ok(Self::Everyone);
        }
        match text.strip_prefix("*@") {
            Some(computer) => {
                check_computer_name(computer).map(|()| Self::UsersOf(computer.to_ascii_lowercase()))
            }
            None => text.parse().map(Self::User),
        }
    }
}

/// Something a user may do with a queue or with a computer's own queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Right {
    /// See properties and permissions, but no message.
    Read,
    /// See messages without removing them, in the journal too.
    Peek,
    /// Peek, receive, move and purge. On a computer: its dead letters.
    Receive,
    /// Send.
    Send,
    /// Peek and receive in the journal.
    ReceiveJournal,
    /// Read, change properties and permissions, and delete.
    Manage,
    /// On a computer: create queues.
    Create,
}

impl Right {
    /// Every right that a queue has.
    pub const OF_QUEUE: &[Self] =
        &[Self::Read, Self::Peek, Self::Receive, Self::Send, Self::ReceiveJournal, Self::Manage];
    /// Every right that a computer has.
    pub const OF_COMPUTER: &[Self] =
        &[Self::Read, Self::Peek, Self::Receive, Self::ReceiveJournal, Self::Manage, Self::Create];
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Peek => "peek",
            Self::Receive => "receive",
            Self::Send => "send",
            Self::ReceiveJournal => "receive-journal",
            Self::Manage => "manage",
            Self::Create => "create",
        })
    }
}

impl FromStr for Right {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_ascii_lowercase().replace('_', "-");
        match Self::OF_QUEUE.iter().chain(Self::OF_COMPUTER).find(|right| right.to_string() == name)
        {
            Some(right) => Ok(*right),
            None => refuse!(
                InvalidArgument,
                "{text:?} is not a right; use read, peek, receive, send, receive-journal, manage or create"
            ),
        }
    }
}

/// What one principal is allowed and denied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Permission {
    /// Whom the entry is about.
    pub principal: Principal,
    /// Rights that they have, unless an entry denies them.
    pub allow: Vec<Right>,
    /// Rights that they lack, whatever else allows them.
    pub deny: Vec<Right>,
}

impl Permission {
    #[doc(hidden)]
    pub fn allowing(principal: Principal, rights: &[Right]) -> Self {
        Self { principal, allow: rights.to_vec(), deny: Vec::new() }
    }
}

/// What to do with some rights of a principal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RightsChange {
    /// Allow them.
    Grant,
    /// Deny them.
    Deny,
    /// Neither allow nor deny them.
    Revoke,
}
