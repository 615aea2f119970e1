//! Runs the commands that the first comment of scripted-router lists.

use std::hint::black_box;
use std::str::FromStr;
use std::sync::OnceLock;

use crate::postroad::plugin::host::{self, HeaderValue, Level, Message, Settings, Timestamp};

const KEYS: [&str; 7] = ["admit", "arrive", "route", "decide", "configure", "prefix", "wanted"];

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// A command that is left to the caller: its verb, and the rest.
pub type Answer = (String, String);
/// Gives the values that only one call has.
type More<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn configure(settings: Settings) -> Result<(), String> {
    // Only the payload, or the tests would take its log line for a panic of the computer.
    std::panic::set_hook(Box::new(|panic| {
        host::log(Level::Error, panic.payload_as_str().unwrap_or_default());
    }));
    if let Some((key, _)) = settings.iter().find(|(key, _)| !KEYS.contains(&&**key)) {
        return Err(format!("`{key}` is not a setting"));
    }
    SETTINGS.get_or_init(|| settings);
    let mut run = Run { message: None, now: 0, more: &|_| None, result: None };
    match run.script(setting("configure").unwrap_or_default()) {
        (verb, _) if verb == "default" => Ok(()),
        (_, reason) => Err(reason),
    }
}

pub fn setting(key: &str) -> Option<&'static str> {
    SETTINGS.get()?.iter().find(|(name, _)| name == key).map(|(_, value)| &**value)
}

pub fn run(call: &str, message: &Message, now: Timestamp, more: More) -> Answer {
    let header = message.header(&[setting("prefix").unwrap_or_default(), call].concat()).map(text);
    let script = header.as_deref().or_else(|| setting(call)).unwrap_or_default();
    Run { message: Some(message), now, more, result: None }.script(script)
}

pub fn number<T: FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| panic!("`{text}` is not the number that is needed"))
}

pub fn split(text: &str) -> (&str, &str) {
    text.trim().split_once(' ').unwrap_or((text.trim(), ""))
}

struct Run<'a> {
    message: Option<&'a Message>,
    now: Timestamp,
    more: More<'a>,
    result: Option<String>,
}

