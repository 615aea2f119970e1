//! The HTTP proxy that `HTTPS_PROXY` names. The variable may hold a password, so no error quotes it.

use std::io;

use ::http::{Uri, uri::Authority};
use hyper_util::client::proxy::matcher::Matcher;
use postroad_model::internal::Address;

use super::http::{self, Stream};

const MISSPELT: &str = "HTTPS_PROXY is not the address of an HTTP proxy; write it like http://user:password@proxy.example:3128, with %40 for @ and %2F for / in the password";

pub(super) struct Proxy {
    pub(super) host: String,
    pub(super) host_and_port: String,
    pub(super) has_tls: bool,
    authorization: Option<String>,
}

impl Proxy {
    /// The proxy through which to reach an address, if any.
    pub(super) fn from_environment(to: &Address) -> Result<Option<Self>, String> {
        let variable = |name: &str| {
            let values = [name.to_owned(), name.to_lowercase()].map(std::env::var);
            values.into_iter().flatten().find(|value| !value.trim().is_empty()).unwrap_or_default()
        };
        Self::choose(variable("HTTPS_PROXY").trim(), &variable("NO_PROXY"), to)
    }

    fn choose(setting: &str, exceptions: &str, to: &Address) -> Result<Option<Self>, String> {
        let target = format!("https://{}/", to.host_and_port()).parse::<Uri>();
        let target = target.map_err(|cause| cause.to_string())?;
        let through =
            |proxy| Matcher::builder().https(proxy).no(exceptions).build().intercept(&target);
        // The matcher is as silent about a setting that it cannot read as about an exception, and
        // takes `*` for names only.
        let is_exception =
            through("any.proxy").is_none() || exceptions.split(',').any(|it| it.trim() == "*");
        if setting.is_empty() || is_exception {
            return Ok(None);
        }
        let proxy = through(setting).ok_or(MISSPELT)?;
        let has_tls = match proxy.uri().scheme_str() {
            Some("http") => false,
            Some("https") => true,
            _ => return Err("HTTPS_PROXY names a SOCKS proxy; name an HTTP proxy".into()),
        };
        // With a bare @ or / in it, a part of the password would be taken for the host.
        let is_whole = |it: &&Authority| {
            let after_password = setting.rsplit_once('@').map(|(_, rest)| rest);
            after_password.is_none_or(|rest| rest.trim_end_matches('/') == it.as_str())
                && (it.port().is_some() || it.host() == it.as_str())
        };
        let authority = proxy.uri().authority().filter(is_whole).ok_or(MISSPELT)?;
        let port = authority.port_u16().unwrap_or(if has_tls { 443 } else { 80 });
        Ok(Some(Self {
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            host_and_port: format!("{}:{port}", authority.host()),
            has_tls,
            authorization: proxy.basic_auth().and_then(|it| it.to_str().ok()).map(str::to_owned),
        }))
    }

    /// Has the proxy join the stream to an address. It is the proxy that looks the host up, since a
    /// computer behind one often cannot.
    pub(super) async fn connect(&self, stream: &mut Stream, to: &Address) -> io::Result<()> {
        let to = to.host_and_port();
        let credentials = self.authorization.iter();
        let credentials: String =
            credentials.flat_map(|value| ["Proxy-Authorization: ", value, "\r\n"]).collect();
        let request = format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{credentials}\r\n");
        let response = http::ask(stream, &request).await?;
        let is_basic = |it: &str| it.get(..5).is_some_and(|it| it.eq_ignore_ascii_case("basic"));
        let schemes: Vec<&str> = response.values("proxy-authenticate").collect();
        let advice = match response.start {
            200..300 => return Ok(()),
            407 if !schemes.is_empty() && !schemes.into_iter().any(is_basic) => {
                "it takes no Basic credentials, and NTLM and Kerberos are not supported"
            }
            407 if self.authorization.is_some() => "check the user and password in HTTPS_PROXY",
            407 => "give it a user and a password in HTTPS_PROXY",
            403 | 405 => "it must allow CONNECT to that host and port, and many allow only 443",
            _ => "it cannot reach the computer",
        };
        Err(io::Error::other(format!(
            "the proxy answered {}: {advice}",
            http::describe(response.start)
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(setting: &str, exceptions: &str, to: &str) -> Result<Option<String>, String> {
        let proxy = Proxy::choose(setting, exceptions, &to.parse().unwrap())?;
        Ok(proxy.map(|proxy| proxy.host_and_port))
    }

    #[test]
    fn the_proxy_serves_all_but_the_exceptions() {
        for (setting, exceptions, to, expected) in [
            ("", "", "wss://hq.example", None),
            ("proxy:3128", "", "ws://hq.example", Some("proxy:3128")),
            ("http://me:a%40b@proxy/", "other.example", "wss://hq.example", Some("proxy:80")),
            ("https://[::1]", "", "ws://10.1.2.3:7804", Some("[::1]:443")),
            ("proxy:3128", "a, .example", "wss://hq.example", None),
            ("proxy:3128", "10.0.0.0/8", "ws://10.1.2.3:7804", None),
            ("proxy:3128", "*", "ws://10.1.2.3:7804", None),
            ("not a proxy", "hq.example", "wss://hq.example", None),
        ] {
            let chosen = choose(setting, exceptions, to).unwrap();
            assert_eq!(chosen.as_deref(), expected, "{setting} {exceptions} {to}");
        }
    }

    #[test]
    fn a_bad_setting_is_an_error_that_does_not_quote_it() {
        for setting in [
            "http://me:hunter2@x@proxy:3128",
            "http://hunter2:123/x@proxy:3128",
            "http://me:hunter2 @proxy",
            "http://me:hunter2",
            "ftp://me:hunter2@proxy",
            "socks5://me:hunter2@proxy",
        ] {
            let error = choose(setting, "", "wss://hq.example").unwrap_err();
            assert!(error.contains("HTTPS_PROXY") && !error.contains("hunter2"), "{error}");
        }
    }
}
