//! A plugin on disk: one attachment (a named blob in the catalog), so that a component and its
//! settings change together. It is a line of JSON, and then the component.

use bytes::Bytes;
use postroad_model::{PluginInfo, PluginKind, PluginOptions, Result, Timestamp, error};
use serde::{Deserialize, Serialize};

pub(super) const PREFIX: &str = postroad_core::records::PLUGIN_PREFIX;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) kind: PluginKind,
    pub(super) loaded_at: Timestamp,
    pub(super) options: PluginOptions,
    /// Those that must wait if it does not start. None are stored with a plugin of format 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) questions: Vec<String>,
}

impl Header {
    pub(super) fn encode(&self, component: &[u8]) -> Bytes {
        let line = serde_json::to_vec(self).expect("settings have text as keys");
        [&line[..], b"\n", component].concat().into()
    }

    pub(super) fn decode(stored: &[u8]) -> Result<(Self, &[u8])> {
        let mut parts = stored.splitn(2, |byte| *byte == b'\n');
        let header = serde_json::from_slice(parts.next().unwrap_or_default())
            .map_err(|cause| error!(Storage, "a stored plugin cannot be read: {cause}"))?;
        Ok((header, parts.next().unwrap_or_default()))
    }

    pub(super) fn info(&self, name: &str, sha256: String) -> PluginInfo {
        let mut info = PluginInfo::new(name.into(), self.kind, sha256, self.options.clone());
        (info.loaded_at, info.questions) = (Some(self.loaded_at), self.questions.clone());
        info
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_never_changes() {
        let stored = concat!(
            r#"{"kind":"report-policy","loaded_at":"1970-01-01T00:00:01.000000Z","options":"#,
            r#"{"order":-2,"settings":{"a":"x\ny"},"fuel":5000,"memory_bytes":null}}"#,
            "\n\0asm\n"
        );
        let header = Header {
            kind: PluginKind::ReportPolicy,
            loaded_at: Timestamp::from_micros(1_000_000),
            options: PluginOptions::new().order(-2).set("a", "x\ny").fuel(5000),
            questions: Vec::new(),
        };
        assert_eq!(header.encode(b"\0asm\n"), stored);
        assert_eq!(Header::decode(stored.as_bytes()).unwrap(), (header, &b"\0asm\n"[..]));
    }
}
