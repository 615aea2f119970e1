//! Who gets into the HTTP API, and how.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use reqwest::{Certificate, tls::Version};
use serde_json::json;

use crate::{
    http::{Api, WEB, fails, succeeds, web_client},
    support::{Computer, PATIENCE, assert_says, eventually},
};

/// Writes the head of a request, and leaves the rest to the test.
pub(crate) fn begin_request(
    computer: &Computer,
    api: &Api,
    line: &str,
    headers: &str,
) -> TcpStream {
    let mut stream = TcpStream::connect(computer.http()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let token = &api.token;
    let head = format!(
        "{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n{headers}\r\n"
    );
    stream.write_all(head.as_bytes()).unwrap();
    stream
}

fn status(mut stream: TcpStream) -> String {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into_owned()
}

#[test]
fn every_route_needs_a_valid_token() {
    let hq = Computer::alone();
    let document = Api::new(&hq, "admin").call("GET openapi.json");
    let mut routes = vec![("get", "/v1/openapi.json"), ("get", "/console/survey")];
    for (path, methods) in document["paths"].as_object().unwrap() {
        routes.extend(methods.as_object().unwrap().keys().map(|method| (&**method, &**path)));
    }
    assert!(routes.len() > 50);
    for (method, path) in routes {
        let request = || WEB.request(method.to_uppercase().parse().unwrap(), hq.url(path));
        fails(request(), 401, "invalid_credentials");
        fails(request().bearer_auth("guessed"), 401, "invalid_credentials");
    }
    for open in ["/healthz", "/"] {
        assert_eq!(WEB.get(hq.url(open)).send().unwrap().status(), 200, "{open}");
    }
}

#[test]
fn a_token_has_its_users_rights_and_ends_when_it_is_revoked() {
    let hq = Computer::alone();
    hq.add_user("till");
    hq.run("queue create orders");
    let (admin, till) = (Api::new(&hq, "admin"), Api::new(&hq, "till"));
    till.call_with("POST queues/orders/messages", json!({ "sender": "admin@hq" }));
    assert_eq!(hq.one("peek orders")["sender"], "till@hq");
    assert_eq!(till.call("GET queues/orders")["messages"], 1);
    fails(till.request("GET queues/orders/messages"), 403, "access_denied");

    let held = admin.call("POST queues/orders/receive?lease_seconds=600");
    let lease = format!("POST leases/{}", held["lease"].as_str().unwrap());
    fails(till.request(&format!("{lease}/confirm")), 404, "invalid_handle");
    admin.call(&format!("{lease}/release"));
    let grant = json!({ "change": "grant", "principal": "till", "rights": ["peek"] });
    fails(till.request("POST queues/orders/permissions").json(&grant), 403, "access_denied");
    admin.call_with("POST queues/orders/permissions", grant);
    assert_eq!(till.call("GET queues/orders/messages")["messages"][0]["sender"], "till@hq");

    hq.run("queue create quiet");
    hq.run("queue grant quiet till receive");
    let poll = till.request("POST queues/quiet/receive?wait_seconds=50");
    let poll = std::thread::spawn(move || fails(poll, 401, "invalid_credentials"));
    eventually(|| hq.one("queue show quiet")["readers"].clone(), 1);
    hq.run("user revoke-tokens till");
    assert_says(&poll.join().unwrap(), &["revoked"]);
    fails(till.request("GET identity"), 401, "invalid_credentials");
    assert!(!hq.log().contains(&till.token));
}

#[test]
fn other_sites_and_host_names_are_turned_away() {
    let hq = Computer::founder("hq").flags("--http-host Queues.example").started();
    let api = Api::new(&hq, "admin");
    let with = |name, value: &str| api.request("GET identity").header(name, value);
    for host in ["localhost:1", "HQ", "queues.example.:7802", "[::1]:7802"] {
        succeeds(with("host", host));
    }
    for host in ["other.example", "localhost.other.example", "other.example@localhost"] {
        assert_says(&fails(with("host", host), 421, "access_denied"), &["--http-host"]);
    }
    succeeds(with("origin", &hq.url("")));
    for (name, value) in [
        ("origin", "http://other.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
    ] {
        fails(with(name, value), 403, "access_denied");
    }
    let page = WEB.get(hq.url("/")).header("sec-fetch-site", "cross-site").send().unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert_says(policy, &["default-src 'none'", "frame-ancestors 'none'"]);
    assert_eq!((page.status().as_u16(), policy.contains("unsafe")), (200, false));
}

#[test]
fn oversize_and_unfinished_requests_send_nothing() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let api = Api::new(&hq, "admin");
    let begin =
        |headers: &str| begin_request(&hq, &api, "POST /v1/queues/orders/messages/raw", headers);
    assert_eq!(status(begin(&format!("Padding: {}\r\n", "x".repeat(33 * 1024)))), "431");

    let mut huge = begin("Content-Length: 999999999\r\n");
    huge.write_all(&vec![0; (16 << 20) + 1]).unwrap();
    assert_eq!(status(huge), "413");

    let swarm = format!(r#"{{"messages": [{}{{}}]}}"#, "{},".repeat(1_000_000));
    let swarm = api.request("POST queues/orders/messages/batch").body(swarm);
    assert_says(&fails(swarm, 413, "message_too_large"), &["too many values"]);

    let mut cut = begin("Content-Length: 10\r\n");
    cut.write_all(b"half").unwrap();
    cut.shutdown(std::net::Shutdown::Write).unwrap();
    let _ = cut.read_to_end(&mut Vec::new());
    assert_eq!(hq.depth("orders"), 0);
}

#[test]
fn an_early_refusal_reaches_a_caller_that_sends_everything_before_it_reads() {
    let hq = Computer::alone();
    let (admin, mut stranger) = (Api::new(&hq, "admin"), Api::new(&hq, "admin"));
    stranger.token = "guessed".into();
    let begin = |api: &Api, headers: &str| {
        begin_request(&hq, api, "POST /v1/queues/orders/messages/raw", headers)
    };
    let body = vec![b'x'; 40 << 20];
    let length = format!("Content-Length: {}\r\n", body.len());
    let chunked = format!("Transfer-Encoding: chunked\r\n\r\n{:x}", body.len());
    for (api, headers, expected) in
        [(&stranger, &length, "401"), (&admin, &length, "413"), (&admin, &chunked, "413")]
    {
        let mut upload = begin(api, headers);
        upload.write_all(&body).unwrap();
        assert_eq!(status(upload), expected);
    }
    assert_eq!(status(begin(&admin, &format!("{length}Expect: 100-continue\r\n"))), "413");

    let mut endless = begin(&stranger, "Content-Length: 99999999999\r\n");
    assert!((0..10).any(|_| endless.write_all(&body).is_err()), "only so much is read");
}

#[test]
fn a_caller_that_half_closes_gets_its_answer_even_after_a_wait() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let api = Api::new(&hq, "admin");
    let ask = |line: &str, headers: &str, body: &[u8]| {
        let mut stream = begin_request(&hq, &api, line, headers);
        stream.write_all(body).unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        stream
    };
    let poll = ask("POST /v1/queues/orders/receive?wait_seconds=50", "", b"");
    poll.peek(&mut [0]).unwrap();
    let send = ask("POST /v1/queues/orders/messages/raw", "Content-Length: 4\r\n", b"late");
    for (stream, part) in [(send, r#""id":"#), (poll, r#""text":"late""#)] {
        let answer = std::io::read_to_string(stream).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200 OK\r\n") && answer.contains(part), "{answer}");
    }
}

#[test]
fn tracestate_reaches_the_reader_from_several_lines_and_as_far_as_it_fits() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let api = Api::new(&hq, "admin");
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let member = |key: char, bytes: usize| format!("{key}={}", "x".repeat(bytes - 2));
    let [a, b, c, d, e] = ['a', 'b', 'c', 'd', 'e'].map(|key| member(key, 120));
    let (overlong, fitting) =
        (format!("{a},{},{b},{c},{d},{e}", member('z', 200)), [a, b, c, d].join(","));
    for (lines, body, expected) in [
        (&["a=1, b=2", "c=3"][..], json!({}), "a=1, b=2,c=3"),
        (&[&overlong], json!({}), &fitting),
        (&["a=1"], json!({ "traceparent": parent }), "a=1"),
        (&[], json!({ "tracestate": "own=1" }), "own=1"),
    ] {
        let send = api.request("POST queues/orders/messages").header("traceparent", parent);
        succeeds(
            lines.iter().fold(send, |send, line| send.header("tracestate", *line)).json(&body),
        );
        assert_eq!(hq.receive("orders")["tracestate"], expected);
    }
    hq.command("send orders x").env("TRACEPARENT", parent).env("TRACESTATE", overlong).run();
    assert_eq!(hq.receive("orders")["tracestate"], fitting);
}

#[test]
fn no_error_repeats_much_of_its_input() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let api = Api::new(&hq, "admin");
    for unit in ["x", "\u{e9} ", "\u{1}\n"] {
        let (huge, argument) = (unit.repeat(50_000), unit.repeat(20_000));
        for body in
            [json!({ &huge: 1 }), json!({ "priority": huge }), json!({ "admin_queue": huge })]
        {
            let answer = api.request("POST queues/orders/messages").json(&body).send().unwrap();
            assert_eq!(answer.status(), 400);
            assert!(answer.text().unwrap().len() < 1500);
            let said = hq.command("import orders").stdin(format!("{body}\n")).output().expect(1);
            assert!(said.stderr.len() < 1500 && said.stderr.contains("line 1"), "{}", said.stderr);
        }
        for command in ["peek", "peek orders --wait", "peek orders", "send orders --file"] {
            let said = hq.command(command).arg(&argument).output().stderr;
            assert!(said.starts_with("error: ") && said.len() < 2500, "{command}: {}", said.len());
        }
    }
    let unknown = api.request("GET identity").header("host", "x".repeat(9999));
    assert_says(&fails(unknown, 421, "access_denied"), &["xxx...xxx", "--http-host"]);
}

