//! The padding between functions, which never runs and so has room for jumps.

use crate::bits::Bits;
use crate::shape::{Kind, decoder};
use crate::sweep::Survey;

/// Functions are aligned to this at least, if at all.
const ALIGNMENT: u32 = 16;

pub fn spare_bytes(survey: &Survey) -> Bits {
    let (image, spans) = (survey.image, &survey.unwind.spans);
    let mut spare = Bits::new(&image.code);
    for (index, (span, facts)) in spans.iter().zip(&survey.facts).enumerate() {
        let last = survey.shapes[facts.shapes.clone()].iter().rfind(|shape| shape.kind != Kind::Nop);
        let ends_in_nop = survey.shapes[facts.shapes.clone()].last().is_some_and(|it| it.kind == Kind::Nop);
        let start = span.code.end;
        let Some(section) = image.section_at(span.code.start) else { continue };
        let limit = spans.get(index + 1).map_or(u32::MAX, |next| next.code.start).min(section.end());
        let padding = decoder(image.bytes(start..limit), start).into_iter();
        let padding = padding.take_while(|instruction| Kind::of(instruction).is_padding());
        let mut end = padding.last().map_or(start, |instruction| instruction.next_ip32());
        // Nothing means to run into `int3`, so that follows only a call that never returns.
        let is_dead = last.is_some_and(|shape| !shape.kind.falls_through()) && !ends_in_nop
            || !facts.runs_on && image.bytes(start..end).iter().all(|byte| *byte == 0xcc);
        if !is_dead || facts.doubt.is_some() {
            continue;
        }
        // Code or data without an unwind table follows, and may itself start like padding.
        if end < limit {
            end = if start.next_multiple_of(ALIGNMENT) <= end {
                start.next_multiple_of(ALIGNMENT)
            } else {
                start
            };
        }
        (start..end).take_while(|byte| !survey.pinned.has(*byte)).for_each(|byte| spare.add(byte));
    }
    spare
}
