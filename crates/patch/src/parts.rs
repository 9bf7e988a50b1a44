//! Joins each function with its cold parts, which have their own entries in the unwind table.
//!
//! To take a function for a part only loses its count. To take a part for a function would run a
//! probe where the flags and the red zone are in use. So doubt leans toward joining.

use crate::Reason;
use crate::references::FarCase;
use crate::shape::{Kind, decoder};
use crate::sweep::Survey;
use crate::unwind::Frame;

/// What the symbol tables call the start of a span.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    #[default]
    None,
    Cold,
    Function,
}

/// The other spans that one has to do with in some way.
#[derive(Clone, Copy, Default, PartialEq)]
enum Others {
    #[default]
    None,
    One(usize),
    Many,
}

impl Others {
    fn add(&mut self, span: usize) {
        *self = if *self == Self::None || *self == Self::One(span) { Self::One(span) } else { Self::Many };
    }

    fn or(self, other: Self) -> Self {
        if self == Self::None { other } else { self }
    }
}

#[derive(Clone, Default)]
struct Links {
    name: Name,
    jumped_from: Others,
    case_of: Others,
    /// Those that it jumps into the middle of.
    rejoins: Others,
    /// It is entered in a way that gcc does not use for tail calls.
    has_inner_jump: bool,
}

/// The start of a function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Head {
    pub address: u32,
    /// `None` if only a symbol tells of the function.
    pub span: Option<usize>,
}

/// The functions of an image.
pub struct Parts {
    /// For each span, the span that holds the entry of its function.
    pub owners: Vec<usize>,
    /// In order.
    pub heads: Vec<Head>,
    /// Each head that has cold parts, with one of them, in order.
    cold: Vec<(usize, usize)>,
}

impl Parts {
    pub fn find(survey: &mut Survey, far_cases: &[FarCase]) -> Self {
        let links = links(survey, far_cases);
        let mut owners: Vec<usize> = (0..links.len()).collect();
        let (mut cold, mut has_parts) = (Vec::new(), vec![false; links.len()]);
        for span in 0..links.len() {
            if let Some(owner) = owner_of(survey, span, &links[span])
                && !has_parts[span]
                && owners[owner] == owner
            {
                (owners[span], has_parts[owner]) = (owner, true);
                cold.push((owner, span));
            }
        }
        cold.sort_unstable();
        let mut parts = Self { owners, heads: Vec::new(), cold };
        parts.note_foreign_jumps(survey, &links, far_cases);
        for (span, links) in links.iter().enumerate().filter(|(span, _)| parts.owners[*span] == *span) {
            let start = survey.unwind.spans[span].code.start;
            let has_frame = survey.unwind.frame_at(span, start) != Frame::EMPTY;
            // No function that is only jumped to, and on a condition, goes on in the middle of another.
            let is_stray = links.name == Name::None
                && links.has_inner_jump
                && links.rejoins != Others::None
                && !has_parts[span]
                && !survey.called.has(start);
            if has_frame || is_stray || links.name == Name::Cold {
                survey.doubt(span, Reason::NotCalled);
                survey.facts[span].needs_earlier_state = true;
                // Neither the program's start nor a cold part whose function is unknown has calls to miss.
                let is_named = links.name == Name::Function || survey.pointed.has(start);
                if !survey.called.has(start) && (!is_named || start == survey.image.entry) {
                    continue;
                }
            }
            parts.heads.push(Head { address: start, span: Some(span) });
        }
        let functions = survey.image.symbols.iter().filter(|symbol| symbol.is_function);
        let uncovered = functions.filter(|symbol| survey.unwind.span_at(symbol.address).is_none());
        parts.heads.extend(uncovered.map(|symbol| Head { address: symbol.address, span: None }));
        parts.heads.sort();
        parts.heads.dedup();
        parts
    }

    /// The spans of a function, the one with the entry first.
    pub fn spans_of(&self, head: usize) -> impl Iterator<Item = usize> + Clone {
        let cold = &self.cold[self.cold.partition_point(|(owner, _)| *owner < head)..];
        [head].into_iter().chain(cold.iter().take_while(move |it| it.0 == head).map(|it| it.1))
    }

