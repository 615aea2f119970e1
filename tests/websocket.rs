//! Links and clients where UDP is blocked: over WebSocket, through a proxy, and behind nginx.

mod between;

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use postroad_model::{Identity, Result};
use postroad_protocol::{Greeting, MAX_FRAME_BYTES};
use postroad_transport::{Profile, explain, read_one, write_one};
use serde_json::Value;

use self::between::{Nginx, Relay, UdpGate};
use crate::support::{
    Computer, PATIENCE, Port, assert_says, column, eventually, numbered, postroad, wait_for,
    wait_until,
};

/// The router `hq`, whose advertised UDP address is a gate that starts shut.
struct Hub {
    hq: Computer,
    udp: UdpGate,
    websocket: Port,
}

impl Hub {
    fn new() -> Self {
        let hq = Computer::founder("hq");
        Self { udp: UdpGate::shut(hq.quic()), hq, websocket: Port::reserve() }
    }

    /// `advertised` is the URL of its WebSocket, if not the obvious one.
    fn start(&self, advertised: Option<&str>) -> String {
        let url = advertised.map(|url| format!("--advertise {url}")).unwrap_or_default();
        let (udp, websocket) = (self.udp.address, self.websocket.address);
        self.hq.set_flags(&format!("--advertise {udp} --websocket {websocket} {url}"));
        self.hq.start()
    }

    fn shop(&self) -> Computer {
        self.hq.invite("shop", "").flags("--via hq")
    }
}

/// What carries a computer's only link, if that is up.
fn transport(computer: &Computer) -> Option<String> {
    let links = computer.json("link list");
    let up = links.iter().find(|link| link["up"] == true)?;
    up["transport"].as_str().map(str::to_owned)
}

#[track_caller]
fn await_transport(computers: [&Computer; 2], expected: &str) {
    eventually(|| computers.map(transport), [(); 2].map(|()| Some(expected.to_owned())));
}

#[track_caller]
fn assert_messages_cross(shop: &Computer, hq: &Computer) {
    Computer::await_cluster(&[shop, hq]);
    for (from, to) in [(shop, hq), (hq, shop)] {
        to.run("queue create inbox");
        from.send(&format!("inbox@{} hello", to.name));
        assert_eq!(to.receive("inbox")["text"], "hello");
    }
    await_transport([shop, hq], "websocket");
}

#[track_caller]
fn await_log(computer: &Computer, words: &str) {
    wait_until(&format!("{words:?} in the log"), || computer.log().contains(words));
}

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(7);
    std::iter::repeat_with(|| random.u8(..)).take(length).collect()
}

#[test]
fn a_shop_joins_and_a_client_connects_with_udp_blocked_from_the_start() {
    let hub = Hub::new();
    let ready = hub.start(None);
    assert!(ready.ends_with(&format!(" websocket={}", hub.websocket.address)), "{ready}");
    let shop = hub.shop().started();
    assert_messages_cross(&shop, &hub.hq);
    assert_eq!(shop.one("ping hq")["computer"], "hq");

    let profile = hub.hq.add_user("app");
    let url = format!("ws://{}", hub.websocket.address);
    let saved = std::fs::read_to_string(&profile).unwrap();
    assert_says(&saved, &[&format!("\naddresses = [\"{}\"]", hub.udp.address), &url]);
    for server in [String::new(), format!("--server {url}/any/path")] {
        postroad(&format!("send inbox@hq hi {server} --profile")).arg(&profile).run();
        assert_eq!(hub.hq.receive("inbox")["text"], "hi");
    }

    hub.hq.stop();
    await_log(&shop, "hq was stopped");
    let both = [&hub.udp.address.to_string(), "UDP", &url, "nothing listens on that TCP port"];
    let says_both = |line: &str| both.iter().all(|part| line.contains(part));
    wait_until("both causes in one line", || shop.log().lines().any(says_both));
    shop.send("inbox@hq waited");
    hub.start(None);
    assert_eq!(hub.hq.receive("inbox")["text"], "waited");
}

#[test]
fn a_link_returns_to_udp_with_messages_under_way_and_loses_none() {
    let hub = Hub::new();
    hub.start(None);
    hub.hq.run("queue create orders --transactional");
    let shop = hub.shop().started();
    await_transport([&shop, &hub.hq], "websocket");
    Computer::await_cluster(&[&shop, &hub.hq]);

    let mut sent = 0;
    let mut send_more = || {
        let lines = numbered(sent..sent + 20);
        shop.command("send orders@hq --lines --transactional").stdin(lines).run();
        sent += 20;
    };
    send_more();
    hub.udp.open();
    wait_until("the link to be over UDP", || {
        send_more();
        transport(&shop).as_deref() == Some("udp")
    });
    send_more();
    await_transport([&shop, &hub.hq], "udp");
    let arrived = hub.hq.await_messages("orders", sent as u64);
    assert_eq!(column(&arrived, "text"), numbered(0..sent).lines().collect::<Vec<_>>());
    for log in [shop.log(), hub.hq.log()] {
        assert!(!log.contains("lost the link"), "{log}");
    }
}

