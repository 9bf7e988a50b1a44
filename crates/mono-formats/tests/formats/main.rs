//! Tests that need no Mono. Those against Mono's own tools are with the `ringtrace` program.

mod aot;
mod mlpd_reader;
mod mlpd_writer;

use std::io;

use proptest::test_runner::{Config, RngSeed};
use ringtrace_mono_formats::mlpd;
use ringtrace_trace::{Batch, Catalog, Error, Event, ManagedEvent, Sink, StackId};

fn seeded() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() }
}

/// Events with their ids spelled out, so that two catalogs can be compared.
#[derive(Default)]
struct Transcript {
    /// The time, the thread's system id and the event.
    events: Vec<(u64, u64, String)>,
    /// Each with the number of events before it.
    watermarks: Vec<(u64, usize)>,
    catalog: Catalog,
}

impl Transcript {
    fn of(file: &[u8]) -> Result<Self, Error> {
        let (mut transcript, mut catalog) = (Self::default(), Catalog::default());
        mlpd::read_more(file, &mut catalog, &mut transcript)?;
        Ok(Self { catalog, ..transcript })
    }

    fn lines(&self) -> Vec<&str> {
        self.events.iter().map(|(_, _, line)| line.as_str()).collect()
    }

    fn problems(&self) -> String {
        let problems = self.catalog.notes().iter().filter(|note| note.is_problem);
        problems.map(|note| note.text.as_str()).collect()
    }
}

impl Sink for Transcript {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let thread = catalog.thread(batch.thread()).os_id;
        self.events.extend(batch.iter().map(|(time, event)| (time, thread, spell(catalog, event))));
        Ok(())
    }

    fn watermark(&mut self, _: &Catalog, _: ringtrace_trace::ProcessId, time: u64) -> io::Result<()> {
        self.watermarks.push((time, self.events.len()));
        Ok(())
    }
}

fn spell(catalog: &Catalog, event: Event<'_>) -> String {
    let method = |id| &catalog.method(id).name;
    let class = |id| &catalog.class(id).name;
    let frames = |id: StackId| catalog.frames(id).map(|id| method(id).as_str()).collect::<Vec<_>>().join("<");
    match event {
        Event::Enter(id) => format!("enter {}", method(id)),
        Event::Alloc { address, size, class: id, stack } => {
            format!("alloc {} {address:#x} {size} {}", class(id), frames(stack))
        }
        Event::Sample { thread, stack, .. } => {
            format!("sample {} {}", catalog.thread(thread).os_id, frames(stack))
        }
        Event::Counter { counter, value } => format!("count {} {value}", catalog.counter(counter).name),
        Event::CounterFloat { counter, value } => {
            format!("measure {} {value}", catalog.counter(counter).name)
        }
        Event::Managed(event) => match event {
            ManagedEvent::Jit { method: id, code_address, .. } => {
                format!("jit {} {code_address:#x}", method(id))
            }
            ManagedEvent::ClassLoaded { class: id } => format!("load class {}", class(id)),
            ManagedEvent::VtableLoaded { class: id, .. } => format!("load vtable {}", class(id)),
            ManagedEvent::Image { image, is_unload } => {
                format!("image {} {is_unload}", catalog.image(image).name)
            }
            ManagedEvent::Assembly { name, .. } => format!("assembly {name}"),
            ManagedEvent::Throw { stack, .. } => format!("throw {}", frames(stack)),
            ManagedEvent::Clause { method: id, kind, .. } => format!("clause {kind} {}", method(id)),
            ManagedEvent::Monitor { class: id, action, .. } => format!("monitor {action} {}", class(id)),
            ManagedEvent::HeapObject { class: id, address, size, references, .. } => {
                format!("object {} {address:#x} {size} {references:x?}", class(id))
            }
            other => format!("{other:x?}"),
        },
        other => format!("{other:?}"),
    }
}
