//! OpenTelemetry's standard variables.
//!
//! They are often set for a whole machine, with other programs in mind. So, as the specification
//! asks, one that cannot be used gets a warning and counts as unset.

use std::{fmt::Display, ops::RangeInclusive};

use clap::CommandFactory;
use percent_encoding::percent_decode_str;
use postroad_model::{Result, Warning};
use postroad_node::Tracing;

use super::{
    entry::Entry,
    otel::{NONE, Variables},
    settings::Settings,
};
use crate::context::variable;

const MILLISECONDS: RangeInclusive<u64> = 1..=3_600_000;
/// A span in the queue takes about 600 bytes.
const SPANS: RangeInclusive<u64> = 1..=1_000_000;
/// Stands in for the endpoint while other settings are checked.
const ANY_ENDPOINT: &str = "http://localhost";

/// The keys of settings that work or fail together, and how to copy them.
type Group = (&'static [&'static str], fn(&mut Tracing, Tracing));
const GROUPS: [Group; 3] = [
    (&["otlp_certificate"], |to, from| to.certificate = from.certificate),
    (&["otlp_client_certificate", "otlp_client_key"], |to, from| {
        (to.client_certificate, to.client_key) = (from.client_certificate, from.client_key);
    }),
    (&["otlp_endpoint"], |to, from| {
        (to.endpoint, to.certificate) = (from.endpoint, from.certificate);
    }),
];

/// `merge` puts the variables that stand for settings in their place among the other layers.
pub(super) fn resolve(merge: impl Fn(Vec<Entry>) -> Result<Settings>) -> Result<Settings> {
    let mut variables = Variables::default();
    let mut layer = variables.layer();
    variables.read_the_rest();
    let mut settings = merge(layer.clone())?;
    for (keys, copy) in GROUPS {
        while let Some(merged) = settings.otel.tracing() {
            let mut group = Tracing::new(ANY_ENDPOINT.into());
            copy(&mut group, merged);
            let Err(problem) = group.check() else { break };
            let culprits: Vec<_> = layer.extract_if(.., |e| keys.contains(&&*e.key)).collect();
            if culprits.is_empty() {
                return Err(problem);
            }
            culprits.iter().for_each(|entry| variables.ignore(&entry.place, &problem));
            settings = merge(layer.clone())?;
        }
    }
    settings.otel.variables = variables;
    Ok(settings)
}

impl Variables {
    fn layer(&mut self) -> Vec<Entry> {
        let disabled = self.word(&one("OTEL_SDK_DISABLED"), ["true", "false"]);
        let exporter = self.word(&one("OTEL_TRACES_EXPORTER"), ["otlp", NONE]);
        let is_off = disabled == Some("true") || exporter == Some(NONE);
        let command = Settings::command();
        let setting = |(key, names): (&str, Vec<String>)| {
            self.first(&names, |name, value| {
                let value = match name {
                    "OTEL_EXPORTER_OTLP_ENDPOINT" => with_traces_path(value),
                    _ => value.to_owned(),
                };
                let entry =
                    Entry { key: key.into(), values: vec![value.into()], place: name.into() };
                let problem = |error: postroad_model::Error| {
                    error.message().trim_start_matches(&format!("{name}: ")).to_owned()
                };
                entry.to_flags(&command).map_err(problem)?;
                Ok(entry)
            })
        };
        let settings = [
            ("otlp_endpoint", of_exporter("ENDPOINT")),
            ("otlp_protocol", of_exporter("PROTOCOL")),
            ("otlp_certificate", of_exporter("CERTIFICATE")),
            ("otlp_client_certificate", of_exporter("CLIENT_CERTIFICATE")),
            ("otlp_client_key", of_exporter("CLIENT_KEY")),
            ("trace_sampler", one("OTEL_TRACES_SAMPLER")),
            ("trace_ratio", one("OTEL_TRACES_SAMPLER_ARG")),
        ];
        let mut layer: Vec<_> = settings.into_iter().filter_map(setting).collect();
        if is_off {
            let key = "otlp_endpoint".to_owned();
            layer.retain(|entry| entry.key != key);
            layer.push(Entry { key, values: vec![NONE.into()], place: "OTEL_SDK_DISABLED".into() });
        }
        layer
    }

