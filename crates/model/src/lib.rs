//! Names, ids, messages and errors of Postroad.
