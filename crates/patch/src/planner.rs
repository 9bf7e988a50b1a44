//! Runs the stages of planning: first over the whole image, then for one function at a time.

use crate::bits::{Bits, Ranked};
use crate::body::{Body, Context};
use crate::copies::Copies;
use crate::doors::Doors;
use crate::elf::Image;
use crate::hooks::Hooks;
use crate::layout::Layout;
use crate::parts::Parts;
use crate::plan::{Builder, Plan};
use crate::recipe::Size;
use crate::sweep::Survey;
use crate::unwind::Unwind;
use crate::{Coverage, Function, Reason, Refusal, first_call, padding};

/// Helpers that compilers call in the middle of a prologue, or on a stack that is nearly used up.
const ODD_HELPERS: [&[u8]; 9] = [
    b"__fentry__",
    b"mcount",
    b"_mcount",
    b"__morestack",
    b"__morestack_non_split",
    b"__morestack_large_model",
    b"__rust_probestack",
    b"__chkstk",
    b"__x86_return_thunk",
];

/// Plans the patches for the bytes of an executable or a shared library.
pub fn plan(file: &[u8]) -> Result<Plan, Refusal> {
    let image = Image::parse(file)?;
    let unwind = Unwind::read(&image)?;
    let mut survey = Survey::sweep(&image, &unwind);
    survey.find_pointers()?;
    let far_cases = survey.follow_tables();
    let mut raisers = Vec::new();
    for symbol in &image.symbols {
        if symbol.name.split(|byte| *byte == b'@').next() == Some(b"_Unwind_RaiseException") {
            raisers.push(symbol.address);
        } else if ODD_HELPERS.contains(&symbol.name)
            && let Some(span) = unwind.span_at(symbol.address)
        {
            survey.doubt(span, Reason::OddConvention);
        }
    }
    let parts = Parts::find(&mut survey, &far_cases);

    let entries = Ranked::new(&image.code, parts.heads.iter().map(|head| head.address));
    let context =
        Context { survey: &survey, parts: &parts, entries: &entries, probe_points: &image.probe_points() };
    let hooks = Hooks::find(&image)?;
    let mut planner = Planner {
        context: &context,
        spare: padding::spare_bytes(&survey),
        body: Body::default(),
        doors: Doors::default(),
        copies: Copies::default(),
    };
    let mut builder = Builder::new(parts.heads.len());
    for head in &parts.heads {
        let (coverage, size) = match head.span {
            Some(span) => planner.plan(span, builder.recipes()),
            None => (Coverage::Skipped(Reason::NoUnwindEntry), Size::default()),
        };
        let code = head.span.map(|span| unwind.spans[span].code.clone());
        let function = Function {
            entry: head.address.into(),
            coverage,
            has_hooks: hooks
                .as_ref()
                .zip(code)
                .is_some_and(|(hooks, code)| hooks.reports_itself(&image, code)),
            raises_exceptions: raisers.contains(&head.address),
        };
        builder.add(function, size);
    }
    builder.finish().ok_or(Refusal::TooLarge)
}

struct Planner<'a> {
    context: &'a Context<'a>,
    /// The padding that no jump has taken yet.
    spare: Bits,
    body: Body,
    doors: Doors,
    copies: Copies,
}

impl Planner<'_> {
    fn plan(&mut self, head: usize, out: &mut Vec<u8>) -> (Coverage, Size) {
        if let Err(reason) = self.body.read(self.context, head) {
            return (Coverage::Skipped(reason), Size::default());
        }
        let mut coverage = self.choose_doors();
        if let Coverage::Skipped(_) = coverage
            && let Some(call) = first_call::claim(&mut self.body, self.context)
        {
            self.body.first_call = Some(call);
            coverage = self.choose_doors();
        }
        if let Coverage::Skipped(_) = coverage {
            return (coverage, Size::default());
        }
        self.copies.choose(&self.body, &self.doors);
        let layout = Layout {
            context: self.context,
            body: &self.body,
            doors: &self.doors,
            copies: &self.copies,
            with_exits: coverage == Coverage::Timed,
            out,
            size: Size::default(),
            labelled: Vec::new(),
            side_exits: Vec::new(),
        };
        (coverage, layout.write())
    }

    fn choose_doors(&mut self) -> Coverage {
        let (body, spare) = (&self.body, &mut self.spare);
        // The padding inside a function is spare for that function alone.
        let inner = || {
            body.padding
                .iter()
                .map(|index| &body.nodes[*index])
                .filter(|node| node.is_dead)
                .flat_map(|node| node.address..node.end())
        };
        inner().for_each(|byte| spare.add(byte));
        let coverage = if body.untimed.is_none() && self.doors.choose(body, spare, true) {
            Coverage::Timed
        } else if self.doors.choose(body, spare, false) {
            Coverage::CountedOnly(body.untimed.unwrap_or(Reason::NoRoomAtExit))
        } else {
            Coverage::Skipped(Reason::NoRoomAtEntry)
        };
        inner().for_each(|byte| spare.remove(byte));
        coverage
    }
}
