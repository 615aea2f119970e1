//! Running many computers: set-ups, enrolment, the authority, roles, tokens and the audit trail.

mod audit;
mod authority;
mod enrolment;
mod file;
mod roles;
mod rotation;
mod setup;
mod tokens;
mod web;
