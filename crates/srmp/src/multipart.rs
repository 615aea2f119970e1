//! SRMP's dialect of `multipart/related`.
//!
//! MSMQ puts no line break before a delimiter and leaves a `/` unquoted in the media type, so
//! readers of standard MIME refuse it or take the end off a body. This one cuts each part by its
//! own length, and falls back on standard framing for a part that gives none.
//!
//! The fuzzer compiles this file by itself, so it uses nothing else of the crate.

/// The most parts, the envelope included.
const PARTS: usize = 64;
/// The longest headers of one part.
const HEADER_BYTES: usize = 4096;
/// MIME's own limit.
const BOUNDARY_BYTES: usize = 70;

/// What is wrong, as the end of a sentence.
pub(crate) type Result<T> = std::result::Result<T, &'static str>;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Part<'a> {
    /// The `Content-Id`, or nothing.
    pub(crate) id: &'a str,
    pub(crate) content: &'a [u8],
}

/// The parts of an entity, the envelope first. A bare envelope is an entity of one part.
pub(crate) fn parts<'a>(content_type: &str, entity: &'a [u8]) -> Result<Vec<Part<'a>>> {
    match delimiter(content_type)? {
        Some(delimiter) => split(delimiter.as_bytes(), entity),
        None => Ok(vec![Part { id: "", content: entity }]),
    }
}

/// The first part alone, whatever follows it.
pub(crate) fn envelope<'a>(content_type: &str, entity: &'a [u8]) -> Result<&'a [u8]> {
    let Some(delimiter) = delimiter(content_type)? else { return Ok(entity) };
    let delimiter = delimiter.as_bytes();
    Ok(part(delimiter, after_preamble(delimiter, entity)?)?.0.content)
}

/// A bare envelope has none.
fn delimiter(content_type: &str) -> Result<Option<String>> {
    let (media_type, parameters) = content_type.split_once(';').unwrap_or((content_type, ""));
    match media_type.trim().to_ascii_lowercase().as_str() {
        "text/xml" => Ok(None),
        "multipart/related" => Ok(Some(format!("--{}", boundary(parameters)?))),
        _ => Err("its Content-Type is neither multipart/related nor text/xml"),
    }
}

fn boundary(parameters: &str) -> Result<&str> {
    // No boundary may hold a semicolon, even in quotes.
    let mut pairs = parameters.split(';').filter_map(|parameter| parameter.split_once('='));
    let found = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case("boundary"));
    (found.map(|(_, value)| value.trim().trim_matches('"')))
        .filter(|boundary| (1..=BOUNDARY_BYTES).contains(&boundary.len()))
        .ok_or("its Content-Type names no boundary of 1 to 70 characters")
}

fn after_preamble<'a>(delimiter: &[u8], entity: &'a [u8]) -> Result<&'a [u8]> {
    let start = find(entity, delimiter).ok_or("its boundary does not occur in it")?;
    Ok(&entity[start + delimiter.len()..])
}

fn split<'a>(delimiter: &[u8], entity: &'a [u8]) -> Result<Vec<Part<'a>>> {
    let (mut rest, mut parts) = (after_preamble(delimiter, entity)?, Vec::new());
    while !rest.starts_with(b"--") {
        if parts.len() == PARTS {
            return Err("it has more than 64 parts");
        }
        let (part, after) = part(delimiter, rest)?;
        parts.push(part);
        let after = after.strip_prefix(b"\r\n").unwrap_or(after);
        rest = after.strip_prefix(delimiter).ok_or("a part does not end where its length says")?;
    }
    if parts.is_empty() { Err("it has no parts") } else { Ok(parts) }
}

/// Reads from just after a delimiter to the end of the part's content.
fn part<'a>(delimiter: &[u8], bytes: &'a [u8]) -> Result<(Part<'a>, &'a [u8])> {
    let end = find(&bytes[..bytes.len().min(HEADER_BYTES)], b"\r\n\r\n");
    let end = end.ok_or("it is cut short, or a part's headers are over 4096 bytes")?;
    let headers = str::from_utf8(&bytes[..end]).map_err(|_| "a part's headers are not text")?;
    let header = |wanted: &str| {
        let mut fields = headers.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
    };
    let is_raw = |encoding: &str| {
        ["binary", "8bit", "7bit"].iter().any(|raw| raw.eq_ignore_ascii_case(encoding))
    };
    if !header("Content-Transfer-Encoding").is_none_or(is_raw) {
        return Err("a part has a transfer encoding");
    }
    let bytes = &bytes[end + 4..];
    let length = match header("Content-Length") {
        Some(length) => length.parse().map_err(|_| "a part's Content-Length is not a number")?,
        None => find(bytes, &[b"\r\n", delimiter].concat()).ok_or("a part has no end")?,
    };
    let (content, after) =
        bytes.split_at_checked(length).ok_or("a part is shorter than its Content-Length")?;
    let id = header("Content-Id").unwrap_or_default().trim_matches(['<', '>']);
    Ok((Part { id, content }, after))
}

fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    memchr::memmem::find(bytes, wanted)
}
