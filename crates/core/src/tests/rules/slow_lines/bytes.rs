//! What messages cost on the line.

use super::*;

fn xml(bytes: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let line = || {
        format!(
            "<line><sku>{}</sku><quantity>{}</quantity></line>",
            random.u32(..99_999),
            random.u8(..9)
        )
    };
    std::iter::repeat_with(line).flat_map(String::into_bytes).take(bytes).collect()
}

/// The bytes that messages take from the source to the router and, for those in transit, onward.
fn cost(host: HostId, kbit: u64, queue: &str, drafts: Vec<Draft>) -> u64 {
    let mut world = with_line(host, kbit, 300);
    let (before, count) = (world.bytes_between(R, host), drafts.len());
    let sends = drafts.iter().map(|draft| send(&format!("{queue}@b"), draft.clone()));
    send_all(&mut world, A, sends.collect(), queue == "paid");
    time_until(&mut world, B, queue, count);
    world.wait(SECOND * 30);
    let arrived = world.peek_all(B, queue);
    assert!(arrived.iter().map(|it| it.body()).eq(drafts.iter().map(|it| &it.body)));
    world.bytes_between(R, host) - before
}

#[test]
fn text_is_compressed_and_noise_grows_only_by_its_headers() {
    for kbit in [10, 64, 100_000] {
        let (text, other) = (
            cost(A, kbit, "plain", vec![xml(96_000).into()]),
            cost(A, kbit, "plain", vec![noise(96_000).into()]),
        );
        assert!(text < 20_000 && other < 110_000, "{text} and {other} at {kbit} kbit/s");
    }
}

#[test]
fn one_message_is_never_compressed_with_the_help_of_another() {
    let secret = || Draft::new(noise(150)).label("4111 1111 1111 1111, valid until 01/31");
    let guess =
        Draft::new(noise(151)[..150].to_vec()).label("5500-0000-0000-0004;-EXPIRES-ON-12-29!");
    assert_eq!(
        cost(A, 64, "plain", vec![secret(), secret()]),
        cost(A, 64, "plain", vec![secret(), guess])
    );
}

#[test]
fn small_messages_in_bulk_take_little_more_than_their_bodies() {
    let bodies = noise(200 * 500);
    let drafts: Vec<Draft> = bodies.chunks(200).map(|body| body.to_vec().into()).collect();
    // The rest of 300 bytes is for QUIC's acknowledgments, which are not simulated.
    for (queue, most) in [("plain", 255), ("paid", 285)] {
        for host in [A, B] {
            let each = cost(host, 64, queue, drafts.clone()) / 500;
            assert!(each <= most, "{each} bytes for {queue} on the line of {host}");
        }
    }
}
