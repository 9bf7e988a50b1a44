//! Writes what the flight recorder holds as an ordinary trace, with a stream for each drain.

use std::collections::BTreeMap;
use std::io;

use ringtrace_trace::format::{Kind, Stream, TraceFile};
use ringtrace_trace::{Catalog, ProcessId};

use super::log::{Content, Items};

/// What a drain that is still at work adds to a flight snapshot.
pub struct Part {
    pub(super) lane: u64,
    /// Its items after this one may refer to names that the catalog lacks.
    pub(super) last_item: u64,
    pub(super) catalog: Catalog,
    /// An empty chunk for each thread with open calls: one that has long been waiting has no other left.
    pub(super) open_calls: Vec<Vec<u8>>,
}

/// `remarks` holds notes that belong to no one process.
pub(super) fn write(
    items: &Items,
    parts: Vec<Part>,
    remarks: Option<&Catalog>,
    file: &TraceFile,
) -> io::Result<()> {
    let mut parts: BTreeMap<u64, Part> = parts.into_iter().map(|part| (part.lane, part)).collect();
    for item in &items.queue {
        if let Content::ProcessEnded(catalog) = &item.content {
            let catalog = Catalog::clone(catalog);
            parts.insert(
                item.lane,
                Part { lane: item.lane, last_item: item.number, catalog, open_calls: Vec::new() },
            );
        }
    }
    if let Some(Part { catalog, .. }) = parts.values_mut().next().filter(|_| items.overwritten > 0) {
        let process = catalog.processes().next().map_or(ProcessId::NONE, |(id, _)| id);
        let count = items.overwritten;
        let text = format!(
            "This is the latest part of a flight recording; {count} earlier events were overwritten."
        );
        catalog.add_advice(process, text);
    }

    let mut streams: BTreeMap<u64, (Part, Stream)> =
        parts.into_iter().map(|(lane, part)| (lane, (part, Stream::new(file.clone())))).collect();
    for item in &items.queue {
        if let Content::Chunk { kind, payload, .. } = &item.content
            && let Some((part, stream)) =
                streams.get_mut(&item.lane).filter(|(part, _)| item.number <= part.last_item)
        {
            stream.write(&part.catalog, *kind, payload)?;
        }
    }
    for (part, stream) in streams.values_mut() {
        part.open_calls.iter().try_for_each(|payload| stream.write(&part.catalog, Kind::Events, payload))?;
    }
    streams.values_mut().try_for_each(|(part, stream)| stream.end(&part.catalog, false))?;
    remarks.map_or(Ok(()), |remarks| Stream::new(file.clone()).end(remarks, false))?;
    file.end()
}
