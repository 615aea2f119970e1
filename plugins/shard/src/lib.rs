//! Spreads the messages for one queue over several, so that equal keys meet in the same queue.
//!
//! Each queue gets a score for the key, and the highest wins (rendezvous hashing). So the order of
//! the list does not matter, and a new queue takes keys from the others but moves none between them.

use postroad_guest::{
    Admission, Message, Place, Property, Questions, Queue, QueuePattern, Router, Timestamp,
    metrics, stable_hash,
};

#[derive(serde::Deserialize)]
struct Shard {
    destination: QueuePattern,
    queues: Vec<Queue>,
    key: Property,
    #[serde(default)]
    on: Place,
    #[serde(default)]
    otherwise: Otherwise,
    /// For each queue, its full name in lower case and the hash of that.
    #[serde(skip)]
    names: Vec<(String, u64)>,
}

/// What becomes of a message that cannot be given a queue.
#[derive(Default, serde::Deserialize)]
enum Otherwise {
    #[default]
    Reject,
    Keep,
}

postroad_guest::export_router!(Shard);

impl Router for Shard {
    fn configure(&mut self) -> Result<(), String> {
        if self.queues.is_empty() {
            return Err("name the queues, like `queues=orders-1@hq,orders-2@hq`".into());
        }
        for queue in &self.queues {
            if self.on == Place::Arrival && queue.is_remote() {
                return Err(format!(
                    "on arrival, `queues` must be this computer's; {queue} is not"
                ));
            }
            let name = queue.full_name().to_lowercase();
            if self.names.iter().any(|(known, _)| *known == name) {
                return Err(format!("`queues` has {queue} twice; name each once"));
            }
            let hash = mix(stable_hash(&name));
            self.names.push((name, hash));
        }
        Ok(())
    }

    fn wanted(&self) -> Questions {
        self.on.question()
    }

    fn admit(&self, message: &mut Message, _now: Timestamp) -> Admission {
        self.place(message)
    }

    fn arrive(&self, message: &Message, _now: Timestamp) -> Admission {
        self.place(message)
    }
}

impl Shard {
    fn place(&self, message: &Message) -> Admission {
        if !self.destination.matches(message.destination()) {
            return Admission::Default;
        }
        let queue = if self.on == Place::Arrival && message.encrypted() {
            Err("an encrypted message cannot be sharded on arrival; shard it on its source".into())
        } else {
            let queue = self.key.of(message).and_then(|key| self.queue_for(&key));
            queue.ok_or_else(|| {
                format!("it has no {} to choose its queue by; give it one", self.key)
            })
        };
        match (queue, &self.otherwise) {
            (Ok(queue), _) => {
                metrics::count("sharded", 1);
                Admission::Redirect(queue.as_ref().into())
            }
            // It is in a shard already, as when its source has chosen one.
            (Err(_), _) if self.is_shard(message.destination()) => Admission::Default,
            (Err(reason), Otherwise::Reject) => {
                metrics::count("rejected", 1);
                Admission::Reject(reason)
            }
            (Err(_), Otherwise::Keep) => {
                metrics::count("kept", 1);
                Admission::Default
            }
        }
    }

    fn is_shard(&self, queue: &str) -> bool {
        let queue = queue.to_lowercase();
        self.names.iter().any(|(name, _)| *name == queue)
    }

    fn queue_for(&self, key: &str) -> Option<&Queue> {
        let key = stable_hash(key);
        let scored = self.queues.iter().zip(&self.names);
        scored.max_by_key(|(_, (_, hash))| mix(key ^ hash)).map(|(queue, _)| queue)
    }
}

/// The last step of SplitMix64. Changing it would move keys.
fn mix(hash: u64) -> u64 {
    let hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    hash ^ (hash >> 31)
}

#[cfg(test)]
mod tests {
    use postroad_guest::testing::{Host, Sample, redirect};

    use super::*;

    const KEYS: usize = 10_000;

    fn placed(computer: &str, queues: &str) -> Vec<Admission> {
        let settings = [("destination", "orders@hq"), ("key", "group"), ("queues", queues)];
        let mut host = Host::<Shard>::router_on(computer, &settings).unwrap();
        let answer = |n| host.admit(Sample::new().group(&format!("customer {n}"))).answer;
        (0..KEYS).map(answer).collect()
    }

    #[test]
    fn each_queue_gets_its_share() {
        let answers = placed("shop1", "o1@hq, o2@hq, o3@hq, o4@hq");
        for queue in ["o1@hq", "o2@hq", "o3@hq", "o4@hq"] {
            let share = answers.iter().filter(|answer| **answer == redirect(queue)).count();
            assert!((2350..2650).contains(&share), "{queue} got {share}");
        }
    }

    #[test]
    fn a_new_queue_takes_its_share_and_no_other_key_moves() {
        let before = placed("shop1", "o1@hq, o2@hq, o3@hq, o4@hq");
        let after = placed("shop1", "o5@hq, o4@hq, o3@hq, o2@hq, o1@hq");
        let moved: Vec<_> = before.iter().zip(&after).filter(|(old, new)| old != new).collect();
        assert!((1850..2150).contains(&moved.len()), "{} moved", moved.len());
        assert!(moved.iter().all(|(_, new)| **new == redirect("o5@hq")));
    }

    #[test]
    fn computers_agree_however_they_spell_the_queues() {
        let first = |computer, queues, name| {
            Vec::from_iter(placed(computer, queues).iter().map(|answer| *answer == redirect(name)))
        };
        assert_eq!(first("shop1", "O1@HQ, o2@hq", "O1@HQ"), first("hq", "o1, o2", "o1"));
    }
}
