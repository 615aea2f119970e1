//! Queue names, in every spelling.

mod destinations;
mod parse;
mod queue_name;
#[cfg(test)]
mod tests;

pub use self::{
    destinations::Destinations,
    parse::check_computer_name,
    queue_name::{Host, Locator, Part, QueueName, SCHEDULED},
};
