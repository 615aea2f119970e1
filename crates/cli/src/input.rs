//! Files and standard input: whole, or line by line however they were saved.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsFd,
    path::Path,
};

use encoding_rs::{Decoder, DecoderResult};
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
pub(crate) struct Lines<R> {
    source: R,
    name: String,
    line_bytes: usize,
    decoder: Option<Decoder>,
    /// Decoded text whose line has not ended yet.
    partial: String,
    number: u64,
    ended: bool,
}

impl<R: Read> Lines<R> {
    pub(crate) fn new(source: R, name: &str, line_bytes: usize) -> Self {
        let (name, partial) = (name.to_owned(), String::new());
        Self { source, name, line_bytes, decoder: None, partial, number: 0, ended: false }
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
        let (mut bytes, mut filled) = (vec![0; READ_BYTES], 0);
        loop {
            let read = match self.source.read(&mut bytes[filled..]) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                read => read?,
            };
            filled += read;
            // Four bytes tell the encoding. So does a whole line of fewer.
            if read == 0
                || self.decoder.is_some()
                || filled >= 4
                || (bytes[filled - 1] == b'\n' && bytes[0] < 0xFE)
            {
                bytes.truncate(filled);
                return Ok(bytes);
            }
        }
    }

    /// Adds the lines that one more read completes.
    fn advance(&mut self, lines: &mut Vec<Line>) -> Result<()> {
        let bytes = self.read().map_err(|cause| unreadable(&self.name, &cause))?;
        self.ended = bytes.is_empty();
        let decoder = self
            .decoder
            .get_or_insert_with(|| text::detect_encoding(&bytes).0.new_decoder_with_bom_removal());
        let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        let mut decoded = String::with_capacity(room.unwrap_or_default());
        let (result, _) =
            decoder.decode_to_string_without_replacement(&bytes, &mut decoded, self.ended);
        let encoding = decoder.encoding().name();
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
            refuse!(InvalidArgument, "the line is not valid {encoding}; save the file as UTF-8");
        }
        if self.ended {
            // A lone CR is data, as in HL7, unless the input has no other line ending.
            let (rest, only_line) = (std::mem::take(&mut self.partial), self.number == 0);
            for piece in rest.split_inclusive(|character| only_line && character == '\r') {
                self.partial.push_str(piece);
                lines.push(self.finish_line());
            }
        }
        Ok(())
    }

    fn finish_line(&mut self) -> Line {
        let mut text = std::mem::take(&mut self.partial);
        for ending in ['\n', '\r'] {
            if text.ends_with(ending) {
                text.pop();
            }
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
            utf16("ab\n\n é\r😀 \nz\n", u16::to_le_bytes),
        ] {
            for step in [1, 2, 3, 1000] {
                assert_eq!(read(&saved, step), expected, "{saved:?} by {step}");
            }
        }
        assert_eq!(read(b"a\rb\r", 1), [Ok("a".into()), Ok("b".into())]);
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