    /// Jumps between functions are left as they are, so their targets must stay.
    fn note_foreign_jumps(&self, survey: &mut Survey, links: &[Links], far_cases: &[FarCase]) {
        let (unwind, edges) = (survey.unwind, std::mem::take(&mut survey.edges));
        // What is never called may be a cold part that was not recognised, and share a red zone.
        let may_share_red_zone = |survey: &Survey, from: usize, to: usize| {
            survey.facts[from].uses_red_zone
                && links[to].name != Name::Function
                && !survey.called.has(unwind.spans[to].code.start)
                && self.owners[to] == to
                && self.owners[from] != to
        };
        for case in far_cases {
            if let Some(target) = unwind.span_at(case.target)
                && may_share_red_zone(survey, case.span, target)
            {
                survey.facts[target].needs_earlier_state = true;
            }
        }
        for (span, code) in
            unwind.spans.iter().map(|span| &span.code).enumerate().take(unwind.spans.len() - 1)
        {
            let facts = &survey.facts[span];
            if facts.runs_on
                && (facts.uses_red_zone || unwind.frame_at(span, code.end - 1) != Frame::EMPTY)
                && is_before_next(survey, span)
            {
                survey.facts[span + 1].needs_earlier_state = true;
            }
        }
        for edge in &edges {
            let target = unwind.span_at(edge.target);
            // Bytes that are data decode to jumps that never run.
            let is_real = survey.facts[edge.span].doubt != Some(Reason::HoldsData);
            if let Some(target) = target.filter(|_| is_real && !survey.starts.has(edge.target)) {
                survey.doubt(target, Reason::Overlaps);
            }
            if target.is_some_and(|target| self.owners[target] == self.owners[edge.span]) {
                continue;
            }
            survey.pinned.add(edge.target);
            let Some(target) = target.filter(|_| is_real) else { continue };
            if edge.target != unwind.spans[target].code.start {
                if survey.facts[target].uses_red_zone {
                    survey.doubt(edge.span, Reason::RunsOn);
                }
            } else if unwind.frame_at(edge.span, edge.source) != Frame::EMPTY
                && edge.target != unwind.spans[edge.span].code.end
                || may_share_red_zone(survey, edge.span, target)
            {
                survey.facts[target].needs_earlier_state = true;
            }
        }
    }
}

/// Whether only padding lies between a span and the next.
fn is_before_next(survey: &Survey, span: usize) -> bool {
    let gap = survey.unwind.spans[span].code.end..survey.unwind.spans[span + 1].code.start;
    decoder(survey.image.bytes(gap.clone()), gap.start).into_iter().all(|it| Kind::of(&it) == Kind::Nop)
}

fn links(survey: &Survey, far_cases: &[FarCase]) -> Vec<Links> {
    let unwind = survey.unwind;
    let mut links = vec![Links::default(); unwind.spans.len()];
    for symbol in &survey.image.symbols {
        if let Some(span) = unwind.span_at(symbol.address)
            && unwind.spans[span].code.start == symbol.address
        {
            let is_cold = symbol.name.rsplit(|byte| *byte == b'.').take(2).any(|word| word == b"cold");
            let name = if is_cold && symbol.name.contains(&b'.') { Name::Cold } else { Name::Function };
            links[span].name = links[span].name.max(name);
        }
    }
    for edge in &survey.edges {
        let Some(target) = unwind.span_at(edge.target).filter(|target| *target != edge.span) else {
            continue;
        };
        let is_to_middle = edge.target != unwind.spans[target].code.start;
        let is_to_end = edge.target == unwind.spans[edge.span].code.end;
        links[target].jumped_from.add(edge.span);
        links[target].has_inner_jump |= is_to_middle || edge.is_conditional && !is_to_end;
        if is_to_middle {
            links[edge.span].rejoins.add(target);
        }
    }
    for case in far_cases {
        if let Some(target) = unwind.span_at(case.target) {
            links[target].case_of.add(case.span);
        }
    }
    links
}

/// The function that a span is a cold part of.
fn owner_of(survey: &Survey, span: usize, links: &Links) -> Option<usize> {
    let (unwind, facts) = (survey.unwind, &survey.facts[span]);
    let start = unwind.spans[span].code.start;
    let Others::One(owner) = links.jumped_from.or(links.rejoins).or(links.case_of) else { return None };
    let is_empty_at_start =
        |span: usize| unwind.frame_at(span, unwind.spans[span].code.start) == Frame::EMPTY;
    if survey.called.has(start) || links.name == Name::Function || !is_empty_at_start(owner) {
        return None;
    }
    if links.name == Name::Cold || !is_empty_at_start(span) {
        return Some(owner);
    }
    let is_case = links.case_of == Others::One(owner);
    let rejoins = links.rejoins == Others::One(owner);
    // A pointer to its start is a pointer to a function, unless it is in the owner's table. And
    // that table may run on into an array of functions, which come after the owner or among its like.
    let is_part = match survey.pointed.has(start) {
        true => is_case && start < unwind.spans[owner].code.start && (rejoins || !links.has_inner_jump),
        false => {
            let shares_red_zone = survey.facts[owner].uses_red_zone && facts.uses_red_zone;
            is_case || rejoins || links.has_inner_jump || shares_red_zone || facts.needs_earlier_state
        }
    };
    is_part.then_some(owner)
}
