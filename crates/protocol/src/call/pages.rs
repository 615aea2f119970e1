//! Answers of any size. The JSON of a long one is cut into pages, and each travels in a frame.

use bytes::Bytes;
use postroad_model::{Result, refuse, text};

use crate::frame::{HEADER_BYTES, MAX_FRAME_BYTES};

/// Well below a frame's limit, so that a long answer does not swell the reader's buffer.
pub const PAGE_BYTES: usize = 256 * 1024;
/// What fits in a frame beside its header and the id of the request.
const WHOLE_ANSWER_BYTES: usize = MAX_FRAME_BYTES - HEADER_BYTES - size_of::<u64>();
/// Far more than any answer, so that a faulty computer cannot take all of a client's memory.
const ASSEMBLY_BYTES: usize = 1 << 30;

/// Cuts an answer into the pages that go first, and its end. A client that is not `paged` gets it
/// whole, or an error if it does not fit a frame.
pub(crate) fn pages(mut answer: Bytes, paged: bool) -> Result<(Vec<Bytes>, Bytes)> {
    if !paged && answer.len() > WHOLE_ANSWER_BYTES {
        refuse!(
            LimitExceeded,
            "the request was carried out, but its answer takes {} and this client reads at most {}; upgrade the client",
            text::size(answer.len() as u64),
            text::size(MAX_FRAME_BYTES as u64)
        );
    }
    let mut pages = Vec::new();
    while paged && answer.len() > PAGE_BYTES {
        pages.push(answer.split_to(PAGE_BYTES));
    }
    Ok((pages, answer))
}

/// The pages of an answer that have come so far.
#[derive(Debug, Default)]
pub struct Assembly {
    json: Vec<u8>,
    bytes: usize,
}

impl Assembly {
    pub fn add(&mut self, page: &[u8]) {
        self.bytes = self.bytes.saturating_add(page.len());
        if self.bytes <= ASSEMBLY_BYTES {
            self.json.extend_from_slice(page);
        }
    }

    /// The whole answer, given its end.
    pub fn finish(mut self, end: Bytes) -> Result<Bytes> {
        if self.bytes == 0 {
            return Ok(end);
        }
        self.add(&end);
        if self.bytes > ASSEMBLY_BYTES {
            let limit = text::size(ASSEMBLY_BYTES as u64);
            refuse!(LimitExceeded, "the answer takes more than {limit}; ask for less at a time");
        }
        Ok(self.json.into())
    }
}
