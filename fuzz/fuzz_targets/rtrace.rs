#![no_main]

use std::time::Duration;

use ringtrace::Reader;
use ringtrace_fuzz::Checked;

/// Makes the checksums right, or hardly any change would get past them.
fn reseal(file: &mut [u8]) -> Option<()> {
    let seal = |bytes: &mut [u8], at: usize, crc: u32| bytes[at..at + 4].copy_from_slice(&crc.to_le_bytes());
    let (header, mut rest) = file.split_at_mut_checked(24)?;
    seal(header, 20, crc32fast::hash(&header[..20]));
    loop {
        let frame = rest.split_off_mut(..28)?;
        let payload = rest.split_off_mut(..u32::from_le_bytes(*frame[16..].first_chunk()?) as usize)?;
        seal(frame, 20, crc32fast::hash(payload));
        seal(frame, 24, crc32fast::hash(&frame[..24]));
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // The header's writer field means nothing to a reader, so it picks the way of reading.
    let (mut file, choice) = (data.to_vec(), data.get(12).copied().unwrap_or(0));
    if choice & 1 == 0 {
        reseal(&mut file);
    }
    let mut reader = Reader::new(&file[..]).on_cores(1);
    if choice & 2 != 0 {
        reader = reader.skip_outside(Duration::from_nanos(u64::from(choice) * 4), Duration::from_micros(1));
    }
    if choice & 4 != 0 {
        reader = reader.looking_ahead();
    }
    let _ = reader.read_into(&mut Checked::default());
});
