//! Steady time, on a machine whose clocks a test can set.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use postroad_model::{ErrorKind, Result, Timestamp};

use crate::{
    Change,
    clock::{Clock, Reading},
};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DAYS: i64 = 24 * 60 * 60;
const BEGINNING: Timestamp = Timestamp::from_micros(1_900_000_000_000_000);

struct Machine {
    true_time: Timestamp,
    /// How many seconds its wall clock is ahead.
    error: i64,
    boot: u32,
    uptime: Duration,
    last_sync: Option<Timestamp>,
    history: BTreeMap<String, Bytes>,
}

impl Machine {
    fn new(error: i64) -> Self {
        let (last_sync, history) = Default::default();
        Self { true_time: BEGINNING, error, boot: 0, uptime: SECOND, last_sync, history }
    }

    fn reading(&self) -> Reading {
        let wall = self.true_time.as_micros().saturating_add_signed(self.error * 1_000_000);
        Reading { uptime: self.uptime, wall: Timestamp::from_micros(wall) }
    }

    fn try_start(&self) -> Result<Clock> {
        let history = |key: &str| Ok(self.history.get(key).cloned());
        Clock::recover(history, Some(self.boot.to_string()), self.reading(), self.last_sync)
    }

    fn start(&self) -> Clock {
        self.try_start().unwrap()
    }

    /// Returns the commit's steady time.
    fn commit(&mut self, clock: &mut Clock) -> Timestamp {
        let now = clock.handle_reading(self.reading());
        clock.handle_sync(self.last_sync);
        for change in clock.changes() {
            let Change::PutRecord(_, key, value) = change else { panic!("{change:?}") };
            self.history.insert(key, value);
        }
        now
    }

    /// Starts the computer for one commit.
    fn run(&mut self) -> Timestamp {
        self.commit(&mut self.start())
    }

    fn wait(&mut self, time: Duration) {
        (self.true_time, self.uptime) = (self.true_time + time, self.uptime + time);
    }

    fn synchronize(&mut self) {
        (self.error, self.last_sync) = (0, Some(self.true_time));
    }

    fn switch_off_for(&mut self, time: Duration, error_after: i64) {
        (self.true_time, self.error) = (self.true_time + time, error_after);
        (self.boot, self.uptime, self.last_sync) = (self.boot + 1, SECOND, None);
    }

    /// Runs from a boot until a time service has checked the clock twice.
    fn run_until_synchronized(&mut self) -> Timestamp {
        let mut clock = self.start();
        self.synchronize();
        self.commit(&mut clock);
        self.wait(SECOND * 32);
        self.synchronize();
        self.commit(&mut clock)
    }
}

#[test]
fn steady_time_begins_as_the_wall_clock_and_then_ignores_it() {
    let mut machine = Machine::new(0);
    let mut clock = machine.start();
    for (hours, error) in (1..).zip([365 * DAYS, -3 * DAYS, 0]) {
        machine.wait(HOUR);
        machine.error = error;
        let now = machine.commit(&mut clock);
        assert_eq!((now, clock.wall_at(now)), (BEGINNING + HOUR * hours, machine.reading().wall));
    }
}

#[test]
fn frequent_readings_lose_no_time() {
    let mut machine = Machine::new(0);
    let mut clock = machine.start();
    for _ in 0..1000 {
        machine.wait(Duration::from_nanos(1500));
        clock.handle_reading(machine.reading());
    }
    assert_eq!(machine.commit(&mut clock).since(BEGINNING), Duration::from_micros(1500));
}

#[test]
fn a_stop_counts_in_full_while_the_machine_runs_whatever_its_wall_clock_does() {
    for (before, after) in [(0, 0), (-3 * DAYS, 0), (0, 365 * DAYS), (365 * DAYS, 0)] {
        let mut machine = Machine::new(before);
        let stopped_at = machine.run();
        machine.wait(HOUR);
        machine.error = after;
        assert_eq!(machine.run().since(stopped_at), HOUR, "{before} {after}");
    }
}

#[test]
fn time_switched_off_counts_if_the_wall_clock_was_checked_on_both_sides() {
    let mut machine = Machine::new(-3 * DAYS);
    let stopped_at = machine.run_until_synchronized();
    machine.switch_off_for(DAY * 30, 0);
    machine.synchronize();
    assert_eq!(machine.run().since(stopped_at), DAY * 30);
}

#[test]
fn a_battery_clock_that_was_right_at_the_last_boot_is_believed_for_a_few_days() {
    let counted = |error_before, error_after| {
        let mut machine = Machine::new(error_before);
        let stopped_at = machine.run_until_synchronized();
        machine.switch_off_for(DAY * 2, error_after);
        machine.run().since(stopped_at).as_secs()
    };
    assert_eq!(counted(2, 3), (DAY * 2 - SECOND * 7).as_secs());
    assert_eq!(counted(0, 365 * DAYS), 0);
    assert_eq!(counted(0, -365 * DAYS), 0);
    assert_eq!(counted(3600, 3600), 0);
}

