//! The page. As an export it is one file that holds its style, its script and its data. `view` serves the same
//! without the data, and the script then asks for what it shows.

mod flames;
mod methods;
mod page;

use std::io::{self, Write};

use ringtrace_analysis::Scope;
use ringtrace_trace::Catalog;
use serde::Serialize;

pub use self::page::{Limits, Page};
use crate::timeline::{Heading, Lanes, Longest};

const TEMPLATE: &str = include_str!("../../web/page.html");
const STYLE: &str = include_str!("../../web/page.css");

macro_rules! modules {
    ($($name:literal)*) => { [$(include_str!(concat!("../../web/", $name, ".js")),)*] };
}

/// Each after those that it imports.
const MODULES: &[&str] = &modules! {
    "data" "format" "state" "dom" "theme" "source" "table" "blocks" "overview" "frames" "search" "flame" "stretch" "lane"
    "paint" "lanes" "cursor" "timeline" "spread" "listing" "methods" "slowest" "memory" "keys" "main"
};

/// Writes the one-file export, from a page and a timeline of the same events.
pub fn write_html(
    mut out: impl Write,
    page: &Page,
    timeline: Longest,
    catalog: &Catalog,
    scope: &Scope,
) -> io::Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Embedded<'a> {
        page: &'a Page,
        headings: Vec<Heading>,
        lanes: Lanes,
        lanes_left_out: Option<String>,
    }
    let (headings, lanes, lanes_left_out) = timeline.finish(catalog, scope);
    let data = serde_json::to_string(&Embedded { page, headings, lanes, lanes_left_out })?;
    // Without any `<`, nothing in the data can end its element or start a comment.
    out.write_all(html("'none'", &data.replace('<', "\\u003c")).as_bytes())?;
    out.flush()
}

/// The page as `view` serves it.
pub fn served_html() -> String {
    html("'self'", "null")
}

fn html(may_fetch: &str, data: &str) -> String {
    let html = TEMPLATE.replace("/*FETCH*/", may_fetch).replace("/*STYLE*/", STYLE);
    html.replace("/*SCRIPT*/", &script()).replace("/*DATA*/", data)
}

/// The modules as one, since a single file has nothing to import from.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    lines.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect::<Vec<_>>().join("\n")
}
