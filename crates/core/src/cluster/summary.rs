//! A directory in a few hundred bytes, by which two computers find where theirs differ.
//!
//! The documents are dealt into groups, and each group has a digest. Only the groups whose digests
//! differ need to be listed.

use postroad_model::ComputerId;
use postroad_protocol::Summary;
use ring::digest::{Context, SHA256};

use crate::state::directory::Directory;

/// Bounds the work that a peer's summary can ask for.
pub(super) const MOST_GROUPS: usize = 1024;

pub(super) fn summary(directory: &Directory) -> Summary {
    // With this many, the digests cost about as much as the list of one group.
    let groups = (2 * directory.editions().count()).isqrt().clamp(1, MOST_GROUPS);
    let replaced = directory.members().filter(|member| member.generation() > 0);
    Summary {
        digests: digests(directory, groups),
        replacements: replaced.map(|it| (short_id(it.id), it.generation())).collect(),
    }
}

/// They are long enough that no member can choose a version of its record that hides other news.
pub(super) fn digests(directory: &Directory, groups: usize) -> Vec<u128> {
    let mut digests = vec![Context::new(&SHA256); groups];
    for verified in directory.all_documents() {
        let (id, (version, epoch)) = (verified.document.id(), verified.document.rank());
        let digest = &mut digests[group(id.id, groups)];
        digest.update(id.id.0.as_bytes());
        for number in [version, epoch, id.kind.len() as u64] {
            digest.update(&number.to_le_bytes());
        }
        digest.update(id.kind.as_bytes());
    }
    let shorten = |digest: Context| {
        u128::from_le_bytes(*digest.finish().as_ref().first_chunk().expect("it has 32 bytes"))
    };
    digests.into_iter().map(shorten).collect()
}

/// The group of the documents about a member.
pub(super) fn group(member: ComputerId, groups: usize) -> usize {
    short_id(member) as usize % groups
}

/// The four quarters of a GUID, combined by exclusive or.
pub(super) fn short_id(member: ComputerId) -> u32 {
    (0..4).fold(0, |short, quarter| short ^ (member.0.as_u128() >> (32 * quarter)) as u32)
}