impl Run<'_> {
    fn script(&mut self, script: &str) -> Answer {
        let mut commands = script.split(';');
        while let Some(command) = commands.next() {
            let answer = match split(command) {
                ("if", condition) if self.holds(condition) => None,
                ("if", _) => commands.next().and(None),
                ("repeat", rest) => {
                    let (times, command) = split(rest);
                    (0..number::<u32>(times))
                        .find_map(|i| self.command(&command.replace("{i}", &i.to_string())))
                }
                _ => self.command(command),
            };
            if let Some(answer) = answer {
                return answer;
            }
        }
        ("default".into(), String::new())
    }

    fn holds(&self, condition: &str) -> bool {
        let (left, rest) = split(condition);
        let (test, right) = split(rest);
        let (left, right) = (self.expand(left), self.expand(right));
        match test {
            "=" => left == right,
            "!=" => left != right,
            "<" => number::<i64>(&left) < number(&right),
            ">" => number::<i64>(&left) > number(&right),
            _ => panic!("`{test}` is no comparison"),
        }
    }

    fn message(&self) -> &Message {
        self.message.expect("there is no message in configure")
    }

    fn command(&mut self, command: &str) -> Option<Answer> {
        let (verb, rest) = split(command);
        let rest = &*self.expand(rest);
        let given = Some(rest).filter(|rest| !rest.is_empty());
        let (name, value) = split(rest);
        match verb {
            "" => {}
            "label" => self.message().set_label(rest),
            "priority" => self.message().set_priority(number(rest)),
            "body" => self.message().set_body(rest.as_bytes()),
            "body-size" => self.message().set_body(&vec![b'x'; number(rest)]),
            "header" => self.message().set_header(name, header_value(value).as_ref()),
            "content-type" => self.message().set_content_type(given),
            "group" => self.message().set_group(given),
            "copy" => self.message().copy(rest, false),
            "copy-timed" => self.message().copy(rest, true),
            "set" | "fill" | "add" => self.result = Some(write(verb, name, value)),
            "delete" => host::state_delete(rest),
            "count" => host::count(name, number(value)),
            "gauge" => host::gauge(name, number(value)),
            "log" => host::log(Level::Info, rest),
            "warn" => host::log(Level::Warn, rest),
            "spin" => (0..number::<u64>(rest)).for_each(|round| _ = black_box(round)),
            "loop" => loop {
                black_box(());
            },
            "trap" => panic!("told to trap"),
            _ => return Some((verb.into(), rest.into())),
        }
        None
    }

    /// Braces around anything but a name, as in JSON, stay as they are.
    fn expand(&self, text: &str) -> String {
        let mut parts = text.split('{');
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match part.split_once('}') {
                Some((name, after)) if name.starts_with(char::is_alphabetic) => {
                    expanded.extend([self.value(name).as_deref().unwrap_or("none"), after]);
                }
                _ => expanded.extend(["{", part]),
            }
        }
        expanded
    }

    fn value(&self, name: &str) -> Option<String> {
        Some(match name.split_once(':').unwrap_or((name, "")) {
            ("computer", _) => host::computer(),
            ("now", _) => self.now.to_string(),
            ("result", _) => self.result.clone()?,
            ("queue-name", text) => host::queue_name(text).unwrap_or_else(|cause| cause),
            ("state", key) => lossy(host::state_get(key)?),
            ("lifetime", key) => host::state_lifetime(key)?.to_string(),
            ("header", name) => text(self.message().header(name)?),
            ("body-range", range) => {
                let (offset, length) = range.split_once(':')?;
                lossy(self.message().body_range(number(offset), number(length)))
            }
            _ => self.property(name)?,
        })
    }

    fn property(&self, name: &str) -> Option<String> {
        let message = self.message();
        Some(match name {
            "id" => message.id()?,
            "label" => message.label(),
            "priority" => message.priority().to_string(),
            "destination" => message.destination(),
            "source-computer" => message.source_computer(),
            "sender" => message.sender(),
            "app-specific" => message.app_specific().to_string(),
            "correlation-id" => message.correlation_id()?,
            "body-type" => message.body_type().to_string(),
            "size" => message.size().to_string(),
            "transactional" => message.transactional().to_string(),
            "encrypted" => message.encrypted().to_string(),
            "traced" => message.traced().to_string(),
            "class" => message.class(),
            "hop-count" => message.hop_count().to_string(),
            "sent-at" => message.sent_at().to_string(),
            "extension" => lossy(message.extension()),
            "body" => lossy(message.body()),
            "headers" => {
                let headers = message.headers().into_iter();
                let headers = headers.map(|(name, value)| format!("{name}={}", text(value)));
                headers.collect::<Vec<_>>().join(",")
            }
            "content-type" => message.content_type()?,
            "group" => message.group()?,
            "deliver-at" => message.deliver_at()?.to_string(),
            "original-destination" => message.original_destination(),
            "copy-of" => message.copy_of()?,
            "readmitted" => message.readmitted().to_string(),
            _ => (self.more)(name)?,
        })
    }
}

fn write(verb: &str, key: &str, rest: &str) -> String {
    let (value, lifetime) = split(rest);
    let lifetime = (!lifetime.is_empty()).then(|| number(lifetime));
    let written = match verb {
        "set" => host::state_set(key, value.as_bytes(), lifetime).map(|()| "ok".into()),
        "fill" => host::state_set(key, &vec![b'x'; number(value)], lifetime).map(|()| "ok".into()),
        _ => host::state_add(key, number(value), lifetime).map(|sum| sum.to_string()),
    };
    written.unwrap_or_else(|error| error.name().into())
}

fn header_value(text: &str) -> Option<HeaderValue> {
    let typed = text.parse().map(HeaderValue::Integer).ok();
    let typed = typed.or_else(|| text.parse().map(HeaderValue::Float).ok());
    let typed = typed.or_else(|| text.parse().map(HeaderValue::Boolean).ok());
    typed.or_else(|| (!text.is_empty()).then(|| HeaderValue::Text(text.into())))
}

fn text(value: HeaderValue) -> String {
    match value {
        HeaderValue::Text(text) => text,
        HeaderValue::Integer(number) => number.to_string(),
        HeaderValue::Float(number) => format!("{number:?}"),
        HeaderValue::Boolean(flag) => flag.to_string(),
    }
}

fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}
