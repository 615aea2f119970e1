//! The HTTP client that the OTLP exporter sends through.

use std::{
    fmt,
    net::IpAddr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use parking_lot::Mutex;
use reqwest::{
    ClientBuilder, StatusCode, Url,
    header::{HeaderMap, RETRY_AFTER},
};
use tokio::time::{Instant, sleep_until};

use super::attempts::Attempts;

/// The most of an answer that is read, as OTLP advises.
const ANSWER_BYTES: usize = 4 << 20;
/// The longest that a collector can ask to be left alone.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub(super) struct Http {
    client: reqwest::Client,
    attempts: Arc<Attempts>,
    /// From `Retry-After`. The exporter waits at most 30 seconds, and only within one batch.
    not_before: Mutex<Option<Instant>>,
}

impl Http {
    pub(super) fn new(
        url: &Url,
        client: ClientBuilder,
        attempts: Arc<Attempts>,
    ) -> reqwest::Result<Self> {
        // Another host must not get the headers.
        let client = client.redirect(reqwest::redirect::Policy::none());
        // A proxy's loopback is not this machine's.
        let client = if is_this_machine(url) { client.no_proxy() } else { client };
        Ok(Self { client: client.build()?, attempts, not_before: Mutex::default() })
    }
}

#[tonic::async_trait]
impl HttpClient for Http {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let not_before = self.not_before.lock().take();
        if let Some(time) = not_before {
            sleep_until(time).await;
        }
        let answer = self.client.execute(request.try_into()?).await;
        let answer = answer.map_err(reqwest::Error::without_url);
        let mut answer = answer.inspect_err(|cause| self.attempts.fail(cause))?;
        let status = answer.status();
        if !status.is_success() {
            *self.attempts.cause.lock() = Some(format!("it answers {status}"));
        }
        if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            let pause = retry_after(answer.headers(), SystemTime::now());
            *self.not_before.lock() = pause.map(|pause| Instant::now() + pause);
        }
        let mut body = Vec::new();
        while body.len() < ANSWER_BYTES
            && let Ok(Some(chunk)) = answer.chunk().await
        {
            body.extend(chunk);
        }
        let mut response = Response::new(Bytes::from(body));
        *response.status_mut() = status;
        *response.headers_mut() = answer.headers().clone();
        Ok(response)
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").finish_non_exhaustive()
    }
}

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let pause = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok()?,
    };
    Some(pause.min(LONGEST_PAUSE))
}

fn is_this_machine(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
    match host.parse().map(|address: IpAddr| address.to_canonical()) {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host.rsplit('.').next() == Some("localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_loopback_is_this_machine() {
        let is = |host| is_this_machine(&Url::parse(&format!("http://{host}:4318")).unwrap());
        let own =
            "127.0.0.1 127.8.9.1 0.0.0.0 [::1] [::ffff:127.0.0.1] LocalHost localhost. a.localhost";
        own.split(' ').for_each(|host| assert!(is(host), "{host}"));
        let others = "192.0.2.1 [2001:db8::1] localhost.example notlocalhost 127.0.0.1.example";
        others.split(' ').for_each(|host| assert!(!is(host), "{host}"));
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_has_a_limit() {
        let now = httpdate::parse_http_date("Fri, 25 Dec 2026 05:00:00 GMT").unwrap();
        for (text, seconds) in [
            ("45", Some(45)),
            ("18446744073709551615", Some(600)),
            ("Fri, 25 Dec 2026 05:02:00 GMT", Some(120)),
            ("Fri, 25 Dec 2026 04:00:00 GMT", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
