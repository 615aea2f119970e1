//! A network between processes on loopback, in which each direction can be cut, delayed or narrowed.
//!
//! Each machine advertises a *front*, which is a socket of the test. A datagram from one machine to
//! another's front is passed on from the sender's own front, so that the answer comes back the same
//! way. Machines dial from the socket that they listen at, which tells who sent it.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    net::UdpSocket,
    runtime::{Builder, Runtime},
    sync::mpsc,
    time::{Instant, sleep_until},
};

use crate::support::{Computer, Port};

/// A narrow line drops what would wait for longer than this.
const QUEUE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(super) enum Line {
    Cut,
    Late(Duration),
    Narrow { bytes_per_second: u32 },
}

struct Machine {
    listens_at: SocketAddr,
    front: Arc<UdpSocket>,
    _port: Port,
}

#[derive(Default)]
struct Wiring {
    machines: Vec<Machine>,
    /// By the addresses that sender and receiver listen at. Any other line is sound.
    faults: HashMap<(SocketAddr, SocketAddr), Line>,
}

pub(super) struct Switchboard {
    wiring: Arc<Mutex<Wiring>>,
    runtime: Runtime,
}

impl Switchboard {
    pub(super) fn new() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { wiring: Arc::default(), runtime }
    }

    /// Returns the address for the computer to advertise.
    pub(super) fn plug_in(&self, computer: &Computer) -> SocketAddr {
        let (port, listens_at) = (Port::reserve(), computer.quic());
        let address = port.address;
        let front = Arc::new(self.runtime.block_on(UdpSocket::bind(address)).unwrap());
        self.runtime.spawn(receive(front.clone(), listens_at, self.wiring.clone()));
        self.wiring.lock().unwrap().machines.push(Machine { listens_at, front, _port: port });
        address
    }

    pub(super) fn set(&self, from: &Computer, to: &Computer, line: Line) {
        self.wiring.lock().unwrap().faults.insert((from.quic(), to.quic()), line);
    }

    /// Both directions, between one machine and each of the others.
    pub(super) fn set_between(&self, one: &Computer, others: &[&Computer], line: Line) {
        for other in others {
            self.set(one, other, line);
            self.set(other, one, line);
        }
    }

    pub(super) fn heal(&self) {
        self.wiring.lock().unwrap().faults.clear();
    }
}

async fn receive(front: Arc<UdpSocket>, to: SocketAddr, wiring: Arc<Mutex<Wiring>>) {
    let (mut lines, mut buffer) = (HashMap::new(), vec![0; 1 << 16]);
    loop {
        let Ok((length, from)) = front.recv_from(&mut buffer).await else { continue };
        let wiring = wiring.lock().unwrap();
        let Some(sender) = wiring.machines.iter().find(|it| it.listens_at == from) else {
            continue;
        };
        let now = Instant::now();
        let (waiting, free_at) =
            lines.entry(from).or_insert_with(|| (deliver(sender.front.clone(), to), now));
        let due = match wiring.faults.get(&(from, to)) {
            None => now,
            Some(Line::Cut) => continue,
            Some(Line::Late(delay)) => now + *delay,
            Some(Line::Narrow { .. }) if *free_at > now + QUEUE => continue,
            Some(Line::Narrow { bytes_per_second }) => {
                *free_at =
                    now.max(*free_at) + Duration::from_secs(length as u64) / *bytes_per_second;
                *free_at
            }
        };
        waiting.send((due, buffer[..length].to_vec())).ok();
    }
}

/// Sends each datagram when it is due, in order.
fn deliver(socket: Arc<UdpSocket>, to: SocketAddr) -> mpsc::UnboundedSender<(Instant, Vec<u8>)> {
    let (waiting, mut datagrams) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
    tokio::spawn(async move {
        while let Some((due, datagram)) = datagrams.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            socket.send_to(&datagram, to).await.ok();
        }
    });
    waiting
}
