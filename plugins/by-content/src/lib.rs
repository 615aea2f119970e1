//! Routes messages by label, destination or body.
//!
//! Each rule is a group of settings, `RULE.KEY`: some conditions and one action. Rules are tried
//! in alphabetical order, and the first whose conditions all hold decides.

mod body;

use std::sync::OnceLock;

use body::Body;
use exports::postroad::plugin::routing::{Admission, Choice, Guest};
use postroad::plugin::host::{self, Departure, Level, Message, Timestamp, log, queue_name};
use support::{Patterns, Settings};

wit_bindgen::generate!({ path: "../wit", world: "router" });
export!(ByContent);

static RULES: OnceLock<Vec<Rule>> = OnceLock::new();

struct ByContent;

impl Guest for ByContent {
    fn configure(settings: host::Settings) -> Result<(), String> {
        std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
        let rules = Settings::groups(settings)?.into_iter();
        let rules: Vec<Rule> =
            rules.map(|(name, group)| Rule::new(&name, group)).collect::<Result<_, _>>()?;
        if rules.is_empty() {
            return Err("give a rule, like `a.label=urgent*` with `a.redirect=urgent@hq`".into());
        }
        RULES.get_or_init(|| rules);
        Ok(())
    }

    fn admit(message: &Message, _now: Timestamp) -> Admission {
        let fetch = || message.body();
        let mut body = Body::new(&fetch);
        let mut rules = rules().filter(|rule| !matches!(rule.action, Action::Via(_)));
        match rules.find(|rule| rule.holds(message, &mut body)).map(|rule| &rule.action) {
            Some(Action::Redirect(queue)) => Admission::Redirect(queue.clone()),
            Some(Action::Reject(reason)) => Admission::Reject(reason.clone()),
            Some(Action::Via(_)) | None => Admission::Default,
        }
    }

    fn route(message: &Message, departure: &Departure, _now: Timestamp) -> Choice {
        let fetch = || if message.encrypted() { Vec::new() } else { message.body() };
        let mut body = Body::new(&fetch);
        let via = rules().find_map(|rule| match &rule.action {
            Action::Via(names) if rule.holds(message, &mut body) => {
                let hops = departure.hops().into_iter();
                hops.filter(|hop| hop.up && names.matches(&hop.name)).min_by_key(|hop| hop.cost)
            }
            _ => None,
        });
        via.map_or(Choice::Default, |hop| Choice::Via(hop.name))
    }
}

fn rules() -> impl Iterator<Item = &'static Rule> {
    RULES.get().into_iter().flatten()
}

struct Rule {
    label: Option<Patterns>,
    destination: Option<Patterns>,
    sender: Option<Patterns>,
    /// The text to find, in UTF-8 and in UTF-16, which is how Windows applications write it.
    contains: Option<[Vec<u8>; 2]>,
    /// The path of a JSON field, and what it must equal.
    field: Option<(String, Patterns)>,
    action: Action,
}

enum Action {
    Redirect(String),
    Reject(String),
    Via(Patterns),
}

impl Rule {
    fn new(name: &str, mut settings: Settings) -> Result<Self, String> {
        let label = settings.patterns("label");
        let destination = settings.patterns("destination");
        let sender = settings.patterns("sender");
        let contains = settings.text("contains").map(|text| {
            let wide = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            [text.into_bytes(), wide]
        });
        let field = (settings.text("field"), settings.patterns("equals"));
        let action = (settings.text("redirect"), settings.text("reject"), settings.patterns("via"));
        settings.finish()?;

        let field = match field {
            (Some(path), Some(values)) => Some((path, values)),
            (None, None) => None,
            _ => return Err(format!("rule `{name}` needs `field` and `equals` together")),
        };
        let action = match action {
            (Some(queue), None, None) => Action::Redirect(
                queue_name(&queue).map_err(|cause| format!("`{name}.redirect`: {cause}"))?,
            ),
            (None, Some(reason), None) => Action::Reject(reason),
            (None, None, Some(names)) => Action::Via(names),
            _ => return Err(format!("rule `{name}` needs exactly one of redirect, reject, via")),
        };
        Ok(Self { label, destination, sender, contains, field, action })
    }

    /// The body comes last, so that it is copied in only for messages that pass the rest.
    fn holds(&'static self, message: &Message, body: &mut Body<'_>) -> bool {
        self.label.as_ref().is_none_or(|patterns| patterns.matches(&message.label()))
            && self.destination.as_ref().is_none_or(|to| names_queue(to, &message.destination()))
            && self.sender.as_ref().is_none_or(|patterns| patterns.matches(&message.sender()))
            && self.contains.as_ref().is_none_or(|forms| forms.iter().any(|f| body.contains(f)))
            && self.field.as_ref().is_none_or(|(path, values)| {
                body.field(path).is_some_and(|value| values.matches(value))
            })
    }
}

/// Matches both `hq\private$\orders` and its short form, `orders@hq`.
fn names_queue(patterns: &Patterns, path: &str) -> bool {
    let short = path.split_once(r"\private$\").map(|(computer, name)| format!("{name}@{computer}"));
    patterns.matches(path) || short.is_some_and(|short| patterns.matches(&short))
}