#[test]
fn beyond_loopback_it_takes_tls_or_an_explicit_choice() {
    let hq = Computer::founder("hq");
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    hq.write("chain.pem", own.cert.pem().replace('\n', "\r\n"));
    hq.write("key.pem", own.signing_key.serialize_pem());
    hq.write("other.pem", other.signing_key.serialize_pem());
    let check =
        |flags: &str| hq.command(&format!("serve --check --init --http 0.0.0.0:7802 {flags}"));
    for (flags, named) in [
        ("", "--http-allow-plain"),
        ("--http-certificate chain.pem", "--http-key"),
        ("--http-certificate key.pem --http-key key.pem", "key.pem holds no certificate"),
        ("--http-certificate chain.pem --http-key chain.pem", "holds no private key"),
        ("--http-certificate chain.pem --http-key other.pem", "other.pem"),
        ("--http-certificate chain.pem --http-key absent.pem", "absent.pem"),
    ] {
        assert_says(&check(flags).fails(1, "invalid_configuration"), &[named]);
    }
    check("--http-allow-plain").run();

    let hq = hq.flags("--http-certificate chain.pem --http-key key.pem").started();
    let (token, base) = (Api::new(&hq, "admin").token, format!("https://{}", hq.http()));
    for version in [Version::TLS_1_2, Version::TLS_1_3] {
        let trusting =
            web_client().tls_certs_only([Certificate::from_der(own.cert.der()).unwrap()]);
        let web = trusting.tls_version_min(version).tls_version_max(version).build().unwrap();
        let identity = succeeds(web.get(format!("{base}/v1/identity")).bearer_auth(&token));
        assert_eq!(identity["user"], "admin@hq");
    }
    assert!(WEB.get(hq.url("/v1/identity")).bearer_auth(&token).send().is_err());
    assert!(hq.one("console")["url"].as_str().unwrap().starts_with(&base));
}
