//! The reader, on files that are put together here byte by byte.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use ringtrace_mono_formats::mlpd;
use ringtrace_trace::{Catalog, Ending};

use crate::{Transcript, seeded};

const HEADER_SIZE: usize = 38 + 3 * 8;
const HEAD_SIZE: usize = 48;

fn header(version: u8) -> Vec<u8> {
    let mut bytes = vec![0x01, 0x5a, 0x50, 0x4d, 3, 0, version, 8];
    bytes.resize(38, 0);
    bytes.extend(b"\x04\0\0\0log\0\x04\0\0\0cpu\0\x04\0\0\0sys\0");
    bytes
}

/// All bases but the time are 0, so small numbers in `events` stand for themselves.
fn buffer(thread: u64, time: u64, events: &[&[u8]]) -> Vec<u8> {
    let events = events.concat();
    let head = [0x4d50_4c01 | (events.len() as u64) << 32, time, 0, 0, thread, 0];
    [head.map(u64::to_le_bytes).as_flattened(), &events].concat()
}

fn file(buffers: &[Vec<u8>]) -> Vec<u8> {
    [header(17), buffers.concat()].concat()
}

/// Methods 1, 2 and 3.
fn methods() -> Vec<u8> {
    buffer(9, 1, &[b"\x43\0\x01\0\0T:A ()\0", b"\x43\0\x01\0\0T:B ()\0", b"\x43\0\x01\0\0T:C ()\0"])
}

/// The same run as each version spells it.
fn every_event(version: u8) -> Vec<u8> {
    let since = |first: u8, new: &'static [u8], old: &'static [u8]| if version >= first { new } else { old };
    let events = [
        since(16, b"\x22\x01\x02\x05/a/App.exe\0mvid\0", b"\x22\x01\x02\x05/a/App.exe\0"),
        since(14, b"\x22\x01\x03\x06\x05App, Version=1\0", b"\x22\x01\x03\x06App, Version=1\0"),
        b"\x22\x01\x01\x07\x05T\0",
        since(15, b"\x22\x01\x07\x08\0\x07", b""),
        b"\x43\x01\x01\x20\x10T:A ()\0",
        since(15, b"\x10\x01\x08\x02\x18\x01\0", b"\x10\x01\x07\x02\x18\x01\0"),
        since(14, b"\x14\x01\x02\0\0\0", b"\x14\x01\x02\0\0"),
        since(14, b"\x85\x01\x01\x02\x01\0\x05\x01\x02\x02", b"\x95\x01\x02\x01\0\x25\x01\x02"),
        b"\x06\x01",
        since(
            15,
            b"\x36\x01\x01\0\x02",
            since(14, b"\x36\x01\x01\x09\x02\x81\x02\0", b"\x36\x01\x01\x09\x02\x81\0"),
        ),
        since(15, b"\x26\x01\x02\x08\x18", b"\x26\x01\x02\x07\x18"),
        since(16, b"\x01\x01\x10\x02", b"\x01\x10\x02"),
        b"\x16\x01",
        since(14, b"\x07\x01\x01\x01\x24\0", b"\x07\x01\x01\x01\x01\x24\0"),
        since(14, b"\x18\x01\x05\x30\x08stub\0", b"\x18\x01\x06\x30\x08stub\0"),
        since(
            15,
            b"\x37\x01\x01\x80\x02hits\0\x03\0\x80\x80\x80\x80\x01\x01",
            b"\x37\x01\x01\x80\x02hits\0\x03\0\0\x01",
        ),
        b"\x47\x01\x01\x03\x07\0\x47\x01\x01\x03\x7e\0",
        since(
            16,
            b"",
            b"\x27\x01\x01\x02\x03libc\0\x09\x01a\0b\0c\0\x01\x02\x03\x19\x01a\0b\0c\0d\0e\0\x01\x02\x03",
        ),
        since(16, b"", b"\x29\x01\x01\x02\x03\x04\x05\x39\x01a\0b\0\x01\x02\x03"),
        b"\x21\x01\x40",
    ];
    [header(version), buffer(1, 100, &events)].concat()
}

