//! Just enough of an HTTP client to drive a computer's API.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::postroad::Computer;

/// How many connections set things up together, so that they share syncs.
const CONNECTIONS: usize = 32;
/// Well within the time after which the computer closes an idle connection.
const IDLE: Duration = Duration::from_secs(5);

/// One connection of one user.
pub struct Api {
    address: String,
    token: String,
    stream: BufReader<TcpStream>,
    used_at: Instant,
}

impl Api {
    /// Makes a new token for the user.
    pub async fn of(computer: &Computer, user: &str) -> Result<Self> {
        let token = text(&computer.run(&format!("user token {user}")).await?["token"])?;
        Self::connect(computer.http_address()?, token).await
    }

    /// Another connection with the same token.
    pub async fn twin(&self) -> Result<Self> {
        Self::connect(self.address.clone(), self.token.clone()).await
    }

    /// Makes a request like `GET /v1/queues`, which must succeed. Further lines are headers.
    pub async fn call(&mut self, request: &str, body: &str) -> Result<Value> {
        let answer = self.fetch(request, body).await?;
        Ok(if answer.is_empty() { Value::Null } else { serde_json::from_slice(&answer)? })
    }

    /// The same, for an answer that need not be parsed.
    pub async fn fetch(&mut self, request: &str, body: &str) -> Result<Vec<u8>> {
        self.begin(request, body).await?;
        let (mut status, mut length) = (String::new(), 0);
        self.stream.read_line(&mut status).await?;
        loop {
            let mut header = String::new();
            self.stream.read_line(&mut header).await?;
            let Some((name, value)) = header.split_once(':') else { break };
            if name.eq_ignore_ascii_case("content-length") {
                length = value.trim().parse()?;
            }
        }
        let mut answer = vec![0; length];
        self.stream.read_exact(&mut answer).await?;
        let is_success = status.starts_with("HTTP/1.1 2");
        ensure!(is_success, "{request}: {status}{}", String::from_utf8_lossy(&answer));
        Ok(answer)
    }

    /// Sends a request, and does not wait for its answer.
    pub async fn begin(&mut self, request: &str, body: &str) -> Result<()> {
        if std::mem::replace(&mut self.used_at, Instant::now()).elapsed() > IDLE {
            *self = self.twin().await?;
        }
        let (line, headers) = request.split_once('\n').unwrap_or((request, "Accept: */*"));
        let (token, length) = (&self.token, body.len());
        let request = format!(
            "{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n{headers}\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        Ok(self.stream.write_all(request.as_bytes()).await?)
    }

    /// Does something for each number, over several connections.
    pub async fn for_each(
        &self,
        numbers: Range<usize>,
        step: impl AsyncFn(&mut Self, usize) -> Result<Value>,
    ) -> Result<()> {
        let share = async |first| {
            let mut api = self.twin().await?;
            for number in numbers.clone().skip(first).step_by(CONNECTIONS) {
                step(&mut api, number).await?;
            }
            Ok(())
        };
        try_join_all((0..CONNECTIONS).map(share)).await.map(drop)
    }

    async fn connect(address: String, token: String) -> Result<Self> {
        let stream = TcpStream::connect(&address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { address, token, stream: BufReader::new(stream), used_at: Instant::now() })
    }
}

pub fn text(value: &Value) -> Result<String> {
    value.as_str().map(str::to_owned).with_context(|| format!("{value} is not text"))
}
