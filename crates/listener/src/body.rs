//! Reading a request's body within limits.

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use postroad_model::{Error, Result, error, text};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout_at},
};

use crate::limits;

/// Why a body was not read. Each front door has its own status for these.
#[derive(Debug)]
pub enum BodyError {
    /// It is too large, or there is no memory for it.
    Refused(Error),
    /// The connection broke.
    Incomplete(Error),
    TooSlow(Error),
}

/// Reads at most `limit` bytes, and has `charge` find the memory for them as they come.
pub async fn read_body(
    body: Body,
    limit: usize,
    charge: impl Fn(usize) -> Result<OwnedSemaphorePermit>,
) -> Result<(Vec<u8>, OwnedSemaphorePermit), BodyError> {
    let check_size = |bytes: u64| match bytes <= limit as u64 {
        true => Ok(()),
        false => Err(BodyError::Refused(error!(
            MessageTooLarge,
            "the request's body is over {}; send fewer messages at a time, each of at most 4 MiB",
            text::size(limit as u64)
        ))),
    };
    check_size(body.size_hint().lower())?;
    let (mut chunks, end) = (body.into_data_stream(), Instant::now() + limits::UPLOAD);
    let (mut bytes, mut memory) = (Vec::new(), charge(0).map_err(BodyError::Refused)?);
    loop {
        let next = timeout_at(end.min(Instant::now() + limits::STALL), chunks.next()).await;
        let chunk = match next {
            Ok(Some(Ok(chunk))) => chunk,
            Ok(None) => return Ok((bytes, memory)),
            Ok(Some(Err(cause))) => {
                return Err(BodyError::Incomplete(error!(
                    InvalidArgument,
                    "the request's body is incomplete ({cause}); send it again"
                )));
            }
            Err(_) => {
                return Err(BodyError::TooSlow(error!(
                    LimitExceeded,
                    "the request's body paused for {} s or took over {} s; send less at a time",
                    limits::STALL.as_secs(),
                    limits::UPLOAD.as_secs()
                )));
            }
        };
        check_size((bytes.len() + chunk.len()) as u64)?;
        memory.merge(charge(chunk.len()).map_err(BodyError::Refused)?);
        bytes.extend_from_slice(&chunk);
    }
}
