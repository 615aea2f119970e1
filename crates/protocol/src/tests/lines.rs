//! Signals, and the terms of a link.

use super::samples::HQ;
use crate::*;

#[test]
fn signals_keep_their_bytes_and_nothing_else_is_taken_for_one() {
    assert_eq!(Signal::Knock(1).encode(), b"\0PR?\x01\0\0\0\0\0\0\0");
    assert_eq!(Signal::Answer(1).encode(), b"\0PR!\x01\0\0\0\0\0\0\0");
    assert_eq!(Signal::Started(HQ).encode(), [&b"\0PR^"[..], HQ.0.as_bytes(), &[0; 108]].concat());
    for signal in
        [Signal::Knock(u64::MAX), Signal::LinkKnock(2), Signal::Answer(0), Signal::Started(HQ)]
    {
        let bytes = signal.encode();
        assert_eq!(Signal::decode(&bytes), Some(signal));
        assert!((0..bytes.len()).all(|length| Signal::decode(&bytes[..length]).is_none()));
        assert_eq!(Signal::decode(&[&bytes[..], &[0]].concat()), None);
    }
}

#[test]
fn the_stricter_terms_hold_and_no_peer_can_ask_for_a_rate_that_stops_the_link() {
    let terms = |metered, rate| LinkTerms { metered, rate };
    for (one, other, both) in [
        (terms(false, None), terms(false, None), terms(false, None)),
        (terms(true, None), terms(false, Some(9600)), terms(true, Some(9600))),
        (terms(false, Some(64_000)), terms(false, Some(9600)), terms(false, Some(9600))),
        (terms(false, Some(0)), terms(false, None), terms(false, Some(LinkTerms::LOWEST_RATE))),
    ] {
        assert_eq!([one.with(other), other.with(one)], [both; 2]);
    }
}
