//! Keeps a copy of messages in an audit queue. The copy is not scheduled, and never expires.

use postroad_guest::{
    Admission, Level, Message, Pattern, Place, Questions, Queue, QueuePattern, Router, Timestamp,
    log, metrics,
};

#[derive(serde::Deserialize)]
struct AuditCopy {
    queue: Queue,
    destination: Option<QueuePattern>,
    label: Option<Pattern>,
    sender: Option<Pattern>,
    #[serde(default)]
    on: Place,
    #[serde(default)]
    uncopied: Uncopied,
    #[serde(skip)]
    full_name: String,
}

/// What becomes of a message that arrives, and cannot be copied.
#[derive(Default, serde::Deserialize)]
enum Uncopied {
    #[default]
    Reject,
    Accept,
}

postroad_guest::export_router!(AuditCopy);

impl Router for AuditCopy {
    fn configure(&mut self) -> Result<(), String> {
        self.full_name = self.queue.full_name();
        Ok(())
    }

    fn wanted(&self) -> Questions {
        self.on.question() | Questions::AFTER_REDIRECT
    }

    fn admit(&self, message: &mut Message, _now: Timestamp) -> Admission {
        self.audit(message)
    }

    fn arrive(&self, message: &Message, _now: Timestamp) -> Admission {
        self.audit(message)
    }
}

impl AuditCopy {
    fn audit(&self, message: &Message) -> Admission {
        if !self.applies_to(message) {
            return Admission::Default;
        }
        let Some(obstacle) = self.obstacle(message) else {
            message.copy_without_timers(&self.queue);
            metrics::count("copied", 1);
            return Admission::Default;
        };
        match self.uncopied {
            Uncopied::Reject => {
                metrics::count("rejected", 1);
                Admission::Reject(format!("it must be audited, but {obstacle}"))
            }
            Uncopied::Accept => {
                let id = message.id().unwrap_or_default();
                log(Level::Warn, format!("message {id} has no audit copy: {obstacle}"));
                metrics::count("uncopied", 1);
                Admission::Default
            }
        }
    }

    fn applies_to(&self, message: &Message) -> bool {
        // What goes to the audit queue is its own record.
        !message.destination().eq_ignore_ascii_case(&self.full_name)
            && self.destination.as_ref().is_none_or(|queues| queues.covers(message))
            && self.label.as_ref().is_none_or(|labels| labels.matches(message.label()))
            && self.sender.as_ref().is_none_or(|senders| senders.matches(message.sender()))
    }

    fn obstacle(&self, message: &Message) -> Option<&'static str> {
        if self.on == Place::Arrival && message.encrypted() {
            Some("an encrypted message cannot be copied on arrival; audit it on its source")
        } else if message.copy_of().is_some() && self.queue.is_remote() {
            Some("a plugin's copy can be copied again only to a local queue; audit it there")
        } else {
            None
        }
    }
}
