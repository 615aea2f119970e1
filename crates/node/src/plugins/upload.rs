//! Gathers a component that is larger than a packet.

use std::collections::VecDeque;

use base64::prelude::{BASE64_STANDARD, Engine};
use postroad_model::{Result, error, refuse};
use postroad_plugin::{COMPONENT_BYTES_MAX, LoadError};

/// The most unfinished uploads. A further one drops the oldest, so abandoned ones need no timer.
const UNFINISHED_UPLOADS: usize = 4;

#[derive(Default)]
pub(super) struct Uploads(VecDeque<(u64, Vec<u8>)>);

impl Uploads {
    /// Adds the last part to an upload, and returns all its bytes. Without `upload`, that part is
    /// the whole.
    pub(super) fn finish(&mut self, upload: Option<u64>, part_base64: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(upload) = upload {
            let place = self.0.iter().position(|(number, _)| *number == upload);
            (_, bytes) = place.and_then(|place| self.0.remove(place)).ok_or_else(|| {
                error!(Busy, "a restart or other loads interrupted this one; load the plugin again")
            })?;
        }
        BASE64_STANDARD
            .decode_vec(part_base64, &mut bytes)
            .map_err(|cause| error!(Protocol, "a part of the plugin is not base64: {cause}"))?;
        if bytes.len() > COMPONENT_BYTES_MAX {
            refuse!(InvalidPlugin, "cannot load the plugin: {}", LoadError::TooLarge);
        }
        Ok(bytes)
    }

    /// Returns the number under which to continue. It is new each time, and random, so that
    /// neither a repeated part nor one from before a restart is taken for the next.
    pub(super) fn add(&mut self, upload: Option<u64>, part_base64: &str) -> Result<u64> {
        let (number, bytes) = (rand::random(), self.finish(upload, part_base64)?);
        if self.0.len() == UNFINISHED_UPLOADS {
            self.0.pop_front();
        }
        self.0.push_back((number, bytes));
        Ok(number)
    }
}

#[cfg(test)]
mod tests {
    use postroad_model::ErrorKind;

    use super::*;

    #[test]
    fn parts_join_once_and_abandoned_uploads_make_way() {
        let mut uploads = Uploads::default();
        let abandoned = uploads.add(None, "AA==").ok();
        let first = uploads.add(None, "YQ==").ok();
        let second = uploads.add(first, "Yg==").ok();
        assert_eq!(uploads.add(first, "Yg==").unwrap_err().kind(), ErrorKind::Busy);
        for _ in 0..3 {
            uploads.add(None, "AA==").unwrap();
        }
        assert_eq!(uploads.finish(abandoned, "").unwrap_err().kind(), ErrorKind::Busy);
        assert_eq!(uploads.finish(second, "Yw==").unwrap(), b"abc");
    }

    #[test]
    fn an_upload_ends_at_the_limit() {
        let mut uploads = Uploads([(1, vec![0; COMPONENT_BYTES_MAX])].into());
        assert_eq!(uploads.add(Some(1), "AA==").unwrap_err().kind(), ErrorKind::InvalidPlugin);
        assert!(uploads.0.is_empty());
    }
}
