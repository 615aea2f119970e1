//! Reads a SOAP envelope into a small tree, with no DTD and none but XML's own five entities.

use postroad_client::Timestamp;
use quick_xml::{NsReader, escape::resolve_xml_entity, events::Event, name::ResolveResult};

/// The largest envelope.
pub(crate) const BYTES: usize = 256 * 1024;
/// The last second of a signed 32-bit clock, which MSMQ writes for "never".
pub(crate) const NEVER: Timestamp = Timestamp::from_micros(i32::MAX as u64 * 1_000_000);
const DEPTH: usize = 32;
const ELEMENTS: usize = 4096;

pub(crate) const SOAP: &str = "http://schemas.xmlsoap.org/soap/envelope/";
pub(crate) const ROUTING: &str = "http://schemas.xmlsoap.org/rp/";
pub(crate) const SRMP: &str = "http://schemas.xmlsoap.org/srmp/";
pub(crate) const MSMQ: &str = "msmq.namespace.xml";

/// What is wrong, as the end of a sentence.
pub(crate) type Parsed<T> = Result<T, String>;

#[derive(Debug, Default)]
pub(crate) struct Element {
    /// Empty unless it is one of SRMP's.
    namespace: &'static str,
    name: String,
    pub(crate) text: String,
    children: Vec<Self>,
}

impl Element {
    /// A nameless element whose children are the document's.
    pub(crate) fn document(bytes: &[u8]) -> Parsed<Self> {
        if bytes.len() > BYTES {
            return Err(format!("its envelope is over {} KiB", BYTES >> 10));
        }
        let text = str::from_utf8(bytes).map_err(|_| "its envelope is not UTF-8")?;
        let mut reader = NsReader::from_str(text.trim_start_matches('\u{feff}'));
        reader.config_mut().expand_empty_elements = true;
        let (mut current, mut parents, mut elements) = (Self::default(), Vec::new(), 0);
        let not_xml = |cause| format!("its envelope is not XML ({cause})");
        loop {
            match reader.read_resolved_event().map_err(not_xml)? {
                (namespace, Event::Start(tag)) => {
                    elements += 1;
                    if parents.len() == DEPTH || elements > ELEMENTS {
                        return Err(format!(
                            "its envelope is over {DEPTH} levels deep or has over {ELEMENTS} elements"
                        ));
                    }
                    let (namespace, name) = (known(&namespace), tag.local_name().to_string());
                    let child = Self { namespace, name, ..Self::default() };
                    parents.push(std::mem::replace(&mut current, child));
                }
                (_, Event::End(_)) => {
                    let parent = parents.pop().ok_or("its envelope closes an unopened element")?;
                    let child = std::mem::replace(&mut current, parent);
                    current.children.push(child);
                }
                (_, Event::Text(text)) => current.text.push_str(&text),
                (_, Event::CData(text)) => current.text.push_str(&text),
                (_, Event::GeneralRef(name)) => match name.resolve_char_ref().map_err(not_xml)? {
                    Some(character) => current.text.push(character),
                    None => current.text.push_str(
                        resolve_xml_entity(&name)
                            .ok_or("its envelope uses an entity of its own")?,
                    ),
                },
                (_, Event::DocType(_)) => return Err("its envelope has a DTD".into()),
                (_, Event::Eof) if parents.is_empty() => return Ok(current),
                (_, Event::Eof) => return Err("its envelope is cut short".into()),
                _ => {}
            }
        }
    }

    /// The case of names is ignored, since the specification spells some in two ways.
    pub(crate) fn child_in(&self, namespace: &str, name: &str) -> Option<&Self> {
        (self.children.iter())
            .find(|child| child.namespace == namespace && child.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn required_in(&self, namespace: &str, name: &str) -> Parsed<&Self> {
        self.child_in(namespace, name).ok_or_else(|| missing(name))
    }

    /// Follows a path such as `rev/via`, within this element's namespace.
    pub(crate) fn find(&self, path: &str) -> Option<&Self> {
        path.split('/').try_fold(self, |parent, name| parent.child_in(self.namespace, name))
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.find(path).is_some()
    }

    /// What `read` makes of the text at a path. An empty element counts as absent.
    pub(crate) fn optional<T>(
        &self,
        path: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Parsed<Option<T>> {
        let text = self.find(path).map(|found| found.text.trim()).filter(|text| !text.is_empty());
        text.map(|text| read(text).ok_or_else(|| format!("its <{path}> cannot be {text:.100}")))
            .transpose()
    }

    pub(crate) fn required<T>(
        &self,
        path: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Parsed<T> {
        self.optional(path, read)?.ok_or_else(|| missing(path))
    }
}

fn known(namespace: &ResolveResult<'_>) -> &'static str {
    let ResolveResult::Bound(bound) = namespace else { return "" };
    [SOAP, ROUTING, SRMP, MSMQ].into_iter().find(|known| *known == bound.0).unwrap_or_default()
}

fn missing(name: &str) -> String {
    format!("its envelope has no <{name}>")
}
