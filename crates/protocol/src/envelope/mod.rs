//! The envelope codec: a message as links carry it and the store keeps it, and as its source
//! signs it.

mod codec;
mod compact;
mod signed;
#[cfg(test)]
mod tests;

pub(crate) use self::codec::put_before_body;
pub use self::{
    codec::{decode, encode, put, put_tagged_properties, read},
    signed::signed_bytes,
};
