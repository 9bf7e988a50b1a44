//! The index that `view` keeps beside a trace.

#![no_main]

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use ringtrace_export::timeline::{CallSearch, Index, Track, Viewport};
use ringtrace_trace::format::Wanted;
use ringtrace_trace::{Catalog, MethodId, Reader, Sink};

const TRACE: &[u8] = include_bytes!("../../tests/data/version-1.rtrace");

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // Packed here, or hardly any change would get past the checksum.
    let mut packer = ZlibEncoder::new(Vec::new(), Compression::none());
    packer.write_all(data).unwrap();
    let Some(index) = Index::from_bytes(&packer.finish().unwrap()) else { return };
    let read = |wanted: &Wanted<'_>, sink: &mut dyn Sink| {
        let excerpt = index.contents.excerpt(Cursor::new(TRACE), TRACE.len() as u64, wanted);
        Reader::of_excerpt(excerpt).on_cores(1).read_into(sink)?;
        Ok(())
    };
    let catalog = Catalog::default();
    index.headings(&catalog);
    let tracks =
        [Track::Calls(1), Track::Marks(1), Track::Futures(1), Track::Counter(1, 1)].map(|it| (it, 8));
    _ = index.picture(
        &catalog,
        &Viewport { from_ns: 1, to_ns: 1 << 40, columns: 100, tracks: tracks.into() },
        &read,
    );
    let search = CallSearch {
        method: MethodId(0),
        thread: None,
        start_ns: 0..=u64::MAX,
        duration_ns: 0..=u64::MAX,
        limit: 3,
    };
    _ = index.find_calls(&catalog, &search, &read);
});
