//! Searches a body, in a way that keeps the largest within the host's limits.

use memchr::memmem;
use postroad_guest::Message;

/// Each field is looked up once, however many rules ask for it.
pub struct Body<'a> {
    message: &'a Message<'a>,
    /// Only the source sees an encrypted body in the clear.
    on_source: bool,
    fields: Vec<(&'a str, Option<String>)>,
}

impl<'a> Body<'a> {
    pub fn new(message: &'a Message<'a>, on_source: bool) -> Self {
        Self { message, on_source, fields: Vec::new() }
    }

    fn is_readable(&self) -> bool {
        self.on_source || !self.message.encrypted()
    }

    pub fn contains(&self, text: &Text) -> bool {
        let found = |form: &Vec<u8>| memmem::find(self.message.body(), form).is_some();
        self.is_readable() && text.0.iter().any(found)
    }

    /// The text of a JSON field like `customer.region`.
    pub fn field(&mut self, path: &'a str) -> Option<&str> {
        let index = self.fields.iter().position(|(known, _)| *known == path).unwrap_or_else(|| {
            let value = self.is_readable().then(|| self.message.field(path)).flatten();
            self.fields.push((path, value));
            self.fields.len() - 1
        });
        self.fields[index].1.as_deref()
    }
}

/// Text to find, in UTF-8 and in UTF-16, which is how Windows applications write it.
#[derive(serde::Deserialize)]
#[serde(from = "String")]
pub struct Text([Vec<u8>; 2]);

impl From<String> for Text {
    fn from(text: String) -> Self {
        let wide = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        Self([text.into_bytes(), wide])
    }
}
