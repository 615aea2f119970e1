//! The questions that a message raises.

use std::{collections::VecDeque, sync::Arc};

use postroad_model::{
    Class,
    inquiry::{Interests, Passage, Subject},
    internal::Envelope,
};

use crate::{Key, Place, View};

/// Which of a proposal's messages a question is about. They are asked in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Which {
    /// By the index of the send, and of the queue in its list.
    Sent(usize, usize),
    Departed(Key),
}

impl Which {
    /// For a proposal that brings one message.
    pub(crate) const ONLY: Self = Self::Sent(0, 0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    Admit,
    Arrive,
    Report,
}

#[derive(Debug)]
pub(crate) struct Question {
    pub(super) which: Which,
    pub(super) step: Step,
    pub(super) subject: Arc<Subject>,
    pub(super) passage: Option<Arc<Passage>>,
}

pub(crate) type Questions = VecDeque<Question>;

impl Question {
    /// The first question about a message that starts from this computer.
    pub(crate) fn at_source(
        which: Which,
        mut subject: Subject,
        view: &View,
        interests: Interests,
    ) -> Option<Self> {
        let resolved = view.resolve(&subject.destination).ok();
        let place = resolved.as_ref().map(|(place, _)| *place);
        if let Some((_, name)) = resolved {
            subject.destination = name;
        }
        subject.id = None;
        match interests.admit {
            true => Some(Self { which, step: Step::Admit, subject: subject.into(), passage: None }),
            false => (interests.arrive && place == Some(Place::Here))
                .then(|| Self::at_target(which, subject.into()))?,
        }
    }

    /// A probe enters no queue, so it is not judged.
    pub(crate) fn at_target(which: Which, subject: Arc<Subject>) -> Option<Self> {
        (subject.class != Class::PROBE).then_some(Self {
            which,
            step: Step::Arrive,
            subject,
            passage: None,
        })
    }

    /// About a departure toward `next_hop` or, without one, an arrival.
    pub(crate) fn of_reports(
        which: Which,
        (envelope, hops): (&Envelope, u8),
        next_hop: Option<&str>,
        view: &View,
    ) -> Option<Self> {
        let passage = Passage {
            message_report_queue: Some(envelope.report_queue.clone()?),
            computer_report_queue: view.catalog.computer.properties.report_queue.clone(),
            next_hop: next_hop.map(str::to_owned),
        };
        let subject = Subject::of(envelope, hops).into();
        Some(Self { which, step: Step::Report, subject, passage: Some(passage.into()) })
    }

    pub(crate) fn which(&self) -> Which {
        self.which
    }
}
