use postroad_model::internal::{Host, Locator};
use postroad_protocol::Send;

use crate::{Destinations, QueueName, Result};

/// Text or a parsed name that stands for one queue. See [`QueueName`] for the spellings.
pub trait ToQueueName {
    /// The name, or why the text is not one.
    fn to_queue_name(&self) -> Result<QueueName>;
}

/// Text or parsed names that stand for the queues a message goes to.
///
/// Text is parsed at each use, so a busy sender keeps a [`Destinations`].
pub trait ToDestinations {
    /// The queues, or why they cannot be sent to.
    fn to_destinations(&self) -> Result<Destinations>;
}

macro_rules! conversions {
    ($conversion:ident::$method:ident -> $name:ty) => {
        impl $conversion for str {
            fn $method(&self) -> Result<$name> {
                self.parse()
            }
        }

        impl $conversion for String {
            fn $method(&self) -> Result<$name> {
                self.parse()
            }
        }

        impl $conversion for $name {
            fn $method(&self) -> Result<$name> {
                Ok(self.clone())
            }
        }

        impl<T: $conversion + ?Sized> $conversion for &T {
            fn $method(&self) -> Result<$name> {
                T::$method(self)
            }
        }
    };
}

conversions!(ToQueueName::to_queue_name -> QueueName);
conversions!(ToDestinations::to_destinations -> Destinations);

impl ToDestinations for QueueName {
    fn to_destinations(&self) -> Result<Destinations> {
        Destinations::new([self.clone()])
    }
}

/// The same name with `computer` in the place of `.`, so that it keeps its meaning elsewhere.
pub(crate) fn qualify(queue: &QueueName, computer: &str) -> QueueName {
    let host = Host::Name(computer.to_owned());
    let locator = match queue.locator() {
        Locator::Public(Host::Local, name) => Locator::Public(host, name.clone()),
        Locator::Private(Host::Local, name) => Locator::Private(host, name.clone()),
        Locator::System(Host::Local) => Locator::System(host),
        _ => return queue.clone(),
    };
    QueueName::new(locator, queue.part().clone())
}

pub(crate) fn qualify_all(list: &Destinations, computer: &str) -> Result<Destinations> {
    match list.queues() {
        [only] => Destinations::subqueue(qualify(only, computer)),
        queues => Destinations::new(queues.iter().map(|queue| qualify(queue, computer))),
    }
}

pub(crate) fn qualify_send(Send { to, draft }: &mut Send, computer: &str) -> Result<()> {
    for list in draft.response_queue.iter_mut().chain([to]) {
        *list = qualify_all(list, computer)?;
    }
    for queue in draft.admin_queue.iter_mut().chain(&mut draft.dead_letter_queue) {
        *queue = qualify(queue, computer);
    }
    Ok(())
}
