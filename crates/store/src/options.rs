//! RocksDB's settings.

use postroad_core::Table;
use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBCompressionType,
    DBRecoveryMode, LogLevel, Options,
};

const MIB: usize = 1 << 20;
const BLOCK_CACHE_BYTES: usize = 8 * MIB;
/// Larger contents go to blob files, which compaction does not rewrite.
pub(crate) const SMALLEST_BLOB_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    State,
    History,
    Entries,
    Contents,
    Indexes,
}

impl Family {
    pub(crate) const ALL: [Self; 5] =
        [Self::State, Self::History, Self::Entries, Self::Contents, Self::Indexes];
    /// All but what is derived from these.
    pub(crate) const PRIMARY: [Self; 4] =
        [Self::State, Self::History, Self::Entries, Self::Contents];

    pub(crate) fn of_table(table: Table) -> Self {
        match table {
            Table::State => Self::State,
            Table::History => Self::History,
        }
    }

    /// None if it holds messages or their indexes.
    pub(crate) fn table(self) -> Option<Table> {
        [Table::State, Table::History].into_iter().find(|table| Self::of_table(*table) == self)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::State => "state",
            Self::History => "history",
            Self::Entries => "entries",
            Self::Contents => "contents",
            Self::Indexes => "indexes",
        }
    }

    pub(crate) fn of(self, database: &DB) -> &ColumnFamily {
        database.cf_handle(self.name()).expect("every family is opened with the store")
    }
}

pub(crate) fn all() -> (Options, Vec<ColumnFamilyDescriptor>) {
    let mut options = Options::default();
    // The default mode stops at a damaged record and opens anyway, dropping what came after it.
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    options.set_track_and_verify_wals_in_manifest(true);
    // A quiet family would otherwise pin old logs, and so lengthen every start.
    options.set_max_total_wal_size(128 * MIB as u64);
    options.set_max_open_files(512);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(4);
    options.set_max_log_file_size(4 * MIB);
    options.set_stats_dump_period_sec(0);
    options.set_allow_concurrent_memtable_write(false);

    let cache = Cache::new_lru_cache(BLOCK_CACHE_BYTES);
    let families = Family::ALL
        .map(|family| ColumnFamilyDescriptor::new(family.name(), of_family(family, &cache)));
    // RocksDB's own family is unused. It gets a small buffer all the same, because the largest
    // buffer sets how much of the disk a new log claims.
    let unused = ColumnFamilyDescriptor::new("default", of_family(Family::State, &cache));
    (options, families.into_iter().chain([unused]).collect())
}

/// For reading a store whatever state its log is in.
pub(crate) fn for_remains() -> (Options, Vec<ColumnFamilyDescriptor>) {
    let (mut options, families) = all();
    options.set_wal_recovery_mode(DBRecoveryMode::SkipAnyCorruptedRecord);
    options.set_paranoid_checks(false);
    (options, families)
}

/// Has a memtable remember where it last wrote for each queue, which the first bytes of a key name.
/// The next write is close by, and otherwise every deletion would search from the top.
fn with_a_place_for_each_queue(prefix_bytes: usize) -> Options {
    let setting = format!("memtable_insert_with_hint_prefix_extractor=fixed:{prefix_bytes}");
    Options::default().get_options_from_string(setting).expect("RocksDB has this setting")
}

fn of_family(family: Family, cache: &Cache) -> Options {
    let mut tables = BlockBasedOptions::default();
    tables.set_block_cache(cache);
    // The index of each open table is in memory, and this stores most of its keys as differences.
    tables.set_index_block_restart_interval(16);
    let mut options = match family {
        Family::Entries | Family::Contents => with_a_place_for_each_queue(5),
        // These keys have a letter before the queue.
        Family::Indexes => with_a_place_for_each_queue(6),
        Family::State | Family::History => Options::default(),
    };
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_write_buffer_size(4 * MIB);
    // A compaction keeps its inputs until it ends, so it must fit well within the disk's floor.
    options.set_target_file_size_base(16 * MIB as u64);
    options.set_max_bytes_for_level_base(64 * MIB as u64);
    options.set_max_compaction_bytes(64 * MIB as u64);
    match family {
        Family::State | Family::Indexes => {}
        // Nearly every lookup of an idempotency key finds nothing.
        Family::History => tables.set_bloom_filter(10.0, false),
        Family::Entries => options.set_write_buffer_size(6 * MIB),
        Family::Contents => {
            tables.set_block_size(16 << 10);
            options.set_write_buffer_size(14 * MIB);
            options.set_enable_blob_files(true);
            options.set_min_blob_size(SMALLEST_BLOB_BYTES);
            // RocksDB's garbage collection of blob files could fill the disk, so it stays off here.
            // `space.rs` turns it on for as much as there is room for.
            options.set_blob_file_size(32 * MIB as u64);
        }
    }
    // A queue deletes all that it writes, and scans are slow until compaction meets the deletions.
    // Contents are never scanned, and hurrying theirs would rewrite a journal at every flush.
    // `space.rs` sees to their space.
    if family != Family::Contents {
        options.add_compact_on_deletion_collector_factory(4096, 2048, 0.5);
    }
    options.set_block_based_table_factory(&tables);
    options
}