#[test]
fn a_link_leaves_udp_when_that_is_blocked() {
    let hub = Hub::new();
    hub.udp.open();
    hub.start(None);
    let shop = hub.shop().started();
    await_transport([&shop, &hub.hq], "udp");
    Computer::await_cluster(&[&shop, &hub.hq]);
    hub.udp.close();
    assert_messages_cross(&shop, &hub.hq);
}

#[test]
fn a_message_crosses_though_tcp_is_cut_in_the_middle_of_it() {
    let hub = Hub::new();
    let relay = Relay::to(hub.websocket.address);
    hub.start(Some(&format!("ws://{}", relay.address)));
    let shop = hub.shop().started();
    assert_messages_cross(&shop, &hub.hq);

    let body = noise(2 << 20);
    relay.cut_after(1 << 20);
    shop.write("body", &body);
    shop.send("inbox@hq --file body");
    assert!(hub.hq.run("receive inbox --wait 50s --raw").stdout == body);
    assert_says(&shop.log(), &["lost the link to hq: the WebSocket was cut"]);
    shop.await_drained();
    assert_eq!(hub.hq.depth("inbox"), 0);
}

#[test]
fn a_proxy_is_asked_by_name_and_its_password_is_never_shown() {
    let hub = Hub::new();
    let credentials = BASE64_STANDARD.encode("till:open@sesame");
    // Only the proxy knows where this name leads, as in a shop without outside DNS.
    let proxy = Relay::proxy("hq.invalid:443", hub.websocket.address, &credentials);
    hub.start(Some("ws://hq.invalid:443/links"));
    let setting = |password: &str| format!("http://till:{password}@{}", proxy.address);

    let shop = hub.shop().flags("--log-level trace").env("HTTPS_PROXY", &setting("sesame"));
    shop.start();
    hub.hq.run("queue create first");
    let profile = hub.hq.add_user("app");
    let send = || postroad("send first hi --server ws://hq.invalid:443 --profile").arg(&profile);
    let error = send().env("HTTPS_PROXY", setting("sesame")).fails(1, "service_unavailable");
    assert_says(&error, &[&proxy.address.to_string(), "407", "check the user and password"]);
    send().env("https_proxy", setting("open%40sesame")).run();

    shop.set_env("HTTPS_PROXY", &setting("open%40sesame"));
    shop.restart();
    assert_messages_cross(&shop, &hub.hq);
    for shown in [error, shop.log()] {
        assert!(!shown.contains("sesame") && !shown.contains(&credentials), "{shown}");
    }

    // The proxy would refuse this address.
    let direct = postroad(&format!("send first hi --server ws://{}", hub.websocket.address));
    let direct = direct.arg("--profile").arg(&profile).env("HTTPS_PROXY", setting("sesame"));
    direct.env("NO_PROXY", "example.com, 127.0.0.0/8").run();
}

#[test]
fn links_and_clients_pass_through_nginx_as_the_manual_sets_it_up() {
    let hub = Hub::new();
    let nginx = Nginx::in_front_of(hub.websocket.address);
    let (plain, secure) = (nginx.plain.address, nginx.secure.address);
    hub.start(Some(&format!("wss://{secure}/postroad")));
    let proxy = Relay::proxy(&secure.to_string(), secure, "");
    let shop = hub.shop().env("HTTPS_PROXY", &proxy.address.to_string()).started();
    assert_messages_cross(&shop, &hub.hq);
    assert!(proxy.carried() > 0);

    let profile = hub.hq.add_user("app");
    let send =
        |url: String| postroad(&format!("send inbox hi --server {url} --profile")).arg(&profile);
    send(format!("ws://{plain}/postroad")).run();
    send(format!("wss://{secure}/postroad")).run();
    let fails =
        |url, words: &[&str]| assert_says(&send(url).fails(1, "service_unavailable"), words);
    fails(format!("ws://{plain}/elsewhere"), &["404", "check the port and the path"]);
    fails(format!("ws://{plain}/no-upgrade"), &["426", "Upgrade and Connection headers"]);
    fails(format!("ws://{secure}/postroad"), &["400", "wss://"]);
    fails(format!("wss://{plain}/postroad"), &["TLS failed"]);
    hub.hq.stop();
    fails(format!("wss://{secure}/postroad"), &["502", "cannot reach the computer"]);
}

