//! The settings of tracing.

use std::time::Duration;

use clap::{Args, ValueEnum};
use postroad_model::{Result, Warning, error, refuse};
use postroad_node::{Protocol, Sampler, Tracing};

/// The endpoint that turns export off, over whatever a lower layer says.
pub(super) const NONE: &str = "none";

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
    #[arg(skip)]
    pub(super) variables: Variables,
}

/// What OpenTelemetry's standard variables say that has no flag or key.
#[derive(Debug, Default)]
pub(super) struct Variables {
    pub(super) ignored: Vec<Warning>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) resource: Vec<(String, String)>,
    pub(super) gzip: bool,
    pub(super) timeout: Option<u64>,
    pub(super) batch_delay: Option<u64>,
    pub(super) batch_spans: Option<u64>,
    pub(super) queue_spans: Option<u64>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Transport {
    #[value(name = "http/protobuf")]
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
    /// A warning for each standard variable that could not be used.
    pub(super) fn ignored(&self) -> &[Warning] {
        &self.variables.ignored
    }

    pub(super) fn tracing(&self) -> Option<Tracing> {
        let endpoint = self.otlp_endpoint.clone().filter(|url| url != NONE)?;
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
        self.variables.apply(&mut tracing);
        Some(tracing)
    }
}

impl Variables {
    fn apply(&self, tracing: &mut Tracing) {
        tracing.headers.extend_from_slice(&self.headers);
        tracing.resource.clone_from(&self.resource);
        tracing.gzip = self.gzip;
        tracing.timeout = self.timeout.map_or(tracing.timeout, Duration::from_millis);
        tracing.batch_delay = self.batch_delay.map_or(tracing.batch_delay, Duration::from_millis);
        tracing.batch_spans = self.batch_spans.map_or(tracing.batch_spans, |count| count as usize);
        tracing.queue_spans = self.queue_spans.map_or(tracing.queue_spans, |count| count as usize);
    }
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
