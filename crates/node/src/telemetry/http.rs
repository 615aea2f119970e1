//! Sending spans over HTTP.

use std::{
    io::{self, Read},
    net::IpAddr,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use flate2::{Compression, bufread::GzEncoder};
use reqwest::{
    ClientBuilder, StatusCode, Url,
    header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, RETRY_AFTER},
};

use super::attempt::{self, ANSWER_BYTES, Attempt, Failure, LONGEST_PAUSE};

pub(super) struct Http {
    client: reqwest::Client,
    url: Url,
    gzip: bool,
}

impl Http {
    pub(super) fn new(url: Url, client: ClientBuilder, gzip: bool) -> reqwest::Result<Self> {
        // Another host must not get the headers.
        let client = client.redirect(reqwest::redirect::Policy::none());
        // A proxy's loopback is not this machine's.
        let client = if is_this_machine(&url) { client.no_proxy() } else { client };
        Ok(Self { client: client.build()?, url, gzip })
    }

    pub(super) async fn send(&self, request: Bytes) -> Attempt {
        let post = self.client.post(self.url.clone());
        let post = if self.gzip {
            let body = compress(request).await.map_err(|cause| Failure::of_connection(&cause))?;
            post.header(CONTENT_ENCODING, "gzip").body(body)
        } else {
            post.body(request)
        };
        let answer = post.header(CONTENT_TYPE, "application/x-protobuf").send().await;
        let mut answer = answer.map_err(|cause| Failure::of_connection(&cause.without_url()))?;
        let mut body = Vec::new();
        while body.len() < ANSWER_BYTES
            && let Ok(Some(chunk)) = answer.chunk().await
        {
            body.extend(chunk);
        }
        // OTLP says which statuses are worth another attempt.
        let retry_after = match answer.status() {
            status if status.is_success() => return Ok(attempt::rejection(&body[..])),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some(retry_after(answer.headers(), SystemTime::now()).unwrap_or_default())
            }
            StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => Some(Duration::ZERO),
            _ => None,
        };
        Err(Failure { cause: format!("it answers {}", answer.status()), retry_after })
    }
}

async fn compress(plain: Bytes) -> io::Result<Vec<u8>> {
    let compress = move || {
        let mut compressed = Vec::new();
        GzEncoder::new(&plain[..], Compression::default()).read_to_end(&mut compressed)?;
        Ok(compressed)
    };
    tokio::task::spawn_blocking(compress).await?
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
