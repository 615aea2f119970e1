//! Files and standard input: whole, or line by line however they were saved.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsFd,
    path::Path,
};

use encoding_rs::{Decoder, DecoderResult, UTF_8};
use postroad_model::{Result, error, refuse, text};
use tokio::sync::mpsc;

use crate::failure::io_error;

const READ_BYTES: usize = 256 * 1024;
/// How many reads may wait for the sender.
const READS_AHEAD: usize = 2;

/// A file, or standard input.
pub(crate) struct Input {
    pub(crate) file: File,
    pub(crate) name: String,
}

impl Input {
    /// No path, or `-`, is standard input.
    pub(crate) fn open(path: Option<&Path>) -> Result<Self> {
        let (file, name) = match path.filter(|path| path.as_os_str() != "-") {
            Some(path) => (File::open(path), path.display().to_string()),
            None => {
                (io::stdin().as_fd().try_clone_to_owned().map(File::from), "standard input".into())
            }
        };
        Ok(Self { file: file.map_err(|cause| unreadable(&name, &cause))?, name })
    }

    /// Keeps the first `limit` bytes, and returns them with the size of the whole. An endless
    /// input has no size.
    pub(crate) fn read_up_to(mut self, limit: usize) -> Result<(Vec<u8>, Option<u64>)> {
        let mut bytes = Vec::new();
        let (file, patience) = (&mut self.file, 16 * limit as u64);
        let rest = file
            .take(limit as u64)
            .read_to_end(&mut bytes)
            .and_then(|read| {
                if read < limit {
                    Ok(0)
                } else {
                    io::copy(&mut file.take(patience), &mut io::sink())
                }
            })
            .map_err(|cause| unreadable(&self.name, &cause))?;
        let on_disk =
            || self.file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        let size = if rest < patience { Some(bytes.len() as u64 + rest) } else { on_disk() };
        Ok((bytes, size))
    }
}

pub(crate) fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    match Input::open(Some(path))?.read_up_to(limit)? {
        (bytes, size) if size == Some(bytes.len() as u64) => Ok(bytes),
        _ => {
            let limit = text::size(limit as u64);
            refuse!(
                LimitExceeded,
                "{} is larger than {limit}; check that it is the right file",
                path.display()
            )
        }
    }
}

fn unreadable(name: &str, cause: &io::Error) -> postroad_model::Error {
    let error = io_error(format!("cannot read {name}"), cause);
    error!(Io, "{error}; check the path and its permissions")
}

/// The text of a line without its ending, or why it cannot be read.
pub(crate) struct Line {
    pub(crate) number: u64,
    pub(crate) text: Result<String>,
}

/// Yields the lines that each read completes, so none waits for later input. A bad line is the last.
/// Lines end with LF or CRLF; a lone CR is data, as in HL7.
pub(crate) struct Lines<R> {
    source: R,
    name: String,
    line_bytes: usize,
    /// Reads UTF-8, or what a byte order mark names.
    decoder: Decoder,
    /// Decoded text whose line has not ended yet.
    partial: String,
    number: u64,
    ended: bool,
}

impl<R: Read> Lines<R> {
    pub(crate) fn new(source: R, name: &str, line_bytes: usize) -> Self {
        let (name, partial) = (name.to_owned(), String::new());
        Self {
            source,
            name,
            line_bytes,
            decoder: UTF_8.new_decoder(),
            partial,
            number: 0,
            ended: false,
        }
    }

