//! Checks that come before a parser. Parsed input takes up to a hundred times the memory of its
//! text, so what passes a limit is refused by one walk over the text, which builds nothing.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use toml_parser::{Source, lexer::TokenKind};

use crate::{Result, limits, refuse, text};

/// The largest file of certificates or keys. A list of all public authorities has about 200 KiB.
pub const PEM_BYTES: u64 = 4 << 20;
/// Keys, values, signs, comments, spaces and line ends.
const TOML_TOKENS: usize = 1_000_000;
/// Each takes about a kibibyte once it is parsed.
const TOML_TABLES: usize = 100_000;
/// The parser limits brackets and dotted keys each by itself, and the two multiply.
const TOML_DEPTH: usize = 32;

/// Reads a whole file, which may be a pipe or a device, unless it has more than `limit_bytes`.
pub fn read_file(path: &Path, limit_bytes: u64) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    if file.metadata()?.len() > limit_bytes
        || file.take(limit_bytes + 1).read_to_end(&mut bytes)? as u64 > limit_bytes
    {
        let cause = format!("it is larger than {}", text::size(limit_bytes));
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

/// How much a text of JSON holds. An empty list or object counts as having one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JsonCount {
    /// In all lists and objects.
    pub values: usize,
    /// How many objects there are.
    pub objects: usize,
    /// The most values within one item.
    pub values_in_item: usize,
}

impl JsonCount {
    /// An *item* is a list or object that is inside `item_depth` others.
    pub fn of(json: &[u8], item_depth: usize) -> Self {
        let (mut count, mut depth, mut in_item) = (Self::default(), 0usize, 0);
        let mut bytes = json.iter();
        while let Some(&byte) = bytes.next() {
            match byte {
                b'"' => bytes = after_text(bytes.as_slice()).iter(),
                b']' | b'}' => depth = depth.saturating_sub(1),
                b'[' | b'{' | b',' => {
                    in_item = if depth > item_depth { in_item + 1 } else { 1 };
                    depth += usize::from(byte != b',');
                    count.values += 1;
                    count.objects += usize::from(byte == b'{');
                    count.values_in_item = count.values_in_item.max(in_item);
                }
                _ => {}
            }
        }
        count
    }

    /// Checks each item, which the error calls `what`, against [`limits::JSON_VALUES`].
    pub fn check(self, what: &str) -> Result<()> {
        if self.values_in_item > limits::JSON_VALUES {
            refuse!(
                LimitExceeded,
                "{what} has {} values in its lists and objects, and the limit is {}; leave some out",
                self.values_in_item,
                limits::JSON_VALUES
            );
        }
        Ok(())
    }
}

/// What follows the quote that ends a text.
fn after_text(mut json: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', json) {
        if json[at] == b'"' {
            return &json[at + 1..];
        }
        json = json.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// Checks one message or request, which the error calls `what`, against [`limits::JSON_VALUES`].
pub fn check_json(json: &[u8], what: &str) -> Result<()> {
    if json.len() <= limits::JSON_VALUES { Ok(()) } else { JsonCount::of(json, 0).check(what) }
}

/// Checks the length and the depth of TOML. The error begins with the line, and quotes nothing.
pub fn check_toml(toml: &str) -> Result<()> {
    // `outer` has the depth inside each bracket that is open.
    let (mut tables, mut depth, mut outer) = (0, 0, Vec::new());
    for (earlier, token) in Source::new(toml).lex().enumerate() {
        match token.kind() {
            TokenKind::Dot => (tables, depth) = (tables + 1, depth + 1),
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                (tables, depth) = (tables + 1, depth + 1);
                outer.push(depth);
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => _ = outer.pop(),
            TokenKind::Comma => depth = outer.last().copied().unwrap_or(0),
            TokenKind::Newline if outer.is_empty() => depth = 0,
            _ => {}
        }
        let (limit, what) = if depth > TOML_DEPTH {
            (TOML_DEPTH, "levels of tables and lists")
        } else if tables > TOML_TABLES {
            (TOML_TABLES, "tables and lists")
        } else if earlier > TOML_TOKENS {
            (TOML_TOKENS, "words, signs and spaces")
        } else {
            continue;
        };
        let line = text::line_at(toml, token.span().start());
        refuse!(
            LimitExceeded,
            "line {line}: the file has more than {limit} {what}; check that it is the right file, or shorten it"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_counted_by_its_values_and_not_by_what_its_texts_hold() {
        let json = br#"{"messages": [{"a": "[,\",{\\", "b": [1, 2, 3]}, {"c": 1}], "d": 2}"#;
        assert_eq!(
            JsonCount::of(json, 0),
            JsonCount { values: 10, objects: 3, values_in_item: 10 }
        );
        assert_eq!(JsonCount::of(json, 2).values_in_item, 5);
        assert_eq!(JsonCount::of(br#"]]["cut\"#, 0).values, 1);

        let list = |values| format!("[{}]", vec!["0"; values].join(","));
        assert_eq!(check_json(list(limits::JSON_VALUES).as_bytes(), "it"), Ok(()));
        let error = check_json(list(limits::JSON_VALUES + 1).as_bytes(), "it").unwrap_err();
        assert!(error.message().starts_with("it has 32769 values"), "{error}");
    }

    #[test]
    fn the_depth_of_toml_adds_brackets_and_dots_and_ends_with_each_value() {
        let nested =
            |levels| format!("\na = {}1{}", "{ b.c = ".repeat(levels), " }".repeat(levels));
        assert_eq!(check_toml(&nested(TOML_DEPTH / 2)), Ok(()));
        let error = check_toml(&nested(TOML_DEPTH / 2 + 1)).unwrap_err();
        assert!(error.message().starts_with("line 2: the file has more than 32 levels"), "{error}");
        for shallow in ["[[a.b]]\nc.d = 0.5\n", "# [[\n", "a = '[[.'\n"] {
            assert_eq!(check_toml(&shallow.repeat(100)), Ok(()));
        }
        assert_eq!(check_toml(&format!("a = [\n{}]", "{ b = [0.5] },\n".repeat(100))), Ok(()));
    }
}
