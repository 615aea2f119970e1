//! The parts of an SRMP request are slices of it, in order and apart.

#![no_main]

#[path = "../../../crates/srmp/src/multipart.rs"]
mod multipart;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = multipart::parts(&String::from_utf8_lossy(input), input);
    let Ok(parts) = multipart::parts("multipart/related; boundary=b", input) else { return };
    assert_eq!(multipart::envelope("multipart/related; boundary=b", input), Ok(parts[0].content));
    let mut rest = input.as_ptr_range();
    for part in parts {
        let content = part.content.as_ptr_range();
        assert!(rest.start < content.start && content.end < rest.end, "{}", part.id);
        rest.start = content.end;
    }
});
