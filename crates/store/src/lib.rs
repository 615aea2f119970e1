//! Internal to Postroad: a computer's state in RocksDB.
