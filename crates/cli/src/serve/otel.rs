//! The settings of tracing, and OpenTelemetry's standard variables for them.

use std::time::Duration;

use clap::{Args, ValueEnum};
use postroad_model::{Result, error, refuse};
use postroad_node::{Protocol, Sampler, Tracing};

use super::layers::Entry;
use crate::context::variable;

/// The endpoint that turns export off, over whatever a lower layer says.
const NONE: &str = "none";
const LONGEST_MILLISECONDS: u64 = 3_600_000;
const MOST_SPANS: u64 = 10_000_000;

#[derive(Args, Debug)]
#[group(skip)]
#[command(next_help_heading = "Tracing", about = None, long_about = None)]
pub(super) struct Settings {
    /// Export spans to this OpenTelemetry collector, or `none` [env: OTEL_EXPORTER_OTLP_ENDPOINT]
    #[arg(long, value_name = "URL", value_parser = endpoint)]
    otlp_endpoint: Option<String>,
    /// How to speak to the collector
    #[arg(long, value_name = "PROTOCOL", default_value = "http/protobuf", ignore_case = true)]
    otlp_protocol: Transport,
    /// A header for the collector; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = header)]
    otlp_header: Vec<(String, String)>,
    /// Trust these authorities, in PEM, for the collector [default: the system's]
    #[arg(long, value_name = "FILE")]
    otlp_certificate: Option<std::path::PathBuf>,
    /// Show the collector this certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    otlp_client_certificate: Option<std::path::PathBuf>,
    /// The private key of that certificate, in PEM
    #[arg(long, value_name = "FILE")]
    otlp_client_key: Option<std::path::PathBuf>,
    /// How the messages sent from here are chosen for tracing
    #[arg(
        long,
        value_name = "SAMPLER",
        default_value = "parentbased_traceidratio",
        ignore_case = true
    )]
    trace_sampler: SamplerName,
    /// The share of messages that a ratio sampler chooses, from 0 to 1
    #[arg(long, value_name = "RATIO", default_value = "1", value_parser = ratio)]
    trace_ratio: f64,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Transport {
    #[value(name = "http/protobuf", alias = "http")]
    Http,
    Grpc,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "snake_case")]
enum SamplerName {
    AlwaysOn,
    AlwaysOff,
    Traceidratio,
    ParentbasedAlwaysOn,
    ParentbasedAlwaysOff,
    ParentbasedTraceidratio,
}

impl Settings {
    pub(super) fn tracing(&self) -> Result<Option<Tracing>> {
        let Some(endpoint) = self.otlp_endpoint.clone().filter(|url| url != NONE) else {
            return Ok(None);
        };
        let mut tracing = Tracing::new(endpoint);
        tracing.protocol = match self.otlp_protocol {
            Transport::Http => Protocol::Http,
            Transport::Grpc => Protocol::Grpc,
        };
        tracing.headers.clone_from(&self.otlp_header);
        tracing.certificate.clone_from(&self.otlp_certificate);
        tracing.client_certificate.clone_from(&self.otlp_client_certificate);
        tracing.client_key.clone_from(&self.otlp_client_key);
        let (ratio, follows_parent) = match self.trace_sampler {
            SamplerName::AlwaysOn => (1.0, false),
            SamplerName::AlwaysOff => (0.0, false),
            SamplerName::Traceidratio => (self.trace_ratio, false),
            SamplerName::ParentbasedAlwaysOn => (1.0, true),
            SamplerName::ParentbasedAlwaysOff => (0.0, true),
            SamplerName::ParentbasedTraceidratio => (self.trace_ratio, true),
        };
        tracing.sampler = Sampler { ratio, follows_parent };
        tune(&mut tracing)?;
        Ok(Some(tracing))
    }
}

