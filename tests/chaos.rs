//! Cuts the power of computers, freezes them and spoils their network, while payments and events flow through
//! them; then checks all that the applications saw. `make chaos` makes the long runs.

mod history;
mod links;
mod load;
mod namespaces;
mod network;
mod relay;
mod replicas;

use std::{env, thread::sleep, time::Duration};

use fastrand::Rng;

use self::load::Load;
use crate::{disk::WatchedDisk, support::Computer};

/// The source `a`, the target `b`, and the routers between them.
struct Cluster {
    a: Computer,
    b: Computer,
    routers: Vec<Computer>,
}

impl Cluster {
    fn start(routers: usize) -> Self {
        let founder = Computer::founder("r1").watched().started();
        let names: Vec<String> = (1..=routers).map(|number| format!("r{number}")).collect();
        let others =
            names[1..].iter().map(|name| founder.invite(name, "--router").watched().started());
        let mut routers: Vec<Computer> = others.collect();
        let via = format!("--via {}", names.join(","));
        let [a, b] = ["a", "b"].map(|name| founder.invite(name, "").flags(&via).watched());
        Computer::start_all(&[&a, &b]);
        routers.insert(0, founder);
        let cluster = Self { a, b, routers };
        Computer::await_cluster(&cluster.all());
        cluster
    }

    fn all(&self) -> Vec<&Computer> {
        [&self.a, &self.b].into_iter().chain(&self.routers).collect()
    }
}

/// The seed picks the faults and the messages. The timing is the machine's, so a run is not exactly
/// repeated.
fn random() -> Rng {
    let seed = setting("CHAOS_SEED").unwrap_or_else(|| u64::from(std::process::id()));
    println!("CHAOS_SEED={seed}");
    Rng::with_seed(seed)
}

fn setting(name: &str) -> Option<u64> {
    Some(env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Kills a computer while it waits for a sync, if it has anything to write.
fn strike_during_sync(victim: &Computer) {
    victim.hold_syncs();
    // Time enough for an answer that does not wait for the sync to get out, and be acted on.
    sleep(Duration::from_millis(80));
    victim.kill();
    victim.release_syncs();
}

fn survive(routers: usize) {
    let (mut random, wanted) = (random(), setting("CHAOS_KILLS").unwrap_or(8));
    let cluster = Cluster::start(routers);
    let load = Load::start(&cluster, random.fork());
    let (mut kills, mut freezes, mut torn) = (0, 0, 0);
    for round in 0.. {
        // Else the faults would keep the links down, and meet nothing in flight.
        if round % 3 == 0 {
            load.await_progress();
        }
        let mut victims = cluster.all();
        random.shuffle(&mut victims);
        let frozen = (round % 4 == 1).then(|| victims.remove(0)).inspect(|frozen| frozen.freeze());
        victims.truncate(if random.u8(..4) == 0 { 2 } else { 1 });
        sleep(Duration::from_millis(random.u64(..150)));
        for victim in &victims {
            if random.bool() {
                strike_during_sync(victim);
            } else {
                victim.kill();
            }
            // Each is a power cut, which spares all, some or none of what was not synced.
            let spared = |unsynced| [unsynced, random.u64(..=unsynced), 0, 0][random.usize(..4)];
            torn += u64::from(victim.lose_unsynced(spared) > 0);
        }
        kills += victims.len() as u64;
        if random.u8(..8) == 0 {
            // Once more, this time during recovery.
            let recovering = victims[0].serve().spawn();
            sleep(Duration::from_millis(random.u64(..200)));
            drop(recovering);
            kills += 1;
        }
        Computer::start_all(&victims);
        if let Some(frozen) = frozen {
            frozen.thaw();
            freezes += 1;
        }
        if kills >= wanted {
            break;
        }
    }
    println!(
        "{kills} kills, of which {torn} lost unsynced bytes, and {freezes} freezes: {}",
        load.finish(&cluster)
    );
}

#[test]
fn crashes_on_one_route_lose_and_repeat_nothing() {
    survive(1);
}

#[test]
fn crashes_that_change_the_route_lose_nothing_and_repeat_no_payment() {
    survive(2);
}
