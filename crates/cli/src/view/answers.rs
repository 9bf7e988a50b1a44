//! The questions that the page asks. `web/source.js` is their other side.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use hyper::body::Bytes;
use ringtrace_analysis::Selection;
use ringtrace_export::timeline::{CallSearch, Track, Viewport};
use ringtrace_trace::MethodId;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::listing::listing;
use super::opened::{Asker, Opened};

const MAX_COLUMNS: u64 = 4096;
const MAX_LANES: usize = 200;
const CALLS_AT_ONCE: usize = 50;

/// Times are nanoseconds since the start of the trace. Each question reads the fields that it needs.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Query {
    from: Option<u64>,
    to: Option<u64>,
    thread: Option<u32>,
    live: Option<u64>,
    columns: u64,
    /// Tracks, each with a colon and its rows, between commas.
    lanes: String,
    method: u32,
    least: u64,
    most: Option<u64>,
}

fn json(answer: impl Serialize) -> Result<Option<Bytes>> {
    Ok(Some(serde_json::to_vec(&answer)?.into()))
}

fn lane(text: &str) -> Result<(Track, u32)> {
    let (track, rows) = text.split_once(':').unwrap_or((text, "1"));
    Ok((track.parse().map_err(|why: String| anyhow!(why))?, rows.parse()?))
}

/// JSON, or `None` if there is no such question.
pub fn answer(opened: &Opened, question: &str, query: &str, asker: &Asker) -> Result<Option<Bytes>> {
    let query: Query = serde_urlencoded::from_str(query)?;
    let (from_ns, to_ns) = (query.from.unwrap_or(0), query.to.unwrap_or(u64::MAX));
    ensure!(from_ns <= to_ns, "`to` is before `from`");
    match question {
        "status" => json(opened.status()),
        "headings" => json(opened.ask_index(asker, |index, catalog, _| Ok(index.headings(catalog)))?),
        "page" => {
            let [from, to, live_at] =
                [query.from, query.to, query.live].map(|time| time.map(Duration::from_nanos));
            let threads = query.thread.iter().map(u32::to_string).collect();
            opened.page(Selection { from, to, threads, ..Selection::default() }, live_at, asker).map(Some)
        }
        "lanes" => {
            let tracks = query.lanes.split_terminator(',').map(lane).collect::<Result<Vec<_>>>()?;
            ensure!(tracks.len() <= MAX_LANES, "at most {MAX_LANES} lanes are drawn at once");
            let viewport = Viewport { from_ns, to_ns, columns: query.columns.min(MAX_COLUMNS), tracks };
            json(opened.ask_index(asker, |index, catalog, read| index.picture(catalog, &viewport, read))?)
        }
        "calls" => {
            let search = CallSearch {
                method: MethodId(query.method),
                thread: query.thread,
                start_ns: from_ns..=to_ns,
                duration_ns: query.least..=query.most.unwrap_or(u64::MAX),
                limit: CALLS_AT_ONCE,
            };
            json(opened.ask_index(asker, |index, catalog, read| index.find_calls(catalog, &search, read))?)
        }
        "listing" => {
            let method = opened
                .ask_index(asker, |_, catalog, _| Ok(catalog.method(MethodId(query.method)).clone()))?;
            json(
                listing(&method.file, method.line)
                    .unwrap_or_else(|why| json!({"missing": format!("{why:#}")})),
            )
        }
        _ => Ok(None),
    }
}