#[test]
fn every_version_gives_the_same_events() {
    for version in 13..=17 {
        let read = Transcript::of(&every_event(version)).unwrap();
        assert_eq!(read.problems(), "", "version {version}");
        let lines: Vec<_> = read.lines().into_iter().filter(|line| *line != "load vtable T").collect();
        let expected = [
            "image App false",
            "load class T",
            "jit T:A () 0x20",
            "sample 1 T:A ()",
            "count hits 7",
            "count hits 5",
            "assembly App, Version=1",
            "alloc T 0x10 24 T:A ()",
            "clause 2 T:A ()",
            "monitor 1 T",
            "monitor 2 T",
            "HeapBegin",
            "GcRoots { pairs: [0, 10] }",
            "object T 0x10 24 [10, 10]",
            "HeapEnd",
            "CodeBuffer { kind: 5, address: 30, size: 8, name: \"stub\" }",
            "GcResize { bytes: 40 }",
        ];
        assert_eq!(lines, expected, "version {version}");
        let (_, method) = read.catalog.methods().next().unwrap();
        assert_eq!(read.catalog.image(method.image).name, "App");
    }
}

/// A 32-bit Mono takes differences in 32 bits, so they wrap around, and may sign-extend a base.
#[test]
fn four_byte_pointers_wrap_at_their_width() {
    let mut bytes = header(17);
    bytes[7] = 4;
    // In the next buffer these come from bases in the upper half of memory.
    let definitions: [&[u8]; 4] = [
        b"\x43\0\x10\0\0T:A ()\0",
        b"\x22\0\x01\x07\0T\0",
        b"\x22\0\x07\x08\0\x07",
        b"\x37\0\x01\x80\x02word\0\x02\0\x80\x80\x80\x80\x04\x01",
    ];
    bytes.extend(buffer(9, 1, &definitions));
    // A word-sized counter rises by 2^31 - 1 and then by 1.
    let counts = b"\x47\x01\x01\x02\xff\xff\xff\xff\x07\0\x47\x01\x01\x02\x01\0";
    let mut events = buffer(1, 10, &[b"\x23\x01\x20", b"\x00\x01\x18\x02\x10", counts]);
    for (offset, base) in [(16, 0xffff_fff0u64), (24, 0xffff_ffff_f000_0000), (40, 0xffff_fff0)] {
        events[offset..offset + 8].copy_from_slice(&base.to_le_bytes());
    }
    bytes.extend(events);
    let read = Transcript::of(&bytes).unwrap();
    let mut used: Vec<_> = read.lines().into_iter().filter(|line| !line.starts_with("load")).collect();
    used.sort_unstable();
    let expected =
        ["alloc T 0x80000010 16 T:A ()", "count word -2147483648", "count word 2147483647", "enter T:A ()"];
    assert_eq!((used, read.problems().as_str()), (expected.into(), ""));
}

#[test]
fn other_versions_are_refused() {
    for version in [12, 18] {
        let error = Transcript::of(&every_event(version)).err().unwrap().to_string();
        assert!(error.contains(&format!("version at offset 6 is {version}")), "{error}");
    }
}

#[test]
fn ids_may_be_defined_after_their_use_and_again_later() {
    let read = Transcript::of(&file(&[
        buffer(1, 10, &[b"\x23\x01\x01", b"\x00\x01\x08\x02\x10"]),
        buffer(2, 5, &[b"\x22\x01\x07\x08\0\x07"]),
        buffer(3, 4, &[b"\x22\x01\x01\x07\0First\0"]),
        methods(),
        buffer(1, 20, &[b"\x22\x01\x01\x07\0Second\0", b"\x00\x01\x08\x04\x10"]),
    ]))
    .unwrap();
    let used: Vec<_> = read.lines().into_iter().filter(|line| !line.starts_with("load")).collect();
    assert_eq!(used, ["enter T:A ()", "alloc First 0x10 16 T:A ()", "alloc Second 0x20 16 T:A ()"]);
    assert_eq!(read.problems(), "");
}

#[test]
fn an_undefined_id_is_named_with_its_offset() {
    let read = Transcript::of(&file(&[buffer(1, 10, &[b"\x21\x01\x01", b"\x23\x01\x2a"])])).unwrap();
    assert_eq!(read.lines()[1], "enter [undefined method 0x2a]");
    assert!(read.problems().contains(&format!("method 0x2a, at offset {}", HEADER_SIZE + HEAD_SIZE + 3)));
}

#[test]
fn leaves_are_paired() {
    // Enter A and B; unwind C, which was never entered; leave A.
    let calls = buffer(1, 10, &[b"\x23\x01\x01", b"\x23\x01\x01", b"\x33\x01\x01", b"\x13\x01\x7e"]);
    let read = Transcript::of(&file(&[methods(), calls])).unwrap();
    assert_eq!(read.lines(), ["enter T:A ()", "enter T:B ()", "Leave(Unseen)", "Leave(Return)"]);
    assert!(read.catalog.notes()[0].text.contains("1 leave without an enter"));
}