#[test]
fn with_only_a_websocket_advertised_that_is_the_only_way() {
    let (hq, port) = (Computer::founder("hq"), Port::reserve());
    let url = format!("ws://{}/in", port.address);
    hq.set_flags(&format!("--advertise {url}"));
    assert_says(&hq.serve().fails(1, "invalid_configuration"), &["--websocket"]);
    hq.set_flags(&format!("--advertise {url} --websocket {}", port.address));
    hq.start();
    assert_eq!(hq.one("computer list")["addresses"], Value::from([url]));
    assert_says(&hq.run("invite other --out other").stderr, &["loopback"]);
    assert_messages_cross(&hq.invite("shop", "").flags("--via hq").started(), &hq);

    let second = Computer::founder("second").flags(&format!("--websocket {}", port.address));
    assert_says(&second.serve().fails(1, "io"), &["already in use", "--websocket"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_over_websocket_hears_why_the_computer_has_gone() {
    let hub = Hub::new();
    hub.start(None);
    let profile = Profile::parse(&std::fs::read(hub.hq.add_user("app")).unwrap()).unwrap();
    let connection =
        profile.connect(Some(&format!("ws://{}", hub.websocket.address))).await.unwrap();
    let (mut send, mut receive) = connection.open_bi().await.unwrap();
    let (user, secret) = (Some(profile.user), Some(profile.secret));
    write_one(&mut send, &Greeting { user, secret, ..Greeting::default() }).await.unwrap();
    read_one::<Result<Identity>>(&mut receive, MAX_FRAME_BYTES).await.unwrap().unwrap();

    let closed = tokio::spawn(async move { explain(&connection.closed().await) });
    hub.hq.stop();
    assert_eq!(closed.await.unwrap(), "hq was stopped");
}

const UPGRADE: &str = "GET / HTTP/1.1\r\nHost: hq\r\nConnection: keep-alive, Upgrade\r\n\
    Upgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";

/// All that comes back until the connection ends, which must be well before any timeout.
#[track_caller]
fn exchange(address: SocketAddr, request: &[u8]) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(15))).unwrap();
    stream.write_all(request).unwrap();
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).unwrap();
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn whatever_else_comes_to_the_port_is_answered_or_cut_off() {
    let hub = Hub::new();
    hub.start(None);
    let port = hub.websocket.address;
    let answer = exchange(port, b"GET /healthz HTTP/1.1\r\nHost: hq\r\n\r\n");
    assert_says(&answer, &["HTTP/1.1 426", "Postroad", "--advertise", "--http"]);
    let endless = format!("GET / HTTP/1.1\r\nCookie: {}", "a".repeat(40_000));
    for request in [&b"\x16\x03\x01\x02\x00"[..], &noise(5000), endless.as_bytes()] {
        assert_says(&exchange(port, request), &["HTTP/1.1 400", "Postroad"]);
    }

    // Text, a frame without a mask, and one that claims a terabyte.
    let huge = [&[0x82, 0xFF][..], &(1_u64 << 40).to_be_bytes(), &[0; 4]].concat();
    for frame in [&b"\x81\x82\0\0\0\0hi"[..], b"\x82\x02hi", &huge] {
        let answer = exchange(port, &[UPGRADE.as_bytes(), frame].concat());
        assert_says(&answer, &["HTTP/1.1 101", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="]);
    }
    // Datagrams that are not QUIC, of each size up to more than any that is, and then the end.
    let mut frames = [UPGRADE.as_bytes(), b"\x82\x80\0\0\0\0"].concat();
    for length in [126_u16, 1200, 4000] {
        let header = [&[0x82, 0xFE][..], &length.to_be_bytes(), &[0; 4]].concat();
        frames.extend([header, noise(length.into())].concat());
    }
    exchange(port, &[&frames[..], b"\x88\x80\0\0\0\0"].concat());

    assert_messages_cross(&hub.shop().started(), &hub.hq);
    assert!(!hub.hq.log().contains("ERROR"), "{}", hub.hq.log());
}

/// Takes every place for strangers. Each has been answered, and says nothing more.
fn crowd(address: SocketAddr) -> Vec<TcpStream> {
    let stranger = |_| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(UPGRADE.as_bytes()).unwrap();
        stream.read_exact(&mut [0; 12]).unwrap();
        stream
    };
    (0..256).map(stranger).collect()
}

#[test]
fn strangers_beyond_the_limit_wait_and_keep_nobody_from_udp() {
    let hub = Hub::new();
    hub.start(None);
    let profile = hub.hq.add_user("app");
    let mut crowd = crowd(hub.websocket.address);
    let mut late = TcpStream::connect(hub.websocket.address).unwrap();
    late.write_all(UPGRADE.as_bytes()).unwrap();
    late.set_nonblocking(true).unwrap();
    postroad(&format!("queue list --server {} --profile", hub.hq.quic())).arg(profile).run();
    assert!(late.peek(&mut [0]).is_err(), "it was answered");
    crowd.pop();
    wait_for("an answer", || late.peek(&mut [0]).ok());
    hub.hq.stop();
}

mod chaos {
    use super::*;

    #[test]
    #[ignore = "waits out a timeout; `make chaos` runs it"]
    fn strangers_who_say_nothing_lose_their_places() {
        let hub = Hub::new();
        hub.start(None);
        let mut mute = TcpStream::connect(hub.websocket.address).unwrap();
        mute.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(mute.read(&mut [0]).unwrap(), 0);
        let _crowd = crowd(hub.websocket.address);
        assert_messages_cross(&hub.shop().started(), &hub.hq);
    }
}
