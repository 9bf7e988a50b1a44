//! The trace behind the page: its index, which may still be growing, and the reading that each question takes.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, Weak, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hyper::body::Bytes;
use ringtrace_analysis::{Analysis, Config, Selection, Selector};
use ringtrace_export::timeline::{Index, Indexer, ReadExcerpt};
use ringtrace_export::{Limits, Page};
use ringtrace_trace::format::{Chunk, Excerpt, Wanted};
use ringtrace_trace::{Batch, Catalog, ProcessId, Reader, Sink, ThreadId};
use serde_json::{Value, json};

use super::sidecar::Sidecar;
use super::trace_file::{Cursor, Fingerprint, TraceFile};
use crate::input::{Frames, Growing, is_being_written};
use crate::terminal;

/// How often the page gets to see more, while a trace is indexed or written.
const REFRESH: Duration = Duration::from_millis(500);

/// Whoever waits for an answer.
pub struct Asker(Weak<()>);

impl Asker {
    /// It waits for as long as the first is kept.
    pub fn new() -> (Arc<()>, Self) {
        let waiting = Arc::new(());
        let asker = Self(Arc::downgrade(&waiting));
        (waiting, asker)
    }
}

/// Stops reading once nobody waits.
struct ForAsker<'a>(&'a Asker, &'a mut dyn Sink);

impl Sink for ForAsker<'_> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.0.0.upgrade().ok_or_else(|| io::Error::other("nobody waits for the answer"))?;
        self.1.events(catalog, batch)
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.1.watermark(catalog, process, time_ns)
    }

    fn wants_earlier_events(&self) -> bool {
        self.1.wants_earlier_events()
    }
}

#[derive(Default)]
struct Known {
    index: Index,
    catalog: Catalog,
    /// Once it is indexed to its end.
    finished: Option<Fingerprint>,
    failure: Option<String>,
}

pub struct Opened {
    trace: TraceFile,
    /// `None` for a converted trace.
    sidecar: Option<Sidecar>,
    frames: Frames,
    known: RwLock<Known>,
    whole_page: OnceLock<Bytes>,
}

impl Opened {
    /// Returns as soon as the file is seen to be a trace. Indexing goes on in the background.
    pub fn open(path: &Path, frames: Frames) -> Result<Arc<Self>> {
        let trace = TraceFile::open(path)?;
        let (fingerprint, is_growing) = (trace.fingerprint()?, is_being_written(&trace.file));
        let sidecar = (!trace.is_converted).then(|| Sidecar::of(path));
        let kept = sidecar.as_ref().filter(|_| !is_growing).and_then(|sidecar| sidecar.load(&fingerprint));
        let opened =
            Arc::new(Self { trace, sidecar, frames, known: RwLock::default(), whole_page: OnceLock::new() });
        let name = path.display().to_string();
        if let Some((index, page)) = kept {
            let mut known = Known { index, finished: Some(fingerprint), ..Known::default() };
            let no_events = opened.excerpt(&known, &Wanted { times: &|_| None, heaps_until_ns: None })?;
            opened.reader(no_events).read_more(&mut known.catalog, &mut Indexer::default()).context(name)?;
            *opened.known.write().unwrap_or_else(PoisonError::into_inner) = known;
            page.filter(|_| opened.shares_page()).map(|page| opened.whole_page.set(page.into()));
            return Ok(opened);
        }
        let ((started, has_started), shared) = (mpsc::channel(), Arc::clone(&opened));
        std::thread::spawn(move || shared.make_index(is_growing, started));
        has_started.recv()?.context(name)?;
        Ok(opened)
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only the page with the usual flags is kept in the sidecar.
    fn shares_page(&self) -> bool {
        !self.frames.library_frames && !self.frames.full_names
    }

    fn make_index(&self, is_growing: bool, started: mpsc::Sender<Result<()>>) {
        let mut sink = Publisher {
            opened: self,
            indexer: Indexer::default(),
            published_at: Instant::now(),
            started: Some(started),
        };
        let mut catalog = Catalog::default();
        let mut read = || -> Result<Fingerprint> {
            if is_growing {
                let reader = Reader::new(Growing(self.trace.file.try_clone()?)).following();
                self.trace.prepare(reader).read_more(&mut catalog, &mut sink)?;
                return Ok(self.trace.fingerprint()?);
            }
            let fingerprint = self.trace.fingerprint()?;
            self.trace
                .prepare(Reader::new(self.trace.cursor()).looking_ahead())
                .read_more(&mut catalog, &mut sink)?;
            Ok(fingerprint)
        };
        match (read(), sink.started.take()) {
            (Err(error), Some(started)) => _ = started.send(Err(error)),
            (Err(error), None) => {
                terminal::error(format_args!("{error:#}"));
                self.known.write().unwrap_or_else(PoisonError::into_inner).failure =
                    Some(format!("{error:#}"));
            }
            (Ok(fingerprint), started) => {
                sink.publish(&catalog, Some(fingerprint));
                self.save(None);
                started.map(|started| started.send(Ok(())));
            }
        }
    }

    fn save(&self, page: Option<&[u8]>) {
        let known = self.known();
        let Some((sidecar, fingerprint)) = self.sidecar.as_ref().zip(known.finished.clone()) else { return };
        let save = || {
            sidecar.save(
                fingerprint,
                self.trace.file.metadata()?.permissions(),
                &known.index.to_bytes()?,
                page,
            )
        };
        if let Err(error) = save()
            && page.is_none()
        {
            terminal::note(format_args!("the index is not kept for next time: {error:#}"));
        }
    }

    pub fn status(&self) -> Value {
        let known = self.known();
        let phase = match known.finished {
            Some(_) => "ready",
            None if is_being_written(&self.trace.file) => "recording",
            None => "indexing",
        };
        json!({
            "phase": phase,
            "failure": known.failure,
            "read": known.index.contents.end(),
            "length": self.trace.file.metadata().map_or(0, |about| about.len()),
            "duration": known.index.duration_ns(&known.catalog),
        })
    }

    fn excerpt(&self, known: &Known, wanted: &Wanted<'_>) -> io::Result<Excerpt<Cursor<'_>>> {
        let length = known.finished.as_ref().map_or(known.index.contents.end(), |it| it.length);
        if known.finished.as_ref().is_some_and(|then| self.trace.fingerprint().ok().as_ref() != Some(then)) {
            return Err(io::Error::other("the file has changed; start `ringtrace view` again"));
        }
        Ok(known.index.contents.excerpt(self.trace.cursor(), length, wanted))
    }

    fn reader<'a>(&self, excerpt: Excerpt<Cursor<'a>>) -> Reader<Excerpt<Cursor<'a>>> {
        self.trace.prepare(Reader::of_excerpt(excerpt).looking_ahead())
    }

