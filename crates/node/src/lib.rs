//! Internal to Postroad: the actors of a running computer.
