//! A name or id that is accepted is shown in a form that means the same.

#![no_main]

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use postroad_model::{
    ComputerId, CorrelationId, Destinations, LookupId, MessageId, Principal, QueueName, Timestamp,
    TraceContext, User,
};

fn check<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(text: &str) {
    if let Ok(parsed) = text.parse::<T>() {
        assert_eq!(parsed.to_string().parse::<T>().unwrap(), parsed);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = &String::from_utf8_lossy(input);
    check::<QueueName>(text);
    check::<Destinations>(text);
    check::<User>(text);
    check::<Principal>(text);
    check::<ComputerId>(text);
    check::<MessageId>(text);
    check::<CorrelationId>(text);
    check::<LookupId>(text);
    check::<Timestamp>(text);
    check::<TraceContext>(text);
});