    /// `question` gets a way to read what the index leaves out.
    pub fn ask_index<T>(
        &self,
        asker: &Asker,
        question: impl FnOnce(&Index, &Catalog, ReadExcerpt<'_>) -> io::Result<T>,
    ) -> Result<T> {
        let known = self.known();
        let read = |wanted: &Wanted<'_>, sink: &mut dyn Sink| {
            self.reader(self.excerpt(&known, wanted)?).read_into(&mut ForAsker(asker, sink))?;
            Ok(())
        };
        Ok(question(&known.index, &known.catalog, &read)?)
    }

    /// The JSON of a page. A `selection` has only a window, and threads by their ids.
    pub fn page(&self, selection: Selection, live_at: Option<Duration>, asker: &Asker) -> Result<Bytes> {
        let known = self.known();
        let is_whole = selection == Selection::default() && live_at.is_none() && known.finished.is_some();
        if let Some(page) = self.whole_page.get().filter(|_| is_whole) {
            return Ok(page.clone());
        }
        ensure!(known.failure.is_none(), "the trace cannot be read to its end");
        let origin_ns = known.catalog.process(ProcessId(1)).start_ns;
        let on_clock = |time: Duration| origin_ns.saturating_add(time.as_nanos() as u64);
        let (from_ns, to_ns) = (selection.from.map_or(0, on_clock), selection.to.map_or(u64::MAX, on_clock));
        // Any thread may stop the world or wake another, so all are read.
        let times = |_: ThreadId| Some((from_ns, to_ns));
        let excerpt = self.excerpt(&known, &Wanted { times: &times, heaps_until_ns: Some(to_ns) })?;
        drop(known);

        let mut config = self.frames.applied_to(Page::configure(Config::default()));
        (config.heap.selection, config.heap.live_at) = (selection.clone(), live_at);
        let (mut analysis, mut catalog) = (Analysis::new(config), Catalog::default());
        let mut reader = self.reader(excerpt);
        if let Some((from, to)) = selection.needed_time() {
            reader = reader.skip_outside(from, to);
        }
        let mut selector = Selector::new(selection, &mut analysis);
        reader.read_more(&mut catalog, &mut ForAsker(asker, &mut selector))?;
        selector.finish(&catalog)?;
        let scope = selector.scope().clone();
        let report = analysis.report(&catalog, &scope);
        let page = Page::new(&report, &catalog, &scope, Limits::SERVER, self.frames.full_names);
        let json = Bytes::from(serde_json::to_vec(&page)?);
        if is_whole && self.whole_page.set(json.clone()).is_ok() && self.shares_page() {
            self.save(Some(&json));
        }
        Ok(json)
    }
}

/// Indexes, and now and then lets the page see how far it has come.
struct Publisher<'a> {
    opened: &'a Opened,
    indexer: Indexer,
    published_at: Instant,
    started: Option<mpsc::Sender<Result<()>>>,
}

impl Publisher<'_> {
    fn publish(&mut self, catalog: &Catalog, finished: Option<Fingerprint>) {
        let known = &mut *self.opened.known.write().unwrap_or_else(PoisonError::into_inner);
        self.indexer.update(catalog, &mut known.index);
        if known.catalog.revision() != catalog.revision() {
            known.catalog.clone_from(catalog);
        }
        (known.finished, self.published_at) = (finished, Instant::now());
        self.started.take().map(|started| started.send(Ok(())));
    }
}

impl Sink for Publisher<'_> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        if self.published_at.elapsed() >= REFRESH {
            self.publish(catalog, None);
        }
        self.indexer.events(catalog, batch)
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        if self.published_at.elapsed() >= REFRESH {
            self.publish(catalog, None);
        }
        self.indexer.watermark(catalog, process, time_ns)
    }

    fn chunk(&mut self, chunk: Chunk) {
        self.indexer.chunk(chunk);
    }
}
