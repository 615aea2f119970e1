//! Whatever readers do, a queue that is paged answers as one that is all in memory.

use std::time::Duration;

use fastrand::Rng;
use postroad_model::{CorrelationId, LookupId, Message, QueueOptions, Select};
use postroad_protocol::{ActionKind, Position, ReadMode};

use super::numbered;
use crate::{
    QueueId,
    index::Sizes,
    tests::{
        rig::{Reader, World},
        rules::{HQ, SECOND, alone},
    },
};

const QUEUES: [&str; 3] = ["work", "work;a", "work;poison"];

struct Run {
    world: World,
    random: Rng,
    readers: [Reader; 3],
    held: Vec<(Reader, Message)>,
    seen: Vec<Message>,
    /// All that the applications were told.
    told: Vec<String>,
}

impl Run {
    fn new(seed: u64, sizes: Sizes) -> Self {
        let mut world = alone();
        world.sizes = sizes;
        let options = QueueOptions::new().retry_limit(Some(2)).retry_delay(Some(SECOND));
        world.create(HQ, "work", options);
        let readers = QUEUES.map(|queue| world.open(HQ, queue));
        let (held, seen, told) = Default::default();
        Self { world, random: Rng::with_seed(seed), readers, held, seen, told }
    }

    fn step(&mut self, number: u32) {
        let random = &mut self.random;
        match random.u8(..40) {
            0..14 => {
                let mut draft = numbered(number).priority(random.u8(2..5));
                draft.correlation_id = random.bool().then(|| CorrelationId([random.u8(..3); 20]));
                draft.time_to_be_received =
                    (random.u8(..4) == 0).then(|| random.u32(1..9) * SECOND);
                self.world.send(HQ, "work", draft);
            }
            14..28 => self.read(),
            28..36 if !self.held.is_empty() => {
                let (reader, message) = self.held.swap_remove(random.usize(..self.held.len()));
                let mut act = |kind| drop(self.world.act(reader, &message, kind).unwrap());
                match random.u8(..6) {
                    0 => act(ActionKind::Confirm),
                    1 => act(ActionKind::Move(Some("a".into()))),
                    2 => act(ActionKind::Move(None)),
                    3 => drop(self.world.ask(reader.client, reader.release(&message, false))),
                    _ => self.world.abort(reader, &message),
                }
            }
            36 if random.u8(..6) == 0 => {
                let purged = self.world.purge(HQ, QUEUES[random.usize(..3)]);
                self.told.push(format!("purged {purged:?}"));
            }
            37 if random.u8(..3) == 0 => {
                self.world.restart(HQ);
                self.held.clear();
                self.readers = QUEUES.map(|queue| self.world.open(HQ, queue));
            }
            _ => {
                // To between two deadlines, so that the pause between scans does not show.
                self.world.wait(SECOND);
                let depth = self.world.depth(HQ, QueueId::Application(3));
                self.told.push(format!("{depth:?}"));
            }
        }
    }

    fn read(&mut self) {
        let random = &mut self.random;
        let known = random.choice(&self.seen);
        let lookup = known.map_or(LookupId(1), Message::lookup_id);
        let select = match random.u8(..8) {
            0 => Select::Last,
            1 => Select::Lookup(lookup),
            2 => Select::After(lookup),
            3 => Select::Before(lookup),
            4 => known.map_or(Select::First, |message| Select::Id(message.id())),
            5 => Select::Correlation(CorrelationId([random.u8(..3); 20])),
            _ => Select::First,
        };
        let position = match random.u8(..8) {
            0 => Position::Whole(select),
            1 => Position::CursorCurrent(1),
            2 => Position::CursorNext(1),
            _ => Position::Select(select),
        };
        let mode = if random.u8(..3) == 0 { ReadMode::Receive } else { ReadMode::Peek };
        let reader = self.readers[random.usize(..5).saturating_sub(2)];
        let ticket =
            self.world.begin_read(reader, position, mode, random.u32(1..6), Duration::ZERO);
        let read = self.world.end_read(ticket);
        let found = read.as_ref().map(|it| Vec::from_iter(it.iter().map(Message::lookup_id)));
        self.told.push(format!("{position:?} {mode:?} {:?}", found.map_err(|it| it.kind())));
        for message in read.unwrap_or_default() {
            self.held.extend((mode == ReadMode::Receive).then(|| (reader, message.clone())));
            self.seen.push(message);
        }
    }
}

#[test]
fn every_read_gives_the_same_with_any_window() {
    let all = Sizes { least: 1 << 20, most: 1 << 20, piece: 1 << 20 };
    for seed in 0..12 {
        let least = 1 + seed as usize % 3;
        let mut runs = [all, Sizes { least, most: 3, piece: 2 }].map(|it| Run::new(seed, it));
        for number in 0..400 {
            runs.iter_mut().for_each(|run| run.step(number));
            assert_eq!(runs[0].told.last(), runs[1].told.last(), "seed {seed}, step {number}");
        }
        assert!(runs[1].seen.len() > 50);
        let scans = runs.map(|run| run.world.hosts[HQ].disk.scans.get());
        assert!(scans[1] > scans[0] + 20, "the small windows were paged: {scans:?}");
    }
}
