//! Passing a request from a follower to the same front door of its leader.

use axum::{body::Body, extract::Request, response::Response};
use hyper::{Version, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use postroad_model::{Error, Result, error};
use tokio::io::{AsyncRead, AsyncWrite};

/// The leader applies its limits to the body, which is not kept here. If this is cancelled, the
/// leader sees its caller hang up.
pub async fn forward(
    leader: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    mut request: Request,
) -> Result<Response> {
    // This end tells the caller to go on, once the body is read.
    request.headers_mut().remove(header::EXPECT);
    *request.version_mut() = Version::HTTP_11;
    let (mut sender, connection) = http1::handshake(TokioIo::new(leader)).await.map_err(lost)?;
    // It ends with the answer, or once nobody waits for that.
    tokio::spawn(connection);
    Ok(sender.send_request(request).await.map_err(lost)?.map(Body::new))
}

fn lost(cause: hyper::Error) -> Error {
    tracing::debug!("a relayed request got no answer: {cause}");
    error!(
        OutcomeUnknown,
        "the leader did not answer, as it was replaced or has no such port, so the request may or may not have taken effect; check before repeating it, or use an idempotency key"
    )
}
