//! What may stand between a shop and its hub. All of it is on loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket},
    path::PathBuf,
    process::Child,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use tempfile::TempDir;

use crate::support::{Port, repository, scratch, supervised, wait_until};

/// A firewall for UDP, in front of one computer and for one caller at a time.
pub(super) struct UdpGate {
    pub(super) address: SocketAddr,
    is_open: Arc<AtomicBool>,
}

impl UdpGate {
    pub(super) fn shut(inside: SocketAddr) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        let gate = Self { address: socket.local_addr().unwrap(), is_open: Arc::default() };
        let is_open = Arc::downgrade(&gate.is_open);
        thread::spawn(move || {
            let (mut buffer, mut outside) = (vec![0; 65_536], None);
            while let Some(is_open) = is_open.upgrade() {
                let Ok((length, from)) = socket.recv_from(&mut buffer) else { continue };
                outside = if from == inside { outside } else { Some(from) };
                let to = if from == inside { outside } else { Some(inside) };
                if let Some(to) = to.filter(|_| is_open.load(SeqCst)) {
                    socket.send_to(&buffer[..length], to).ok();
                }
            }
        });
        gate
    }

    pub(super) fn open(&self) {
        self.is_open.store(true, SeqCst);
    }

    pub(super) fn close(&self) {
        self.is_open.store(false, SeqCst);
    }
}

/// Passes TCP connections on to one address.
pub(super) struct Relay {
    pub(super) address: SocketAddr,
    meter: Arc<Meter>,
}

struct Meter {
    carried: AtomicU64,
    cuts_at: AtomicU64,
    is_dropped: AtomicBool,
}

impl Relay {
    pub(super) fn to(target: SocketAddr) -> Self {
        Self::start(target, |_| true)
    }

    /// An HTTP proxy that allows `CONNECT` to one name, with these Basic credentials if any.
    pub(super) fn proxy(name: &str, target: SocketAddr, credentials: &str) -> Self {
        let request = format!("CONNECT {name} HTTP/1.1");
        let header = Some(credentials).filter(|it| !it.is_empty());
        let header = header.map(|it| format!("Proxy-Authorization: Basic {it}"));
        Self::start(target, move |mut caller| {
            let lines = BufReader::new(caller).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let status = if header.as_ref().is_some_and(|header| !head.contains(header)) {
                "407 Who are you\r\nProxy-Authenticate: Basic realm=\"shop\""
            } else if head.first() != Some(&request) {
                "403 Forbidden"
            } else {
                "200 Connection established"
            };
            write!(caller, "HTTP/1.1 {status}\r\n\r\n").is_ok() && status.starts_with("200")
        })
    }

    fn start(target: SocketAddr, admit: impl Fn(&TcpStream) -> bool + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let meter = Meter { carried: 0.into(), cuts_at: u64::MAX.into(), is_dropped: false.into() };
        let relay = Self { address: listener.local_addr().unwrap(), meter: Arc::new(meter) };
        let meter = relay.meter.clone();
        thread::spawn(move || {
            let callers = listener.incoming().flatten();
            for caller in callers.take_while(|_| !meter.is_dropped.load(SeqCst)).filter(admit) {
                let Ok(callee) = TcpStream::connect(target) else { continue };
                for ends in [[&caller, &callee], [&callee, &caller]] {
                    let (ends, meter) = (ends.map(|end| end.try_clone().unwrap()), meter.clone());
                    thread::spawn(move || meter.carry(ends));
                }
            }
        });
        relay
    }

    pub(super) fn carried(&self) -> u64 {
        self.meter.carried.load(SeqCst)
    }

    /// Cuts one connection, once this many more bytes have passed.
    pub(super) fn cut_after(&self, bytes: u64) {
        self.meter.cuts_at.store(self.carried() + bytes, SeqCst);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.meter.is_dropped.store(true, SeqCst);
        TcpStream::connect(self.address).ok();
    }
}

impl Meter {
    fn carry(&self, [mut from, mut to]: [TcpStream; 2]) {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let carried = self.carried.fetch_add(length as u64, SeqCst);
            let cuts =
                self.cuts_at.fetch_update(SeqCst, SeqCst, |at| (at <= carried).then_some(u64::MAX));
            if cuts.is_ok() || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        for end in [from, to] {
            end.shutdown(Shutdown::Both).ok();
        }
    }
}

/// nginx with `config/nginx.conf`, on two ports of the test's own and with a self-signed certificate.
pub(super) struct Nginx {
    pub(super) plain: Port,
    pub(super) secure: Port,
    process: Child,
    _root: TempDir,
}

impl Nginx {
    pub(super) fn in_front_of(websocket: SocketAddr) -> Self {
        let (root, plain, secure) = (scratch(), Port::reserve(), Port::reserve());
        let write = |name: &str, content: &str| fs::write(root.path().join(name), content).unwrap();
        let issued = rcgen::generate_simple_self_signed(["hq.example.com".to_owned()]).unwrap();
        write("hq.pem", &issued.cert.pem());
        write("hq.key", &issued.signing_key.serialize_pem());

        let example = fs::read_to_string(repository().join("config/nginx.conf")).unwrap();
        let ports = format!(
            "listen {} ssl; listen {}; location /no-upgrade {{ proxy_pass http://{websocket}; }}",
            secure.address, plain.address
        );
        let changes = [
            ("listen 443 ssl;", ports),
            ("127.0.0.1:7804", websocket.to_string()),
            ("/etc/nginx/", "".into()),
        ];
        let server = changes.iter().fold(example, |text, (from, to)| {
            assert!(text.contains(from), "{from} is not in the example");
            text.replace(from, to)
        });
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};")).concat();
        let process = "daemon off; master_process off; pid pid; error_log stderr; events {}";
        write(
            "nginx.conf",
            &format!("{process} http {{ access_log off; root .; {temporary} {server} }}"),
        );

        let fetched = dirs::cache_dir().map(|cache| cache.join("postroad/nginx/usr/sbin/nginx"));
        let program = fetched.filter(|path| path.exists()).unwrap_or(PathBuf::from("nginx"));
        let mut command = supervised(program);
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(root.path());
        let process = command.spawn().expect("nginx, which `scripts/setup test` fetches");
        wait_until("nginx to listen", || TcpStream::connect(plain.address).is_ok());
        Self { plain, secure, process, _root: root }
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
