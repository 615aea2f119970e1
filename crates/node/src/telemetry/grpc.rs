//! Sending spans over gRPC.

use std::{error::Error, time::Duration};

use bytes::{BufMut, Bytes};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use reqwest::header::HeaderMap;
use rustls::ClientConfig;
use tonic::{
    Code, Extensions, Request, Status,
    client::Grpc as Client,
    codec::{Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder},
    metadata::MetadataMap,
    transport::{Channel, Endpoint},
};
use tonic_types::StatusExt;

use super::attempt::{self, ANSWER_BYTES, Attempt, Failure, LONGEST_PAUSE, Rejection};

const METHOD: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

pub(super) struct Grpc {
    client: Client<Channel>,
    headers: MetadataMap,
    timeout: Duration,
}

impl Grpc {
    /// Connects at the first export, on the runtime that this is called in.
    pub(super) fn new(
        endpoint: Endpoint,
        mut tls: ClientConfig,
        headers: HeaderMap,
        gzip: bool,
        timeout: Duration,
    ) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tls.alpn_protocols = vec![b"h2".to_vec()];
        let channel = endpoint.connect_with_connector_lazy(HttpsConnector::from((tcp, tls)));
        let client = Client::new(channel).max_decoding_message_size(ANSWER_BYTES);
        let client = if gzip { client.send_compressed(CompressionEncoding::Gzip) } else { client };
        Self { client, headers: MetadataMap::from_headers(headers), timeout }
    }

    pub(super) async fn send(&mut self, request: Bytes) -> Attempt {
        self.client.ready().await.map_err(|cause| Failure::of_connection(&cause))?;
        let request = Request::from_parts(self.headers.clone(), Extensions::new(), request);
        let method = METHOD.try_into().expect("it is a path");
        // The endpoint's own timeout ends with the answer's headers.
        let answer =
            tokio::time::timeout(self.timeout, self.client.unary(request, method, Encoded));
        let answer = answer.await.map_err(|cause| Failure::of_connection(&cause))?;
        answer.map(tonic::Response::into_inner).map_err(|status| failure(&status))
    }
}

/// OTLP says which codes are worth another attempt.
fn failure(status: &Status) -> Failure {
    if let Some(cause) = status.source() {
        return Failure::of_connection(cause);
    }
    let pause = status.get_details_retry_info().and_then(|info| info.retry_delay);
    let pause = pause.map(|pause| pause.min(LONGEST_PAUSE));
    let retry_after = match status.code() {
        Code::ResourceExhausted => pause,
        Code::Unavailable
        | Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::DataLoss => pause.or(Some(Duration::ZERO)),
        _ => None,
    };
    Failure { cause: format!("it answers {:?}: {}", status.code(), status.message()), retry_after }
}

/// Sends a request that is already encoded.
struct Encoded;

impl Codec for Encoded {
    type Encode = Bytes;
    type Decode = Rejection;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, request: Bytes, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&request);
        Ok(())
    }
}

impl Decoder for Encoded {
    type Item = Rejection;
    type Error = Status;

    fn decode(&mut self, answer: &mut DecodeBuf<'_>) -> Result<Option<Rejection>, Status> {
        Ok(Some(attempt::rejection(answer)))
    }
}

#[cfg(test)]
mod tests {
    use tonic_types::ErrorDetails;

    use super::*;

    #[test]
    fn a_collector_that_is_out_of_room_is_tried_again_only_if_it_says_when() {
        let retry = |code, seconds: Option<u64>| {
            let details = ErrorDetails::with_retry_info(seconds.map(Duration::from_secs));
            failure(&Status::with_error_details(code, "", details)).retry_after
        };
        assert_eq!(retry(Code::ResourceExhausted, None), None);
        assert_eq!(retry(Code::ResourceExhausted, Some(7)), Some(Duration::from_secs(7)));
        assert_eq!(retry(Code::Unavailable, None), Some(Duration::ZERO));
        assert_eq!(retry(Code::Unavailable, Some(9999)), Some(LONGEST_PAUSE));
        assert_eq!(retry(Code::Unauthenticated, Some(7)), None);
    }
}
