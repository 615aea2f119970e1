//! Delays the datagrams between the shop and its router, since not every kernel has netem.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    net::UdpSocket,
    runtime::Runtime,
    sync::mpsc,
    time::{Instant, sleep_until},
};

/// The address for the router to advertise.
pub(super) const RELAY: &str = "10.2.0.1:7801";

#[derive(Clone, Copy, Default)]
pub(super) struct Delay {
    pub(super) each_way: Duration,
    /// Whether datagrams that are due at about the same time may change places.
    pub(super) reorders: bool,
}

/// Relays until it is dropped.
pub(super) struct Relay {
    delay: Arc<Mutex<Delay>>,
    _runtime: Runtime,
}

impl Relay {
    pub(super) fn start(router: SocketAddr, delay: Delay) -> Self {
        let (runtime, delay) = (Runtime::new().unwrap(), Arc::new(Mutex::new(delay)));
        let front = runtime.block_on(UdpSocket::bind(RELAY)).unwrap();
        runtime.spawn(relay(Arc::new(front), router, delay.clone()));
        Self { delay, _runtime: runtime }
    }

    pub(super) fn set_round_trip(&self, round_trip: Duration) {
        self.delay.lock().unwrap().each_way = round_trip / 2;
    }
}

/// Each caller gets a socket of its own, so that the router sees a change of address.
async fn relay(front: Arc<UdpSocket>, router: SocketAddr, delay: Arc<Mutex<Delay>>) {
    let (mut callers, mut buffer) = (HashMap::new(), vec![0; 1 << 16]);
    loop {
        let (length, caller) = front.recv_from(&mut buffer).await.unwrap();
        if let Entry::Vacant(place) = callers.entry(caller) {
            let back = Arc::new(UdpSocket::bind("127.0.0.1:0").await.unwrap());
            place.insert(late_sender(back.clone(), router, delay.clone()));
            let (answer, mut buffer) =
                (late_sender(front.clone(), caller, delay.clone()), buffer.clone());
            tokio::spawn(async move {
                while let Ok(length) = back.recv(&mut buffer).await {
                    answer(&buffer[..length]);
                }
            });
        }
        callers[&caller](&buffer[..length]);
    }
}

fn late_sender(socket: Arc<UdpSocket>, to: SocketAddr, delay: Arc<Mutex<Delay>>) -> impl Fn(&[u8]) {
    let (waiting, mut due) = mpsc::unbounded_channel::<(Instant, bool, Vec<u8>)>();
    tokio::spawn(async move {
        while let Some((at, reorders, datagram)) = due.recv().await {
            let socket = socket.clone();
            let send = async move {
                sleep_until(at).await;
                socket.send_to(&datagram, to).await.ok();
            };
            if reorders { drop(tokio::spawn(send)) } else { send.await }
        }
    });
    move |datagram| {
        let Delay { each_way, reorders } = *delay.lock().unwrap();
        waiting.send((Instant::now() + each_way, reorders, datagram.to_vec())).ok();
    }
}
