//! The `format_1` files beside these tests hold what the first release wrote. They never change.

mod forms;
mod interruptions;
mod old;
mod refusals;
