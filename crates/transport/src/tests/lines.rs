//! Links on slow, dear and broken lines. All times are those of a paused clock.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use postroad_model::Transport;
use postroad_protocol::{Effort, LinkTerms, Signal};
use quinn::{AsyncUdpSocket, Connection, ConnectionError, udp::Transmit};
use tokio::time::{Instant, sleep, timeout};

use super::{
    connections::id,
    wire::{ADDRESSES, End, HUB, SHOP, Shape, Wire},
};
use crate::{line::Estimate, tls, while_moving};

const SECOND: Duration = Duration::from_secs(1);
const PLAIN: LinkTerms = LinkTerms { metered: false, rate: None };
const METERED: LinkTerms = LinkTerms { metered: true, rate: None };
/// As in a long outage.
const ONE_KNOCK: Effort = Effort {
    patience: Duration::from_millis(4500),
    first_gap: Duration::from_millis(4500),
    longest_gap: Duration::from_millis(4500),
    looks_up: false,
    insists: false,
};

/// An endless stream of the lowest priority.
struct Bulk(Arc<AtomicU64>);

impl Bulk {
    async fn start(from: &End, to: &End) -> Self {
        Self::between(&from.connection, &to.connection).await
    }

    async fn between(from: &Connection, to: &Connection) -> Self {
        let mut send = from.open_uni().await.unwrap();
        tokio::spawn(async move { while send.write_all(&[0; 16 << 10]).await.is_ok() {} });
        let (mut receive, count) = (to.accept_uni().await.unwrap(), Arc::default());
        let bulk = Self(Arc::clone(&count));
        tokio::spawn(async move {
            while let Ok(Some(chunk)) = receive.read_chunk(usize::MAX, true).await {
                count.fetch_add(chunk.bytes.len() as u64, SeqCst);
            }
        });
        bulk
    }

    /// The share of a rate that arrives in the time to come.
    async fn share_of(&self, bits_per_second: u64, time: Duration) -> f64 {
        let before = self.0.load(SeqCst);
        sleep(time).await;
        (self.0.load(SeqCst) - before) as f64 * 8.0 / time.as_secs_f64() / bits_per_second as f64
    }
}

/// How long a few urgent bytes take.
async fn urgent(from: &Connection, to: &Connection) -> Duration {
    let (began, mut send) = (Instant::now(), from.open_uni().await.unwrap());
    send.set_priority(7).unwrap();
    send.write_all(b"fire").await.unwrap();
    drop(send);
    to.accept_uni().await.unwrap().read_to_end(4).await.unwrap();
    began.elapsed()
}

async fn slowest_urgent([shop, hub]: &[End; 2]) -> Duration {
    let mut slowest = Duration::ZERO;
    for _ in 0..30 {
        slowest = slowest.max(urgent(&shop.connection, &hub.connection).await);
        sleep(SECOND).await;
    }
    slowest
}

