//! Reading the entries and contents of format 1, whose types must stay exactly as they were.
//!
//! Each value is the byte 1 and rkyv archives. Keys have not changed.

mod archive;
mod content;
mod entry;
mod envelope;

pub(super) use self::{
    archive::malformed,
    content::decode_content,
    entry::{decode_entry, entry_of_any_format},
};
