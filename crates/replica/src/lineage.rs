//! Telling apart two logs that have used one term for different entries.
//!
//! Raft takes two logs with the same term at an index to be the same up to there. That holds only
//! while no replica forgets a vote, and one whose whole disk was rolled back does.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use crate::roster::Place;

/// The sum of the checksums of some entries. As it is a sum, the lineage of one place and the
/// entries around it give that of any other place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lineage(pub(crate) u32);

impl Add for Lineage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl Sub for Lineage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }
}

/// A place in a log, with the lineage of all the group's entries up to there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Point {
    pub(crate) place: Place,
    pub(crate) lineage: Lineage,
}
