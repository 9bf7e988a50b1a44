//! What `patch` made of each image, as text.

use std::io;

use super::{Page, Table, count, counted, unless_zero};
use crate::{Report, sum};

pub(super) fn patching(page: &mut Page, report: &Report) -> io::Result<()> {
    let images = &report.patching;
    if images.is_empty() {
        return Ok(());
    }
    // Whoever asks for this section, or for everything, wants the names.
    let is_whole = !page.options().sections.is_empty() || page.rows() == usize::MAX;
    page.heading("Patching", counted(images.len() as u64, "image"))?;
    let mut table = Table::new(&[">functions", ">timed", ">only counted", ">skipped", "image"]);
    for image in images.iter().take(if is_whole { usize::MAX } else { page.rows() }) {
        table.row([
            count(image.functions),
            count(image.timed),
            unless_zero(image.counted_only, count),
            unless_zero(image.skipped_count(), count),
            image.image.clone(),
        ]);
    }
    page.table(&table)?;
    if !is_whole {
        return page.left_out(images.len(), "images");
    }

    let skipped = sum(images.iter().map(|image| image.skipped_count()));
    if skipped == 0 {
        return Ok(());
    }
    page.heading("Skipped functions", "their calls are not seen, and their time is their callers'")?;
    let mut table = Table::new(&["image", "why", "function"]);
    for image in images {
        for function in &image.skipped {
            table.row([image.image.clone(), function.reason.clone(), function.name.clone()]);
        }
    }
    page.table(&table)?;
    match skipped.saturating_sub(sum(images.iter().map(|image| image.skipped.len() as u64))) {
        0 => Ok(()),
        more => page.hint(format!("… and {} more, which the trace does not name", count(more))),
    }
}
