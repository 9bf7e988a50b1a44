//! The HTML report: one file that holds its style, its script and its data.

mod page;
mod texts;
mod timeline;

use std::io::{self, Write};

use ringtrace_analysis::{Report, Scope};
use ringtrace_trace::Catalog;

pub use timeline::Timeline;

const TEMPLATE: &str = include_str!("../../web/page.html");
const STYLE: &str = include_str!("../../web/page.css");
/// Each after those that it imports.
const MODULES: [&str; 13] = [
    include_str!("../../web/data.js"),
    include_str!("../../web/format.js"),
    include_str!("../../web/dom.js"),
    include_str!("../../web/theme.js"),
    include_str!("../../web/table.js"),
    include_str!("../../web/overview.js"),
    include_str!("../../web/flame.js"),
    include_str!("../../web/lane.js"),
    include_str!("../../web/timeline.js"),
    include_str!("../../web/methods.js"),
    include_str!("../../web/slowest.js"),
    include_str!("../../web/memory.js"),
    include_str!("../../web/main.js"),
];

/// Writes the page, from a report and a timeline of the same events.
pub fn write_html(
    mut out: impl Write,
    report: &Report,
    timeline: &Timeline,
    catalog: &Catalog,
    scope: &Scope,
) -> io::Result<()> {
    let data = serde_json::to_string(&page::build(report, timeline, catalog, scope))?;
    let html = TEMPLATE.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", &script());
    // Without any `<`, nothing in the data can end its element or start a comment.
    out.write_all(html.replace("/*DATA*/", &data.replace('<', "\\u003c")).as_bytes())?;
    out.flush()
}

/// The modules as one, since a single file has nothing to import from.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    lines.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect::<Vec<_>>().join("\n")
}