#[tokio::test(start_paused = true)]
async fn the_slowest_lines_connect_at_the_first_attempt_and_are_filled() {
    for (bits, trip) in [(4800, 0), (4800, 700), (9600, 700), (4800, 10_000), (64_000, 10_000)] {
        for buffer_bytes in [4000, 256 << 10] {
            let shape = Shape { buffer_bytes, ..Shape::new(bits, trip) };
            let (wire, began) = (Wire::new(shape), Instant::now());
            let [shop, hub] = wire.link(PLAIN).await;
            let (took, bytes) = (began.elapsed(), wire.bytes());
            shop.line.set_awaits_answers(true);
            let bulk = Bulk::start(&shop, &hub).await;
            sleep(SECOND * 100).await;
            let share = bulk.share_of(bits, SECOND * 200).await;
            println!("{bits} {trip} {buffer_bytes}: {took:?} {bytes} B, {share:.2}");
            assert!(bytes < if trip < 1000 { 9000 } else { 16_000 }, "{shape:?}: {bytes}");
            assert!(
                share > if buffer_bytes > bits * trip / 8000 { 0.8 } else { 0.3 },
                "{shape:?}: {share}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_urgent_message_overtakes_within_three_round_trips_and_two_seconds() {
    for (bits, trip) in [(64_000, 20), (64_000, 700), (32_000, 300), (512_000, 100)] {
        let shape = Shape::new(bits, trip);
        let wire = Wire::new(shape);
        let ends = wire.link(PLAIN).await;
        let bulk = Bulk::start(&ends[SHOP], &ends[HUB]).await;
        let (slowest, share) =
            tokio::join!(slowest_urgent(&ends), bulk.share_of(bits, SECOND * 60));
        let rate = ends[SHOP].line.rate() * 8;
        println!("{bits} {trip}: {slowest:?} {share:.2} {rate}");
        assert!(slowest < shape.round_trip * 3 + SECOND * 2, "{shape:?}: {slowest:?}");
        assert!(share > 0.85, "{shape:?}: {share}");
        assert!((bits / 2..bits * 2).contains(&rate), "{shape:?}: {rate}");
    }
}

#[tokio::test(start_paused = true)]
async fn neither_end_falls_silent_when_both_send() {
    for (bits, trip) in [(9600, 700), (64_000, 700), (256_000, 50)] {
        let wire = Wire::new(Shape::new(bits, trip));
        let ends @ [shop, hub] = &wire.link(PLAIN).await;
        let (up, down) = tokio::join!(Bulk::start(shop, hub), Bulk::start(hub, shop));
        let shares =
            tokio::join!(up.share_of(bits, SECOND * 200), down.share_of(bits, SECOND * 200));
        let slowest = slowest_urgent(ends).await;
        println!("{bits} {trip}: {shares:.2?} {slowest:?}");
        // How the two share the allowed delay varies from run to run.
        assert!(shares.0.min(shares.1) > 0.15 && shares.0 + shares.1 > 1.0, "{bits}: {shares:?}");
        assert!(bits < 64_000 || slowest < Duration::from_millis(trip * 3 + 2000), "{slowest:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn random_loss_is_not_taken_for_congestion() {
    for (bits, trip, seconds) in [(9600, 700, 900), (64_000, 700, 200), (1_000_000, 600, 30)] {
        let shape = Shape::new(bits, trip);
        let wire = Wire::new(shape);
        let [shop, hub] = wire.link(PLAIN).await;
        wire.reshape(Shape { loss: 0.05, ..shape });
        shop.line.set_awaits_answers(true);
        let bulk = Bulk::start(&shop, &hub).await;
        sleep(SECOND * 10).await;
        let share = bulk.share_of(bits, SECOND * seconds).await;
        println!("{bits} {trip}: {share:.2}");
        assert!(share > 0.65, "{shape:?}: {share}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_buffer_is_not_flooded() {
    let wire = Wire::new(Shape { buffer_bytes: 3000, ..Shape::new(1_000_000, 200) });
    let [shop, hub] = wire.link(PLAIN).await;
    let bulk = Bulk::start(&shop, &hub).await;
    let share = bulk.share_of(1_000_000, SECOND * 40).await;
    let cost = wire.state.lock().sent[SHOP] as f64 / bulk.0.load(SeqCst) as f64;
    println!("{share:.2} {cost:.2}");
    assert!(share > 0.35 && cost < 1.25, "{share} {cost}");
}

#[tokio::test(start_paused = true)]
async fn the_window_follows_a_line_that_changes() {
    let wire = Wire::new(Shape::new(1_000_000_000, 0));
    let ends = wire.link(PLAIN).await;
    wire.reshape(Shape::new(64_000, 700));
    let bulk = Bulk::start(&ends[SHOP], &ends[HUB]).await;
    for (bits, trip) in [(64_000, 700), (256_000, 50), (256_000, 1500), (256_000, 50), (64_000, 50)]
    {
        let shape = Shape::new(bits, trip);
        wire.reshape(shape);
        let early = bulk.share_of(bits, SECOND * 45).await;
        let (slowest, share) =
            tokio::join!(slowest_urgent(&ends), bulk.share_of(bits, SECOND * 30));
        println!("{bits} {trip}: {early:.2} {slowest:?} {share:.2}");
        assert!(slowest < shape.round_trip * 3 + SECOND * 2, "{shape:?}: {slowest:?}");
        assert!(share > 0.8, "{shape:?}: {share}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fast_line_carries_as_much_as_with_cubic_alone() {
    for (trip, buffer_bytes) in [(100, 64 << 10), (100, 256 << 10), (100, 4 << 20), (2, 256 << 10)]
    {
        let (bits, mut shares) = (16_000_000, Vec::new());
        for is_capped in [false, true] {
            let wire = Wire::new(Shape { buffer_bytes, ..Shape::new(bits, trip) });
            let [shop, hub] = match is_capped {
                true => wire.link(PLAIN).await.map(|end| end.connection),
                false => wire.with_cubic().await,
            };
            shares.push(Bulk::between(&shop, &hub).await.share_of(bits, SECOND * 2).await);
        }
        println!("{trip} {buffer_bytes} {shares:.2?}");
        assert!(shares[1] > shares[0] * 0.97, "{trip} ms, {buffer_bytes}: {shares:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_keeps_to_its_rate_in_each_direction() {
    for (rate, trip, both) in [
        (256_000, 0, false),
        (256_000, 300, false),
        (256_000, 0, true),
        (4800, 0, false),
        (9600, 50, true),
    ] {
        let wire = Wire::new(Shape::new(100_000_000, trip));
        let [shop, hub] = wire.link(LinkTerms { rate: Some(rate), ..PLAIN }).await;
        assert!(shop.line.rate() <= rate / 8);
        shop.line.set_awaits_answers(true);
        let bulk = Bulk::start(&shop, &hub).await;
        if both {
            Bulk::start(&hub, &shop).await;
        }
        let (before, seconds) = (wire.state.lock().sent, 5_000_000 / rate);
        let share = bulk.share_of(rate, SECOND * seconds as u32).await;
        let sent = wire.state.lock().sent;
        let most = (sent[SHOP] - before[SHOP]).max(sent[HUB] - before[HUB]) * 8 / seconds;
        println!("{rate} {trip} {both}: {share:.2} {most}");
        assert!(most <= rate + rate / 50 && share > 0.8, "{rate}, {trip} ms: {most}, {share}");
    }
}

/// In MB a month, from two hours.
async fn idle_cost(shape: Shape, terms: LinkTerms) -> f64 {
    let wire = Wire::new(shape);
    let [shop, hub] = wire.link(terms).await;
    sleep(SECOND * 600).await;
    let before = wire.bytes();
    sleep(SECOND * 7200).await;
    assert!(!shop.ended.is_finished() && !hub.ended.is_finished());
    (wire.bytes() - before) as f64 * 360.0 / 1e6
}

#[tokio::test(start_paused = true)]
async fn an_idle_link_is_cheap() {
    // Each search for a larger packet fails on this line.
    let shape = Shape { sizes: (0, 1300), ..Shape::new(1_000_000, 50) };
    let forgetful = Shape { nat: Some(SECOND * 30), ..shape };
    for (shape, terms, most) in
        [(shape, PLAIN, 25.0), (shape, METERED, 6.0), (forgetful, METERED, 25.0)]
    {
        let cost = idle_cost(shape, terms).await;
        println!("{terms:?} {cost:.1}");
        assert!(cost < most, "{shape:?}, {terms:?}: {cost}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_under_way_notices_a_dead_peer_in_time() {
    for (transport, trip, least) in
        [(Transport::Udp, 50, 8), (Transport::Udp, 5000, 8), (Transport::Websocket, 50, 30)]
    {
        for way in ["answers", "tunnel", "data", "incoming"] {
            let shape = Shape::new(64_000, trip);
            let wire = Wire::new(shape);
            let [shop, hub] = wire.link_as(transport, METERED).await;
            sleep(SECOND * 40).await;
            shop.line.set_awaits_answers(way == "answers");
            let _tunnel = (way == "tunnel").then(|| shop.line.under_way());
            if way == "incoming" {
                Bulk::start(&hub, &shop).await;
            }
            sleep(SECOND * 35).await;
            assert!(!shop.ended.is_finished());
            wire.reshape(shape.cut());
            let cut = Instant::now();
            if way == "data" {
                shop.connection.open_uni().await.unwrap().write_all(b"x").await.unwrap();
            }
            // What is on its way still arrives.
            let last_heard = cut.max(wire.state.lock().last_arrival);
            let limit = (SECOND * least).max(shop.connection.rtt() * 4);
            let took = shop.ended.await.unwrap() - last_heard;
            assert!(
                (limit / 3..=limit).contains(&took),
                "{transport:?}, {trip} ms, {way}: {took:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_link_notices_a_dead_peer_in_the_end() {
    for (terms, most) in [(PLAIN, 35), (METERED, 90)] {
        let shape = Shape::new(256_000, 50);
        let wire = Wire::new(shape);
        let ends = wire.link(terms).await;
        sleep(SECOND * 5).await;
        wire.reshape(shape.cut());
        sleep(SECOND * most).await;
        assert!(ends.iter().all(|end| end.ended.is_finished()), "{terms:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_shop_whose_mapping_has_lapsed_is_reached_without_sending_first() {
    for (terms, bound) in [(PLAIN, 30), (METERED, 85)] {
        for wait in (4..100).step_by(6) {
            let wire = Wire::new(Shape { nat: Some(SECOND * 3), ..Shape::new(256_000, 50) });
            let [shop, hub] = wire.link(terms).await;
            sleep(SECOND * wait).await;
            let began = Instant::now();
            hub.connection.open_uni().await.unwrap().write_all(b"x").await.unwrap();
            // If the hub gives the link up, the shop finds out, and dials as it always does.
            if shop.connection.accept_uni().await.is_err() {
                let [shop, hub] = wire.link(terms).await;
                urgent(&hub.connection, &shop.connection).await;
            }
            assert!(began.elapsed() <= SECOND * bound, "{terms:?}, {wait}: {:?}", began.elapsed());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_connects_on_a_slow_line_and_is_missed_as_soon_as_ever() {
    for (bits, trip, most) in [(1_000_000, 50, 8), (4800, 700, 60), (64_000, 10_000, 120)] {
        let shape = Shape::new(bits, trip);
        let wire = Wire::new(shape);
        let tls = tls::application(wire.authority.0.der()).unwrap();
        let (hub, dialler) = (ADDRESSES[HUB].to_string(), &wire.endpoints[SHOP].dialler);
        let client = dialler.dial(&tls, &[&hub], id(1), Effort::FULL).await.unwrap();
        let served = wire.accept().await;
        sleep(SECOND * 100).await;
        for _ in 0..10 {
            urgent(&served, &client).await;
        }
        wire.reshape(shape.cut());
        let ended = timeout(SECOND * most + shape.round_trip * 2, served.closed()).await;
        assert_eq!(ended, Ok(ConnectionError::TimedOut), "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_hub_is_sent_only_knocks_and_found_when_it_returns() {
    for trip in [50, 10_000] {
        let shape = Shape::new(64_000, trip);
        let wire = Wire::new(shape.cut());
        assert!(wire.dial(Effort::FULL).await.unwrap_err().message().contains("no answer"));
        sleep(SECOND).await;
        let before = wire.bytes();
        assert!(before < 6000, "{before}");
        for _ in 0..10 {
            wire.dial(ONE_KNOCK).await.unwrap_err();
        }
        assert_eq!(wire.bytes() - before, 400);

        wire.reshape(shape);
        // An answer that comes after its attempt serves a later one.
        for _ in 0..trip / 5000 {
            wire.dial(ONE_KNOCK).await.unwrap_err();
            sleep(SECOND * 3 / 4).await;
        }
        wire.dial(ONE_KNOCK).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_hub_that_hears_no_knocks_is_reached_by_insisting() {
    let wire = Wire::new(Shape { sizes: (20, 1472), ..Shape::new(256_000, 50) });
    wire.dial(ONE_KNOCK).await.unwrap_err();
    wire.dial(Effort::FULL).await.unwrap();
    wire.dial(ONE_KNOCK).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_line_that_passes_only_knocks_is_not_flooded_with_handshakes() {
    let wire = Wire::new(Shape { sizes: (0, 1000), ..Shape::new(256_000, 50) });
    let began = Instant::now();
    while began.elapsed() < SECOND * 6 * 3600 {
        assert!(wire.dial(ONE_KNOCK).await.unwrap_err().message().contains("small UDP packets"));
        sleep(SECOND).await;
    }
    assert!(wire.bytes() < 2_400_000 / 4, "{}", wire.bytes());
}

#[tokio::test(start_paused = true)]
async fn a_stranger_gets_no_more_than_it_sent_and_bounded_time() {
    let wire = Wire::new(Shape::new(256_000, 50));
    let knock = Signal::Knock(7).encode();
    let (answer, longer) = (Signal::Answer(7).encode(), [&knock[..], &[0]].concat());
    for (contents, answered) in
        [(&knock[..], 40), (&knock[..11], 0), (&longer, 0), (&answer, 0), (&[], 0)]
    {
        let (before, destination) = (wire.state.lock().sent[HUB], ADDRESSES[HUB]);
        let transmit =
            Transmit { destination, ecn: None, contents, segment_size: None, src_ip: None };
        wire.sockets[SHOP].try_send(&transmit).unwrap();
        sleep(SECOND).await;
        assert_eq!(wire.state.lock().sent[HUB] - before, answered, "{contents:?}");
    }
    let claim = [&b"12345678trip"[..], &[0xfe, 0xff]].concat();
    assert_eq!(Estimate::from_id(&claim).allowance(), Duration::from_millis(82_500));
}

#[tokio::test(start_paused = true)]
async fn word_of_a_start_is_heard_and_checks_the_link_at_once() {
    let shape = Shape::new(256_000, 50);
    let wire = Wire::new(shape);
    let [shop, _hub] = wire.link(METERED).await;
    sleep(SECOND * 10).await;
    let mut starts = wire.endpoints[SHOP].starts();
    wire.endpoints[HUB].tell_started(id(1), &ADDRESSES[SHOP].to_string()).await;
    assert_eq!(starts.recv().await, Ok(id(1)));
    wire.reshape(shape.cut());
    shop.line.doubt();
    timeout(SECOND * 8, shop.ended).await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn patience_lasts_while_bytes_move_and_no_longer() {
    let wire = Wire::new(Shape::new(4800, 700));
    let [shop, hub] = wire.link(PLAIN).await;
    shop.connection.open_uni().await.unwrap().write_all(&[0; 60_000]).await.unwrap();
    let read = async { hub.connection.accept_uni().await.unwrap().read_to_end(60_000).await };
    assert!(while_moving(&hub.connection, SECOND * 10, read).await.is_some());
    let began = Instant::now();
    assert!(
        while_moving(&hub.connection, SECOND * 10, hub.connection.accept_uni()).await.is_none()
    );
    assert!(began.elapsed() < SECOND * 40, "{:?}", began.elapsed());
}
