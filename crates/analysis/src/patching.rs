//! What `patch` made of each image.

use std::cmp::Reverse;
use std::collections::HashSet;

use ringtrace_trace::Catalog;

use crate::text::{count, counted};
use crate::{PatchedImage, SkippedFunction, sum};

/// One for each build of an image, however many processes had it. The program comes first.
pub(crate) fn summarize(catalog: &Catalog) -> Vec<PatchedImage> {
    let mut patchings: Vec<_> = catalog.patchings().map(|(_, it)| (catalog.image(it.image), it)).collect();
    patchings.sort_by_key(|(image, patching)| Reverse((image.is_main, patching.functions)));
    let mut seen = HashSet::new();
    patchings.retain(|(image, _)| seen.insert((&image.name, &image.build_id)));
    let rows = patchings.into_iter().map(|(image, patching)| PatchedImage {
        image: image.name.clone(),
        functions: patching.functions.into(),
        timed: patching.timed.into(),
        counted_only: patching.counted_only.into(),
        skipped: (patching.skipped.iter())
            .map(|it| SkippedFunction { name: it.name.clone(), reason: it.reason.clone() })
            .collect(),
    });
    rows.collect()
}

/// Says so if there are functions that a patch does not see, or does not time.
pub(crate) fn note(images: &[PatchedImage]) -> Option<String> {
    let all = |figure: fn(&PatchedImage) -> u64| sum(images.iter().map(figure));
    let (skipped, counted_only) = (all(PatchedImage::skipped_count), all(|image| image.counted_only));
    let parts = [
        (skipped > 0).then(|| format!("{} could not be patched", count(skipped))),
        (counted_only > 0).then(|| format!("{} can be counted but not timed", count(counted_only))),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    let functions = counted(all(|image| image.functions), "function");
    (!parts.is_empty())
        .then(|| format!("Of {functions}, {}; `report --only patching` has more.", parts.join(", and ")))
}
