//! What a draft must be, wherever it is sent.

use crate::{Acks, Destinations, Draft, Result, limits, properties::listed, refuse, text};

impl Draft {
    /// Checks everything that does not depend on the destination. Sending does this too.
    pub fn check(&self) -> Result<()> {
        let (size, characters) = (self.size(), text::characters(&self.label));
        if characters > limits::LABEL_CHARACTERS {
            refuse!(
                LabelTooLong,
                "the label has {characters} characters and the limit is {}; put the rest in the body or the extension",
                limits::LABEL_CHARACTERS
            );
        }
        if size > limits::MESSAGE_BYTES {
            refuse!(
                MessageTooLarge,
                "the message is {size} bytes, {} of them properties, and the limit is {} bytes (4 MiB); split it, or send a reference to the data",
                size - self.body.len(),
                limits::MESSAGE_BYTES
            );
        }
        if self.priority > 7 {
            refuse!(InvalidArgument, "there is no priority {}; use 0 to 7", self.priority);
        }
        if self.acks != Acks::NONE && self.admin_queue.is_none() {
            refuse!(InvalidArgument, "acknowledgments need somewhere to go; name an admin queue");
        }
        if self.tracestate.as_ref().is_some_and(|state| state.len() > limits::TRACESTATE_BYTES) {
            refuse!(
                LimitExceeded,
                "tracestate is over {} bytes; shorten it",
                limits::TRACESTATE_BYTES
            );
        }
        for queue in self.admin_queue.iter().chain(&self.dead_letter_queue) {
            Destinations::new([queue.clone()])?;
        }
        if self.property_list.is_empty() { Ok(()) } else { self.check_listed() }
    }

    fn check_listed(&self) -> Result<()> {
        let list = &self.property_list;
        list.check()?;
        if list.content_type().is_some_and(|text| text.contains(char::is_control)) {
            refuse!(
                InvalidArgument,
                "the content type has a control character; write it like application/json"
            );
        }
        if list.read(listed::DELIVER_AT).is_some() && list.read(listed::DELIVER_AFTER).is_some() {
            refuse!(InvalidArgument, "the message has both a delivery time and a delay; keep one");
        }
        list.read(listed::HEADERS).map_or(Ok(()), |headers| headers.check())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_limited_in_utf16_units() {
        assert!(Draft::default().label("é".repeat(249)).check().is_ok());
        for label in ["x".repeat(250), "\u{1F4E8}".repeat(125)] {
            let error = Draft::default().label(label).check().unwrap_err();
            assert!(error.message().contains("250 characters and the limit is 249"), "{error}");
        }
    }

    #[test]
    fn the_size_limit_counts_properties() {
        let largest = Draft::new(vec![0; limits::MESSAGE_BYTES - limits::FIXED_PROPERTY_BYTES]);
        assert!(largest.check().is_ok());
        let error = largest.label("x").check().unwrap_err();
        assert!(error.message().contains("4194305") && error.message().contains("4194304"));
    }
}