    /// Reads on a thread of its own, which blocks while the input is idle.
    pub(crate) fn in_background(self) -> mpsc::Receiver<Vec<Line>>
    where
        R: Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(READS_AHEAD);
        std::thread::spawn(move || {
            self.into_iter().try_for_each(|lines| sender.blocking_send(lines))
        });
        receiver
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; READ_BYTES];
        let read = loop {
            match self.source.read(&mut bytes) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                read => break read?,
            }
        };
        bytes.truncate(read);
        Ok(bytes)
    }

    /// Adds the lines that one more read completes.
    fn advance(&mut self, lines: &mut Vec<Line>) -> Result<()> {
        let bytes = self.read().map_err(|cause| unreadable(&self.name, &cause))?;
        self.ended = bytes.is_empty();
        let room = self.decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        let mut decoded = String::with_capacity(room.unwrap_or_default());
        let (result, _) =
            self.decoder.decode_to_string_without_replacement(&bytes, &mut decoded, self.ended);
        let encoding = self.decoder.encoding();
        // Before any of these lines is taken: what precedes the NUL is no text either.
        let searched = if encoding == UTF_8 { &bytes } else { decoded.as_bytes() };
        if searched.contains(&0) {
            let before = searched.iter().take_while(|byte| **byte != 0);
            self.number += before.filter(|byte| **byte == b'\n').count() as u64;
            return Err(text::has_nul());
        }
        for piece in decoded.split_inclusive('\n') {
            self.partial.push_str(piece);
            if self.partial.len() > self.line_bytes {
                let limit = text::size(self.line_bytes as u64);
                refuse!(
                    MessageTooLarge,
                    "the line is longer than {limit}, and a message is at most 4 MiB; split it"
                );
            }
            if piece.ends_with('\n') {
                lines.push(self.finish_line());
            }
        }
        if result != DecoderResult::InputEmpty {
            return Err(text::is_damaged(encoding));
        }
        if self.ended && !self.partial.is_empty() {
            lines.push(self.finish_line());
        }
        Ok(())
    }

    fn finish_line(&mut self) -> Line {
        let mut text = std::mem::take(&mut self.partial);
        if let Some(line) = text.strip_suffix("\r\n").or_else(|| text.strip_suffix('\n')) {
            text.truncate(line.len());
        }
        // Files joined with `cat` keep their marks.
        if text.starts_with('\u{FEFF}') {
            text.remove(0);
        }
        self.number += 1;
        Line { number: self.number, text: Ok(text) }
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = Vec<Line>;

    fn next(&mut self) -> Option<Vec<Line>> {
        let mut lines = Vec::new();
        while lines.is_empty() && !self.ended {
            if let Err(error) = self.advance(&mut lines) {
                lines.push(Line { number: self.number + 1, text: Err(error) });
                self.ended = true;
            }
        }
        Some(lines).filter(|lines| !lines.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives at most this many bytes a read, as a pipe may.
    struct Trickle<'a>(&'a [u8], usize);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..self.1])
        }
    }

    fn read(saved: &[u8], step: usize) -> Vec<Result<String, (u64, String)>> {
        let lines = Lines::new(Trickle(saved, step), "test", 16).flatten();
        lines.map(|line| line.text.map_err(|error| (line.number, error.to_string()))).collect()
    }

    #[test]
    fn lines_read_the_same_however_saved_and_however_they_arrive() {
        let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(order).collect()
        };
        let expected = ["ab", "", " é\r😀 ", "z"].map(|line| Ok(line.to_owned()));
        for saved in [
            "ab\n\n é\r😀 \nz\n".into(),
            "\u{FEFF}ab\r\n\r\n é\r😀 \r\n\u{FEFF}z".into(),
            utf16("\u{FEFF}ab\r\n\r\n é\r😀 \r\nz\r\n", u16::to_le_bytes),
            utf16("\u{FEFF}ab\n\n é\r😀 \nz", u16::to_be_bytes),
        ] {
            for step in [1, 2, 3, 1000] {
                assert_eq!(read(&saved, step), expected, "{saved:?} by {step}");
            }
        }
        assert_eq!(read(b"a\rb\r", 1), [Ok("a\rb\r".into())]);
        assert_eq!(read(b"", 1), []);
        assert_eq!(read("\u{FEFF}".as_bytes(), 1), []);
    }

    #[test]
    fn a_bad_line_has_its_number_and_is_the_last() {
        for (saved, cause) in [
            (&b"good\ncaf\xE9\nlater\n"[..], "not valid UTF-8"),
            (b"good\ncut \xC3", "not valid UTF-8"),
            (b"good\na line that is too long\nlater\n", "longer than 16 B"),
        ] {
            let lines = read(saved, 1000);
            let [Ok(_), Err((2, message))] = lines.as_slice() else { panic!("{lines:?}") };
            assert!(message.contains(cause), "{message}");
        }
    }
}