/// The standard variables that stand for settings, as a layer. The exporter itself reads those for
/// headers, compression and the resource.
pub(super) fn from_variables() -> Vec<Entry> {
    let is = |name, word: &str| named(name).filter(|(_, value)| value.eq_ignore_ascii_case(word));
    let off = is("OTEL_SDK_DISABLED", "true").or_else(|| is("OTEL_TRACES_EXPORTER", NONE));
    let url = exporter("ENDPOINT").map(|(name, url)| {
        // The general variable is a base for every kind of signal.
        let path = if name.contains("_TRACES_") || url.ends_with("/v1/traces") {
            url
        } else {
            format!("{}/v1/traces", url.trim_end_matches('/'))
        };
        (name, path)
    });
    let entry = |(key, found): (&str, Option<(String, String)>)| {
        found.map(|(place, value)| Entry { key: key.into(), values: vec![value.into()], place })
    };
    [
        ("otlp_endpoint", off.map(|(name, _)| (name, NONE.into())).or(url)),
        ("otlp_protocol", exporter("PROTOCOL")),
        ("otlp_certificate", exporter("CERTIFICATE")),
        ("otlp_client_certificate", exporter("CLIENT_CERTIFICATE")),
        ("otlp_client_key", exporter("CLIENT_KEY")),
        ("trace_sampler", named("OTEL_TRACES_SAMPLER")),
        ("trace_ratio", named("OTEL_TRACES_SAMPLER_ARG")),
    ]
    .into_iter()
    .filter_map(entry)
    .collect()
}

/// Applies the variables that have no setting of their own.
fn tune(tracing: &mut Tracing) -> Result<()> {
    let time = |found| Ok(number(found, LONGEST_MILLISECONDS)?.map(Duration::from_millis));
    let spans = |name| Ok(number(named(name), MOST_SPANS)?.map(|count| count as usize));
    set(&mut tracing.timeout, time(exporter("TIMEOUT")))?;
    set(&mut tracing.batch_delay, time(named("OTEL_BSP_SCHEDULE_DELAY")))?;
    set(&mut tracing.batch_spans, spans("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"))?;
    set(&mut tracing.queue_spans, spans("OTEL_BSP_MAX_QUEUE_SIZE"))?;
    match exporter("COMPRESSION") {
        Some((name, value)) if value != "gzip" && value != NONE => {
            refuse!(InvalidConfiguration, "{name} cannot be {value:?}; use gzip or none")
        }
        _ => Ok(()),
    }
}

fn set<T>(setting: &mut T, given: Result<Option<T>>) -> Result<()> {
    if let Some(value) = given? {
        *setting = value;
    }
    Ok(())
}

fn number(found: Option<(String, String)>, largest: u64) -> Result<Option<u64>> {
    let Some((name, text)) = found else { return Ok(None) };
    let number = text.parse().ok().filter(|number| (1..=largest).contains(number));
    number.map(Some).ok_or_else(|| {
        error!(
            InvalidConfiguration,
            "{name} cannot be {text:?}; write a whole number from 1 to {largest}, without a unit"
        )
    })
}

/// A variable of the exporter. The one for traces overrides the general one.
fn exporter(suffix: &str) -> Option<(String, String)> {
    named(&format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"))
        .or_else(|| named(&format!("OTEL_EXPORTER_OTLP_{suffix}")))
}

fn named(name: &str) -> Option<(String, String)> {
    Some((name.to_owned(), variable(name)?))
}

/// The text is not quoted back, here or in a header, as it may hold a secret.
fn endpoint(text: &str) -> Result<String> {
    let lower = text.trim().to_ascii_lowercase();
    match lower.split_once("://") {
        Some(("http" | "https", _)) => Ok(text.trim().to_owned()),
        None if lower == NONE => Ok(lower),
        _ => refuse!(
            InvalidArgument,
            "the URL must begin with http:// or https://, as in http://127.0.0.1:4318"
        ),
    }
}

fn header(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
    match pair {
        Some((name, value)) if !name.is_empty() && !name.contains([':', ' ']) => {
            Ok((name.into(), value.into()))
        }
        _ => refuse!(InvalidArgument, "a header is NAME=VALUE, as in authorization=Bearer abc"),
    }
}

fn ratio(text: &str) -> Result<f64> {
    text.trim().parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)).ok_or_else(|| {
        error!(InvalidArgument, "{text:?} is not a ratio; write one from 0 to 1, like 0.01 for 1%")
    })
}
