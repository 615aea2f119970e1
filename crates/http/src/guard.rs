//! Keeps other web sites from using a visitor's browser against the computer.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode},
    middleware::Next,
    response::{IntoResponse, Response},
};
use postroad_listener::limits;
use postroad_model::{error, refuse};

use crate::{
    headers::{bare_host, header_text},
    problem::{Problem, Result},
    settings::Settings,
};

const ANSWER_HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub(crate) struct Guard {
    /// In lower case; none if any will do.
    hosts: Option<Vec<String>>,
}

impl Guard {
    pub(crate) fn new(settings: &Settings, has_tls: bool, computer: &str) -> Self {
        let named = &settings.hosts;
        // With TLS the browser has checked the name against the certificate.
        let any = named.iter().any(|host| host == "*") || (has_tls && named.is_empty());
        let hosts = named.iter().chain(&settings.advertised).map(String::as_str);
        let hosts = hosts.chain(["localhost", computer]);
        Self { hosts: (!any).then(|| hosts.filter_map(bare_host).collect()) }
    }

    /// Stops DNS rebinding, in which another site points its own name at this address. A host that
    /// is an IP address cannot be used for that, so any is allowed.
    fn check_host(&self, host: &str) -> Result<()> {
        let known = |name: String| {
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self.hosts.as_ref().is_none_or(|hosts| hosts.contains(&name))
        };
        if bare_host(host).is_some_and(known) {
            return Ok(());
        }
        let error = error!(
            AccessDenied,
            "this computer does not answer to the host name {host:?}; use its address, or add the name with `postroad serve --http-host`"
        );
        Err(Problem::new(StatusCode::MISDIRECTED_REQUEST, error))
    }

    fn check(&self, request: &Request) -> Result<()> {
        check_size(request)?;
        let text = |name| header_text(request.headers(), name);
        let host = text("host").unwrap_or_default();
        self.check_host(host)?;
        // A proxy may rewrite Host, so the browser's own verdict is preferred to comparing.
        let foreign = match (text("sec-fetch-site"), text("origin")) {
            (Some(site), _) => !matches!(site, "same-origin" | "none"),
            (None, Some(origin)) => {
                origin.split_once("://").is_none_or(|(_, at)| !at.eq_ignore_ascii_case(host))
            }
            (None, None) => false,
        };
        let follows_link = request.method() == Method::GET && request.uri().path() == "/";
        if foreign && !follows_link {
            refuse!(
                AccessDenied,
                "pages of other sites may not call this computer; call it from a server or a script"
            );
        }
        Ok(())
    }
}

/// hyper's own limit is not exact: it passes a longer head that arrived in one piece.
fn check_size(request: &Request) -> Result<()> {
    let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
    let headers = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
    if target + headers.sum::<usize>() <= limits::HEADER_BYTES {
        return Ok(());
    }
    let limit = limits::HEADER_BYTES;
    let error = error!(LimitExceeded, "the path and headers are over {limit} bytes; shorten them");
    Err(Problem::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, error))
}

pub(crate) async fn check(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    for (name, value) in ANSWER_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
