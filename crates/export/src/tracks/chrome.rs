//! Chrome's trace event JSON.

use std::io::{self, BufWriter, Write};

use ringtrace_trace::{Catalog, MethodId, ThreadId, slot};
use serde_json::json;

use super::numbering::Numbering;
use super::{At, Detail, Details, Kind, Label, Number, Series, TrackFormat};
use crate::BUFFER_BYTES;
use crate::facts;

pub(crate) struct Chrome<W: Write> {
    out: BufWriter<W>,
    has_begun: bool,
    numbering: Numbering,
    /// Each method's name, quoted once.
    names: Vec<String>,
    /// Each thread's `pid` and `tid` keys, written once.
    places: Vec<String>,
    futures: u64,
}

impl<W: Write> Chrome<W> {
    pub fn new(out: W) -> Self {
        Self {
            out: BufWriter::with_capacity(BUFFER_BYTES, out),
            has_begun: false,
            numbering: Numbering::default(),
            names: Vec::new(),
            places: Vec::new(),
            futures: 0,
        }
    }

    fn separate(&mut self) -> io::Result<()> {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        self.out.write_all(if is_first { b"{\"traceEvents\":[\n" } else { b",\n" })
    }

    /// Starts an event, and leaves its object open.
    fn open(&mut self, phase: u8, at: At) -> io::Result<()> {
        self.separate()?;
        self.out.write_all(b"{\"ph\":\"")?;
        self.out.write_all(&[phase])?;
        let place = slot(&mut self.places, at.thread.index());
        if place.is_empty() || at.thread == ThreadId::NONE {
            let pid = self.numbering.pid(at.catalog, at.process);
            *place = format!(r#"","pid":{pid},"tid":{},"ts":"#, self.numbering.tid(at.catalog, at.thread));
        }
        self.out.write_all(place.as_bytes())?;
        // Microseconds, from whole numbers so that no nanosecond is rounded away.
        self.out.write_all(itoa::Buffer::new().format(at.time_ns / 1000).as_bytes())?;
        let digit = |place: u64| b'0' + (at.time_ns / place % 10) as u8;
        self.out.write_all(&[b'.', digit(100), digit(10), digit(1)])
    }

    fn name(&mut self, catalog: &Catalog, kind: Kind, label: Label) -> io::Result<()> {
        self.out.write_all(b",\"cat\":\"")?;
        self.out.write_all(kind.name().as_bytes())?;
        self.out.write_all(b"\",\"name\":")?;
        match label {
            Label::Text(text) => Ok(serde_json::to_writer(&mut self.out, text)?),
            Label::Method(method) => {
                let name = slot(&mut self.names, method.index());
                if name.is_empty() {
                    *name = serde_json::to_string(&catalog.method(method).name)?;
                }
                self.out.write_all(name.as_bytes())
            }
        }
    }

    fn close(&mut self, details: &Details) -> io::Result<()> {
        for (index, (name, detail)) in details.iter().enumerate() {
            self.out.write_all(if index == 0 { b",\"args\":{" } else { b"," })?;
            serde_json::to_writer(&mut self.out, name)?;
            self.out.write_all(b":")?;
            match detail {
                Detail::Integer(value) => serde_json::to_writer(&mut self.out, value)?,
                Detail::Text(text) => serde_json::to_writer(&mut self.out, text)?,
            }
        }
        self.out.write_all(if details.is_empty() { b"}" } else { b"}}" })
    }

    fn metadata(&mut self, key: &str, pid: i32, tid: i32, name: &str) -> io::Result<()> {
        self.separate()?;
        let event = json!({"ph": "M", "pid": pid, "tid": tid, "name": key, "args": {"name": name}});
        Ok(serde_json::to_writer(&mut self.out, &event)?)
    }
}

impl<W: Write + Send> TrackFormat for Chrome<W> {
    const LIMIT: (&str, u64) = ("a viewer of Chrome's JSON", 2_000_000);

    fn begin(&mut self, at: At, kind: Kind, label: Label) -> io::Result<()> {
        self.open(b'B', at)?;
        self.name(at.catalog, kind, label)?;
        self.close(&[])
    }

    fn end(&mut self, at: At, _: Label, details: &Details) -> io::Result<()> {
        self.open(b'E', at)?;
        self.close(details)
    }

    fn instant(&mut self, at: At, kind: Kind, label: Label, details: &Details) -> io::Result<()> {
        self.open(b'i', at)?;
        self.name(at.catalog, kind, label)?;
        self.out.write_all(if at.thread == ThreadId::NONE { br#","s":"g""# } else { br#","s":"t""# })?;
        self.close(details)
    }

    fn future(&mut self, start: At, end: At, method: MethodId, details: &Details) -> io::Result<()> {
        self.futures += 1;
        for (phase, at, details) in [(b'b', start, details), (b'e', end, &[])] {
            self.open(phase, at)?;
            self.name(at.catalog, Kind::Future, Label::Method(method))?;
            write!(self.out, r#","id":"{:#x}""#, self.futures)?;
            self.close(details)?;
        }
        Ok(())
    }

    fn flow(&mut self, at: At, id: u64, is_first: bool) -> io::Result<()> {
        self.open(if is_first { b's' } else { b't' }, at)?;
        self.name(at.catalog, Kind::Flow, Label::Text("flow"))?;
        write!(self.out, r#","id":"{id:#x}"}}"#)
    }

    fn point(&mut self, at: At, series: Series, value: Number) -> io::Result<()> {
        self.open(b'C', at)?;
        write!(
            self.out,
            r#","name":{},"args":{{"value":{}}}}}"#,
            json!(series.name(at.catalog)),
            json!(value)
        )
    }

    fn finish(&mut self, catalog: &Catalog, problems: &[String]) -> io::Result<()> {
        for (process, _) in catalog.processes() {
            if self.numbering.has_process(process) {
                let pid = self.numbering.pid(catalog, process);
                self.metadata("process_name", pid, 0, facts::program_name(catalog, process))?;
            }
        }
        for (id, thread) in catalog.threads() {
            if self.numbering.has_thread(id) {
                let (pid, tid) =
                    (self.numbering.pid(catalog, thread.process), self.numbering.tid(catalog, id));
                self.metadata("thread_name", pid, tid, facts::thread_name(catalog, id))?;
            }
        }
        if !self.has_begun {
            self.separate()?;
        }
        let about = json!({"complete": problems.is_empty(), "problems": problems});
        writeln!(self.out, "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{about}}}")?;
        self.out.flush()
    }
}
