//! openraft's own tests of a log and a state machine.

use std::{io, sync::Arc};

use bytes::Bytes;
use openraft::{
    EntryPayload, StorageError,
    testing::log::{ApplicationStoreBuilder, ApplicationSuite, StoreBuilder, Suite},
};
use postroad_core::{Change, Commit, Table};
use postroad_store::{Store, encode_commit};
use tempfile::TempDir;

use super::create_log;
use crate::{
    SharedStore,
    engine::{Entry, Order, Types},
    files,
    log::Log,
    machine::Machine,
    roster::Place,
    shared_store::Fatal,
    state::State,
};

struct Builder;

impl StoreBuilder<Types, Log, Machine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let data = tempfile::tempdir().unwrap();
        let directory = data.path().join(files::DIRECTORY);
        files::create_directory(&directory).unwrap();
        let store = Arc::new(SharedStore::new(Store::open(&data.path().join("store")).unwrap()));
        let machine = Machine::new(data.path(), store, State::default(), Fatal::default());
        Ok((data, create_log(&directory), machine))
    }
}

/// A commit that stores its own epoch and number under a key of the same.
fn commit(epoch: u64, number: u64) -> Order {
    let change = Change::PutRecord(Table::State, format!("{epoch}.{number}"), Bytes::new());
    let mut encoded = Vec::new();
    encode_commit(&Commit { epoch, number, changes: vec![change], sync: true }, &mut encoded);
    Order::Commit { encoded: encoded.into(), decided: Arc::default() }
}

impl ApplicationStoreBuilder<Types, Log, Machine, TempDir> for Builder {
    type State = Vec<String>;

    fn entries(&self) -> Vec<Entry> {
        let first_run = [Order::Begin(7), commit(7, 1), commit(7, 3), commit(7, 2), commit(7, 2)];
        let second_run = [Order::Begin(8), commit(7, 3), commit(8, 1)];
        let entry = |(index, order)| Entry {
            log_id: Place { term: 1, index }.into(),
            payload: EntryPayload::Normal(order),
        };
        (0..).zip(first_run.into_iter().chain(second_run)).map(entry).collect()
    }

    fn expected_responses(&self) -> Vec<bool> {
        vec![true, true, false, true, false, true, false, true]
    }

    fn expected_state(&self) -> Vec<String> {
        ["7.1", "7.2", "8.1"].map(String::from).into()
    }

    async fn read_state(&self, machine: &mut Machine) -> io::Result<Vec<String>> {
        let state = machine.store.get().unwrap().state().unwrap();
        Ok(state.into_iter().map(|(key, _)| key).collect())
    }
}

#[tokio::test]
async fn the_log_and_the_store_keep_the_engines_contract() {
    Suite::test_all(Builder).await.unwrap();
}

#[tokio::test]
async fn only_the_next_commit_is_applied_however_entries_are_grouped() {
    ApplicationSuite::test_all(&Builder).await.unwrap();
}
