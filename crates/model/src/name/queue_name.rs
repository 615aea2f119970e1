//! A queue name, its parts, and its usual spelling.

use std::{fmt, net::IpAddr, sync::Arc};

use uuid::Uuid;

use crate::{ComputerId, Result};

/// The subqueue in which scheduled messages wait. No application can have one of this name.
pub const SCHEDULED: &str = "scheduled$";

/// The name of a queue, topic, journal, subqueue or dead-letter queue.
///
/// It parses from path names (`hq\private$\orders`), format names
/// (`DIRECT=OS:hq\private$\orders;JOURNAL`), the spellings of .NET (`hq\Journal$`, `Label:Orders`)
/// and short names (`orders@hq`, `orders:journal`). Case and surrounding spaces do not matter,
/// and `/` may stand for `\`.
///
/// ```
/// # use postroad_model::QueueName;
/// let name: QueueName = "orders@hq".parse()?;
/// assert_eq!(name.to_string(), r"hq\private$\orders");
/// assert_eq!(name, r"FormatName:Direct=OS:HQ\PRIVATE$\Orders".parse()?);
/// # Ok::<(), postroad_model::Error>(())
/// ```
#[derive(Clone)]
pub struct QueueName(Arc<Parts>);

struct Parts {
    locator: Locator,
    part: Part,
    text: String,
}

/// How a name finds its queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Locator {
    Public(Host, String),
    Private(Host, String),
    /// The computer's own queues.
    System(Host),
    PrivateNumber(ComputerId, u32),
    PublicId(Uuid),
    /// A topic, by its GUID.
    List(Uuid),
    Label(String),
}

/// How a name finds its computer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Host {
    Local,
    Name(String),
    Address(IpAddr),
    Id(ComputerId),
}

/// Which of the queues behind a [`Locator`] is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Part {
    Main,
    Journal,
    DeadLetter,
    DeadXact,
    Subqueue(String),
}

impl QueueName {
    /// The journal of the same queue, or of the same computer if this is a system queue.
    pub fn journal(&self) -> Self {
        self.with_part(Part::Journal)
    }

    /// A subqueue of the same queue.
    pub fn subqueue(&self, name: &str) -> Result<Self> {
        format!("{};{name}", self.with_part(Part::Main)).parse()
    }

    /// The messages of the same queue that are not yet due. Receiving one cancels it.
    pub fn scheduled(&self) -> Self {
        self.with_part(Part::Subqueue(SCHEDULED.into()))
    }

    #[doc(hidden)]
    pub fn new(locator: Locator, part: Part) -> Self {
        let text = format!("{locator}{part}");
        Self(Arc::new(Parts { locator, part, text }))
    }

    #[doc(hidden)]
    pub fn locator(&self) -> &Locator {
        &self.0.locator
    }

    #[doc(hidden)]
    pub fn part(&self) -> &Part {
        &self.0.part
    }

    #[doc(hidden)]
    pub fn with_part(&self, part: Part) -> Self {
        Self::new(self.0.locator.clone(), part)
    }

    /// The usual spelling of the name, which parses back to it.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The name as an MSMQ format name. A `Label:` name has none and stays as it is.
    pub fn format_name(&self) -> String {
        match self.0.locator.host() {
            Some(Host::Local | Host::Name(_)) => format!("DIRECT=OS:{self}"),
            _ => self.to_string(),
        }
    }

    /// The same for names that differ only in case.
    #[doc(hidden)]
    pub fn key(&self) -> String {
        self.0.text.to_lowercase()
    }
}

impl Locator {
    /// The computer, unless only the directory can tell.
    pub fn host(&self) -> Option<Host> {
        match self {
            Self::Public(host, _) | Self::Private(host, _) | Self::System(host) => {
                Some(host.clone())
            }
            Self::PrivateNumber(computer, _) => Some(Host::Id(*computer)),
            Self::PublicId(_) | Self::List(_) | Self::Label(_) => None,
        }
    }
}

impl PartialEq for QueueName {
    fn eq(&self, other: &Self) -> bool {
        self.0.text == other.0.text || self.key() == other.key()
    }
}

impl Eq for QueueName {}

impl fmt::Display for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Public(Host::Address(_), _)
        | Self::Private(Host::Address(_), _)
        | Self::System(Host::Address(_)) = self
        {
            f.write_str("DIRECT=TCP:")?;
        }
        match self {
            Self::Public(host, name) => write!(f, "{host}\\{name}"),
            Self::Private(host, name) => write!(f, "{host}\\private$\\{name}"),
            Self::System(Host::Id(computer)) => write!(f, "MACHINE={computer}"),
            Self::System(host) => write!(f, "{host}\\system$"),
            Self::PrivateNumber(computer, number) => write!(f, "PRIVATE={computer}\\{number:08x}"),
            Self::PublicId(guid) => write!(f, "PUBLIC={guid}"),
            Self::List(guid) => write!(f, "DL={guid}"),
            Self::Label(label) => write!(f, "Label:{label}"),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("."),
            Self::Name(name) => f.write_str(name),
            Self::Address(address) => address.fmt(f),
            Self::Id(id) => id.fmt(f),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Main => Ok(()),
            Self::Journal => f.write_str(";JOURNAL"),
            Self::DeadLetter => f.write_str(";DEADLETTER"),
            Self::DeadXact => f.write_str(";DEADXACT"),
            Self::Subqueue(name) => write!(f, ";{name}"),
        }
    }
}