#[test]
fn a_reused_thread_id_is_a_new_thread_and_names_go_by_time() {
    let life = |time| buffer(1, time, &[b"\x22\0\x05\x01", b"\x42\x05\x05\x01"]);
    let names = buffer(2, 12, &[b"\x02\0\x05\x01first\0", b"\x02\x07\x05\x01second\0"]);
    let read = Transcript::of(&file(&[life(10), names, life(20)])).unwrap();
    let names: Vec<_> = read.catalog.threads().map(|(_, thread)| thread.name.as_str()).collect();
    assert_eq!(names, ["first", "second"]);
}

#[test]
fn gzip_may_have_several_members_or_be_cut() {
    let plain = every_event(17);
    let pack = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let packed = [pack(&plain[..70]), pack(&plain[70..])].concat();
    assert!(mlpd::is_mlpd(&packed));
    assert_eq!(Transcript::of(&packed).unwrap().events, Transcript::of(&plain).unwrap().events);
    let cut = Transcript::of(&packed[..packed.len() - 20]).unwrap();
    assert!(cut.problems().contains("gzip stream is cut short"), "{}", cut.problems());
    assert!(Transcript::of(&pack(b"something else")).err().unwrap().to_string().contains("no MLPD file"));
}

#[test]
fn every_cut_is_noticed() {
    let whole = every_event(17);
    for length in 0..whole.len() {
        let said = match Transcript::of(&whole[..length]) {
            Ok(read) => {
                assert_eq!(read.catalog.processes().next().unwrap().1.ending, Ending::Unknown);
                read.problems()
            }
            Err(error) => error.to_string(),
        };
        assert!(said.contains("cut short"), "at {length}: {said}");
    }
    assert_eq!(
        Transcript::of(&whole[..whole.len() - 1]).unwrap().lines().last().unwrap()[..10],
        *"CodeBuffer"
    );
}

#[test]
fn a_runtime_that_never_shut_down_is_a_cut() {
    let (up, down) = (buffer(1, 1, &[b"\x22\0\x04\0"]), buffer(1, 2, &[b"\x42\0\x05\x01"]));
    assert!(Transcript::of(&file(std::slice::from_ref(&up))).unwrap().problems().contains("cut short"));
    assert_eq!(Transcript::of(&file(&[up, down])).unwrap().problems(), "");
}

#[test]
fn bad_lengths_are_refused_with_their_offset() {
    let error = |bytes: &[u8]| Transcript::of(bytes).err().unwrap().to_string();
    let with_length_at = |offset: usize| {
        let mut bytes = every_event(17);
        bytes[offset..offset + 4].copy_from_slice(&0xffff_fff0_u32.to_le_bytes());
        bytes
    };
    assert!(error(&with_length_at(38)).contains("text at offset 38 claims a length of 4294967280"));
    assert!(
        error(&with_length_at(HEADER_SIZE + 4)).contains(&format!("buffer at offset {HEADER_SIZE} claims"))
    );
    let moves = file(&[buffer(1, 1, &[b"\x31\0\xff\xff\xff\xff\xff\xff\x01"])]);
    assert!(error(&moves).contains(&format!("offset {} has a list", HEADER_SIZE + HEAD_SIZE)));
}

#[test]
fn damage_costs_only_the_rest_of_its_buffer() {
    let damaged = buffer(1, 1, &[b"\x21\0\x01", b"\x0f\0", b"\x21\0\x02"]);
    let read = Transcript::of(&file(&[damaged, buffer(1, 2, &[b"\x21\0\x03"])])).unwrap();
    assert_eq!(read.lines(), ["GcResize { bytes: 1 }", "GcResize { bytes: 3 }"]);
    assert!(
        read.problems().contains(&format!("offset {} has the unknown tag 0x0f", HEADER_SIZE + HEAD_SIZE + 3))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..seeded() })]

    #[test]
    fn whatever_can_be_read_can_be_written_and_read_again(
        version in 13..=17u8,
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
    ) {
        let mut bytes = every_event(version);
        changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes[8..]) = *byte);
        let (mut catalog, mut written) = (Catalog::default(), Vec::new());
        let mut writer = mlpd::Writer::new(&mut written, mlpd::WriterOptions::default());
        if mlpd::read_more(bytes.as_slice(), &mut catalog, &mut writer).is_ok() {
            ringtrace_trace::Sink::finish(&mut writer, &catalog).unwrap();
            drop(writer);
            prop_assert_eq!(Transcript::of(&written).unwrap().problems(), "");
        }
    }
}
