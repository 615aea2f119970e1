//! Internal to Postroad: its rules, as synchronous state machines.
