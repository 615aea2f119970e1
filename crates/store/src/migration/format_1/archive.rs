//! The framing of format 1's archives.

use postroad_model::{Error, Result, error};
use rkyv::{
    Archive, Deserialize,
    api::high::{HighDeserializer, HighValidator},
    bytecheck::CheckBytes,
    rancor::Failure,
};

/// What follows the layout's number. None if the value has been migrated.
pub(super) fn if_old(value: &[u8]) -> Result<Option<&[u8]>> {
    match value {
        [1, rest @ ..] => Ok(Some(rest)),
        [2, ..] => Ok(None),
        _ => Err(malformed()),
    }
}

pub(super) fn whole<T: Archive>(bytes: &[u8]) -> Result<T>
where
    T::Archived:
        for<'a> CheckBytes<HighValidator<'a, Failure>> + Deserialize<T, HighDeserializer<Failure>>,
{
    rkyv::from_bytes::<T, Failure>(bytes).map_err(|_| malformed())
}

/// Splits bytes into the archive that they begin with, behind its length, and the rest.
pub(super) fn split(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk().ok_or_else(malformed)?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(malformed)
}

pub(in crate::migration) fn malformed() -> Error {
    error!(Storage, "it is malformed")
}