#[test]
fn a_clock_that_was_never_checked_does_not_tell_how_long_the_machine_was_off() {
    let mut machine = Machine::new(-3 * DAYS);
    let stopped_at = machine.run();
    machine.switch_off_for(SECOND, 0);
    machine.synchronize();
    assert!(machine.run().since(stopped_at) < SECOND);
}

#[test]
fn a_check_does_not_vouch_for_a_clock_that_was_set_after_it() {
    let mut machine = Machine::new(0);
    machine.run_until_synchronized();
    machine.error = -600;
    machine.wait(HOUR / 2);
    let stopped_at = machine.run();
    machine.switch_off_for(SECOND, 0);
    machine.synchronize();
    assert!(machine.run().since(stopped_at) < SECOND);

    let stopped_at = machine.run();
    machine.switch_off_for(SECOND, 0);
    machine.synchronize();
    machine.error = DAYS;
    assert!(machine.run().since(stopped_at) < SECOND);
}

#[test]
fn steady_time_neither_goes_back_nor_gains_and_stored_times_show_as_they_did() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut machine = Machine::new(0);
        let (mut clock, mut commits) = (machine.start(), Vec::new());
        for _ in 0..40 {
            let errors = [0, 0, -600, -3 * DAYS, -9000 * DAYS, 5 * DAYS, 365 * DAYS];
            let error = random.choice(errors).unwrap();
            let event = random.u8(..4);
            if event == 0 {
                machine.switch_off_for(SECOND * random.u32(..1_000_000), error);
            }
            machine.wait(SECOND * random.u32(1..1000));
            match random.u8(..3) {
                0 => machine.synchronize(),
                1 if event != 0 => machine.error = error,
                _ => {}
            }
            if event <= 1 {
                clock = machine.start();
            }
            commits.push((machine.commit(&mut clock), machine.reading().wall, machine.true_time));
        }
        for ((earlier, _, then), (later, _, now)) in commits.iter().zip(&commits[1..]) {
            assert!(earlier < later && later.since(*earlier) <= now.since(*then), "seed {seed}");
        }
        let clock = machine.start();
        for (steady, wall, _) in commits {
            assert_eq!(clock.wall_at(steady), wall, "seed {seed}");
        }
    }
}

#[test]
fn of_too_many_steps_the_smallest_are_forgotten() {
    let mut machine = Machine::new(0);
    let mut clock = machine.start();
    machine.error = DAYS;
    let (early, shown) = (machine.commit(&mut clock), machine.reading().wall);
    for _ in 0..2200 {
        machine.wait(SECOND);
        machine.error += 1;
        clock.handle_reading(machine.reading());
    }
    let now = machine.commit(&mut clock);
    assert_eq!((clock.wall_at(early), clock.wall_at(now)), (shown, machine.reading().wall));
    let steps: Vec<(u64, u64)> = serde_json::from_slice(&machine.history["clock/steps"]).unwrap();
    assert_eq!(steps.len(), 2048);
}

#[test]
fn the_stored_form_is_read_and_damage_is_refused() {
    let mark = r#"{"steady":"2001-01-01T00:00:00.000000Z","boot":"0","last_sync":null,
        "reading":{"uptime":{"secs":0,"nanos":0},"wall":"2002-01-01T00:00:00.000000Z"},
        "synchronized":false,"as_booted":true}"#;
    let mut machine = Machine::new(0);
    machine.history.insert("clock/mark".into(), mark.into());
    machine.history.insert("clock/steps".into(), "[[5,7]]".into());
    assert!(machine.history.iter().all(|(key, value)| Clock::is_sound(key, value)));
    assert_eq!(machine.start().wall_at(Timestamp::from_micros(6)).as_micros(), 8);
    assert_eq!(machine.run().to_string(), "2001-01-01T00:00:01.000000Z");

    machine.history.insert("clock/mark".into(), "{".into());
    assert!(!Clock::is_sound("clock/mark", b"{"));
    assert_eq!(machine.try_start().unwrap_err().kind(), ErrorKind::Storage);
}

#[test]
fn a_stopped_clock_goes_on_from_its_time_whatever_the_wall_clock_says() {
    let Change::PutRecord(_, mark, record) = Clock::stopped_at(BEGINNING) else { panic!() };
    for error in [0, 300, 365 * DAYS, -300, -365 * DAYS] {
        let (history, reading) =
            (|key: &str| Ok((key == mark).then(|| record.clone())), Machine::new(error).reading());
        let clock = Clock::recover(history, None, reading, Some(reading.wall)).unwrap();
        let now = clock.steady_at(reading.uptime);
        assert!((BEGINNING..BEGINNING + SECOND).contains(&now), "{error}: {now}");
        assert_eq!((clock.wall_at(BEGINNING), clock.wall_at(now)), (BEGINNING, reading.wall));
    }
}
