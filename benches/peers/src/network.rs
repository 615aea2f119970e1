//! A long link, on loopback.

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use tokio::{net::UdpSocket, sync::mpsc, task::JoinSet, time::Instant};

const DATAGRAMS_ON_THE_WAY: usize = 65_536;

/// Relays at `address` until it is dropped.
pub struct LongLink {
    pub address: SocketAddr,
    _tasks: JoinSet<Result<()>>,
}

/// Relays one caller's datagrams to `target` and back, each way after `delay`.
pub async fn long_link(target: SocketAddr, delay: Duration) -> Result<LongLink> {
    let socket = std::sync::Arc::new(UdpSocket::bind("127.0.0.1:0").await?);
    rustix::net::sockopt::set_socket_recv_buffer_size(&*socket, 16 << 20)?;
    let (address, sending) = (socket.local_addr()?, socket.clone());
    let (delayed, mut due) = mpsc::channel(DATAGRAMS_ON_THE_WAY);
    let mut tasks = JoinSet::new();
    tasks.spawn(async move {
        let (mut buffer, mut caller) = (vec![0; 65_536], target);
        loop {
            let (length, from) = socket.recv_from(&mut buffer).await?;
            caller = if from == target { caller } else { from };
            let to = if from == target { caller } else { target };
            delayed.send((Instant::now() + delay, to, buffer[..length].to_vec())).await?;
        }
    });
    tasks.spawn(async move {
        while let Some((at, to, datagram)) = due.recv().await {
            if at > Instant::now() {
                tokio::time::sleep_until(at).await;
            }
            sending.send_to(&datagram, to).await?;
        }
        Ok(())
    });
    Ok(LongLink { address, _tasks: tasks })
}