    fn read_the_rest(&mut self) {
        self.gzip = self.word(&of_exporter("COMPRESSION"), ["gzip", NONE]) == Some("gzip");
        self.timeout = self.number(&of_exporter("TIMEOUT"), MILLISECONDS);
        self.batch_delay = self.number(&one("OTEL_BSP_SCHEDULE_DELAY"), MILLISECONDS);
        self.batch_spans = self.number(&one("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), SPANS);
        self.queue_spans = self.number(&one("OTEL_BSP_MAX_QUEUE_SIZE"), SPANS);
        self.headers = self.pairs(&of_exporter("HEADERS"), |header| {
            let mut alone = Tracing::new(ANY_ENDPOINT.into());
            alone.headers.push(header.clone());
            alone.check().is_ok()
        });
        self.resource = self.pairs(&one("OTEL_RESOURCE_ATTRIBUTES"), |_| true);
        self.resource
            .extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
    }

    /// The first of these variables that is set to something usable.
    fn first<T>(
        &mut self,
        names: &[String],
        parse: impl Fn(&str, &str) -> Result<T, String>,
    ) -> Option<T> {
        names.iter().find_map(|name| {
            parse(name, &variable(name)?).map_err(|problem| self.ignore(name, problem)).ok()
        })
    }

    fn word(&mut self, names: &[String], words: [&'static str; 2]) -> Option<&'static str> {
        self.first(names, |_, text| {
            let word = words.into_iter().find(|word| text.eq_ignore_ascii_case(word));
            word.ok_or_else(|| format!("it cannot be {text:?}; use {}", words.join(" or ")))
        })
    }

    fn number(&mut self, names: &[String], range: RangeInclusive<u64>) -> Option<u64> {
        self.first(names, |_, text| {
            let (least, most) = (range.start(), range.end());
            text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
                format!("it cannot be {text:?}; write a whole number from {least} to {most}, without a unit")
            })
        })
    }

    /// A list like `a=1,b=two%20words`. It is not quoted back, as it may hold a secret.
    fn pairs(
        &mut self,
        names: &[String],
        is_usable: impl Fn(&(String, String)) -> bool,
    ) -> Vec<(String, String)> {
        let Some((name, list)) = names.iter().find_map(|name| Some((name, variable(name)?))) else {
            return Vec::new();
        };
        let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into());
        let pair = |item: &str| {
            let (key, value) = item.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
            Some((decode(key)?, decode(value)?)).filter(&is_usable)
        };
        let mut pairs = Vec::new();
        for (number, item) in (1..).zip(list.split(',')) {
            match pair(item) {
                Some(pair) => pairs.push(pair),
                None if item.trim().is_empty() => {}
                None => self.ignore(
                    &format!("item {number} of {name}"),
                    "write it as NAME=VALUE, with a comma in the value as %2C",
                ),
            }
        }
        pairs
    }

    fn ignore(&mut self, what: &str, problem: impl Display) {
        self.ignored
            .push(Warning::new("ignored_variable", format!("{what} is ignored: {problem}")));
    }
}

fn one(name: &str) -> Vec<String> {
    vec![name.to_owned()]
}

/// The form for traces overrides the general one.
fn of_exporter(suffix: &str) -> Vec<String> {
    ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{suffix}")).into()
}

/// The general variable is a base for every kind of signal.
fn with_traces_path(url: &str) -> String {
    let (base, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    format!("{}/v1/traces{query}", base.trim_end_matches('/').trim_end_matches("/v1/traces"))
}
