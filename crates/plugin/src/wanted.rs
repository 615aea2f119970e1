//! Which questions a plugin is asked.

use crate::bindings::intake::Questions;
use crate::question::Topic;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Wanted {
    pub(crate) admit: bool,
    pub(crate) arrive: bool,
    pub(crate) route: bool,
    pub(crate) decide: bool,
    pub(crate) after_redirect: bool,
}

impl Wanted {
    const NONE: Self =
        Self { admit: false, arrive: false, route: false, decide: false, after_redirect: false };
    /// For a router that does not say.
    pub(crate) const ROUTER: Self = Self { admit: true, route: true, ..Self::NONE };
    pub(crate) const REPORT_POLICY: Self = Self { decide: true, ..Self::NONE };

    /// For a plugin that did not start, from the names that it had given.
    pub(crate) fn named(names: &[String]) -> Self {
        let [admit, arrive, route, after_redirect] = ["admit", "arrive", "route", "after-redirect"]
            .map(|it| names.iter().any(|name| name == it));
        Self { admit, arrive, route, decide: false, after_redirect }
    }

    pub(crate) fn names(self) -> Vec<String> {
        let all = [
            ("admit", self.admit),
            ("arrive", self.arrive),
            ("route", self.route),
            ("decide", self.decide),
            ("after-redirect", self.after_redirect),
        ];
        all.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(name, _)| name.into()).collect()
    }

    pub(crate) fn has(self, topic: &Topic) -> bool {
        match topic {
            Topic::Admit => self.admit,
            Topic::Arrive => self.arrive,
            Topic::Route(_) => self.route,
            Topic::Decide(_) => self.decide,
        }
    }
}

impl From<Questions> for Wanted {
    fn from(questions: Questions) -> Self {
        Self {
            admit: questions.contains(Questions::ADMIT),
            arrive: questions.contains(Questions::ARRIVE),
            route: questions.contains(Questions::ROUTE),
            decide: false,
            after_redirect: questions.contains(Questions::AFTER_REDIRECT),
        }
    }
}
