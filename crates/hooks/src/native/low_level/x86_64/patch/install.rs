//! Patches one image: maps its stubs, and writes the jumps to them. Signals are blocked throughout.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

use ringtrace::unstable::attach::is_attached;
use ringtrace::unstable::control::note;
use ringtrace::unstable::hook::Key;
use ringtrace::unstable::probe::{Manner, Meter, command_versions, define_patching};
use ringtrace_patch::{Assembly, Coverage, Edit, Function, Plan};
use ringtrace_trace::Patching;
use ringtrace_trace::options::Options;

use super::diversion::Diversions;
use super::probes::ImageProbes;
use super::routines::{self, Links};
use super::selection::Selection;
use super::stubs::{self, Stubs};
use super::target::Target;
use super::{own_calls, plans, slow, unwinding};
use crate::native::low_level::pages::{Writable, protect};
use crate::native::low_level::x86_64::memory::{self, Mapped, PAGE};

/// The most memory that the stubs of a process take, with those of images that have been unloaded.
const MAX_STUB_BYTES: usize = 1 << 30;
/// If more functions than this differ from the file, more than a debugger has been at work.
const MAX_DIFFERENCES: usize = 64;

/// One byte that patching has changed.
pub(super) struct Witness {
    address: usize,
    byte: u8,
}

impl Witness {
    /// Only while its image is loaded.
    pub(super) fn is_in_place(&self) -> bool {
        // SAFETY: the address is in the image's code.
        unsafe { (self.address as *const u8).read_volatile() == self.byte }
    }
}

/// Says in the trace how it went. Gives `None` if nothing was changed.
pub(super) fn patch(target: &Target, options: &Options) -> Option<Witness> {
    prepare(target, options, |assembly| {
        // SAFETY: `prepare` has found each edit to be in the image's code, which is writable now and
        // which no other thread runs.
        assembly.changes().for_each(|edit| unsafe { memory::write_code(edit.address as usize, edit.new) });
        let witness = |edit: Edit<'_>| {
            let index = edit.old.iter().zip(edit.new).position(|(old, new)| old != new)?;
            Some(Witness { address: edit.address as usize + index, byte: edit.new[index] })
        };
        assembly.changes().find_map(witness)
    })?
}

/// Makes the stubs, if any are wanted, and gives their edits to `finish` while the code can be written to.
pub(super) fn prepare<T>(
    target: &Target,
    options: &Options,
    finish: impl FnOnce(Assembly) -> T,
) -> Option<T> {
    let (name, is_traced) = (&target.image.name, options.patches(&target.image.name, target.image.is_main));
    let mut diversions =
        if wants_allocator(options) { Diversions::of(target) } else { Diversions::default() };
    if !is_traced && diversions.is_empty() {
        return None;
    }
    let prepared = try_to_prepare(target, options, &mut diversions, finish).unwrap_or_else(|why| {
        diversions.give_up(target, &why);
        if is_traced {
            define_patching(Patching::with(|patching| patching.image = target.id), !is_attached());
            // Every process has the loader, so `--patch='*'` could otherwise never be complete.
            note(!name.starts_with("ld-"), format!("{name} was not patched: {why}."));
        }
        None
    });
    diversions.announce(target);
    prepared
}

/// Whether an allocator that is linked in is to be recorded.
pub(super) fn wants_allocator(options: &Options) -> bool {
    options.records_allocations() && (options.alloc_native || !crate::host::is_mono())
}

fn try_to_prepare<T>(
    target: &Target,
    options: &Options,
    diversions: &mut Diversions,
    finish: impl FnOnce(Assembly) -> T,
) -> Result<Option<T>, String> {
    slow::prepare()?;
    routines::prepare();
    let plan = plans::plan_for(&target.open()?)?;
    let (functions, is_traced) =
        (plan.functions(), options.patches(&target.image.name, target.image.is_main));
    let mut selection = is_traced.then(|| Selection::new(target, functions, &options.filter));
    diversions.require_all(target, functions);
    // SAFETY: the loader gave the segments these rights.
    let unlock = |it: &super::target::Segment| unsafe { Writable::new(it.addresses.clone(), it.access) };
    let _writable: Vec<_> = target
        .code()
        .map(unlock)
        .collect::<io::Result<_>>()
        .map_err(|error| format!("its code cannot be written to: {error}"))?;
    let mut differences = 0;
    let assembly = loop {
        let traced = selection.as_ref().map_or_else(|| vec![false; functions.len()], Selection::wanted);
        let is_diverted = |function: usize| diversions.role_at(functions[function].entry).is_some();
        let wanted = (0..functions.len()).map(|function| traced[function] || is_diverted(function)).collect();
        let job = Job { target, plan: &plan, wanted, traced, diversions, is_adaptive: options.adaptive };
        if !job.wanted.contains(&true) {
            break None;
        }
        match job.install() {
            Ok(assembly) => break Some(assembly),
            Err(Failure::Differs(differing)) if differing.iter().copied().any(is_diverted) => {
                diversions.give_up(target, "its code was changed in memory");
            }
            Err(Failure::Differs(differing)) if differences + differing.len() <= MAX_DIFFERENCES => {
                differences += differing.len();
                selection
                    .iter_mut()
                    .for_each(|it| differing.iter().for_each(|&function| it.note_difference(function)));
            }
            Err(Failure::Differs(_)) => return Err("its code in memory is not that of its file".into()),
            Err(Failure::System(error)) => return Err(format!("cannot set up its stubs: {error}")),
        }
    };
    let finished = assembly.map(finish);
    selection.inspect(|selection| define_patching(selection.describe(target), !is_attached()));
    Ok(finished)
}

enum Failure {
    /// The code of these functions is not what the plan expects.
    Differs(Vec<usize>),
    System(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

struct Job<'a> {
    target: &'a Target,
    plan: &'a Plan,
    /// For each function, whether it gets a stub, and whether that records its calls.
    wanted: Vec<bool>,
    traced: Vec<bool>,
    diversions: &'a Diversions,
    is_adaptive: bool,
}

impl Job<'_> {
    fn install(&self) -> Result<Assembly, Failure> {
        let (mut hasher, image) = (DefaultHasher::new(), &self.target.image);
        let is_steered = command_versions().is_some();
        (
            &image.path,
            &image.build_id,
            image.bias,
            &self.traced,
            self.diversions,
            self.is_adaptive,
            is_steered,
        )
            .hash(&mut hasher);
        let recipe = hasher.finish();
        let assembly = match stubs::all().find(|stubs| stubs.recipe == recipe) {
            // The stubs come out the same, and only the edits are wanted.
            Some(stubs) => {
                let start = std::ptr::from_ref(stubs.links).addr();
                self.assemble(start, &mut vec![0; self.max_code_bytes()])?
            }
            None => self.make_stubs(recipe)?,
        };
        let (bias, functions) = (image.bias as usize, self.plan.functions());
        own_calls::redirect(|address| {
            let entry = Some(address).filter(|&it| self.target.holds(it))?.wrapping_sub(bias) as u64;
            let function = functions.binary_search_by_key(&entry, |function| function.entry).ok()?;
            Some(assembly.entry_past_probe(function)? as usize)
        })?;
        if self.wanted.iter().filter(|&&is_wanted| is_wanted).count() > self.wanted.len() / 2 {
            self.target.code().for_each(|segment| memory::prepare_to_write(&segment.addresses));
        }
        Ok(assembly)
    }

    /// The links and the meters come first in the stubs' memory, and take this much.
    fn data_bytes(&self) -> usize {
        (size_of::<Links>() + size_of::<Meter>() * self.wanted.len()).next_multiple_of(PAGE)
    }

    fn probes(&self, start: usize) -> ImageProbes<'_> {
        let (functions, is_adaptive) = (self.plan.functions(), self.is_adaptive);
        let (traced, diversions) = (&self.traced, self.diversions);
        ImageProbes {
            functions,
            links: start,
            meters: start + size_of::<Links>(),
            is_adaptive,
            traced,
            diversions,
        }
    }

    fn max_code_bytes(&self) -> usize {
        self.plan.max_stub_bytes(&self.wanted, &self.probes(0))
    }

    /// Writes into `code` the stubs for memory that begins at `start`, and checks the edits against the image.
    fn assemble(&self, start: usize, code: &mut [u8]) -> Result<Assembly, Failure> {
        let (bias, stubs_at) = (self.target.image.bias, (start + self.data_bytes()) as u64);
        let assembly = self.plan.assemble(bias, stubs_at, &self.wanted, &self.probes(start), code);
        let assembly = assembly.ok_or_else(|| io::Error::other("they do not fit"))?;
        let segments: Vec<_> = self.target.code().map(|segment| segment.addresses.clone()).collect();
        let is_expected = |edit: &Edit<'_>| {
            let (start, length) = (edit.address as usize, edit.old.len());
            segments.iter().any(|it| it.start <= start && start + length <= it.end)
                && edit.new.len() == length
                // SAFETY: the bytes are in the image's code, which is readable while it is writable.
                && unsafe { std::slice::from_raw_parts(start as *const u8, length) }.iter().eq(edit.old)
        };
        let mut differing: Vec<_> =
            assembly.edits().filter(|it| !is_expected(it)).map(|it| it.function).collect();
        differing.dedup();
        if differing.is_empty() { Ok(assembly) } else { Err(Failure::Differs(differing)) }
    }

    fn make_stubs(&self, recipe: u64) -> Result<Assembly, Failure> {
        let (data_bytes, code_bytes) = (self.data_bytes(), self.max_code_bytes());
        let used: usize = stubs::all().map(|stubs| stubs.code.len() + size_of_val(stubs.meters)).sum();
        if used + data_bytes + code_bytes > MAX_STUB_BYTES {
            return Err(io::Error::other("those of the process have reached their limit of 1 GiB").into());
        }
        let mapped = Mapped::near(self.target.addresses(), data_bytes + code_bytes)?;
        let (start, bias) = (mapped.start(), self.target.image.bias as usize);
        // SAFETY: the memory is fresh, and nothing else refers to it yet.
        let assembly = self.assemble(start, &mut unsafe { &mut *mapped.bytes() }[data_bytes..])?;
        let code = start + data_bytes..start + data_bytes + assembly.code_bytes();
        // SAFETY: nothing more is written there.
        unsafe { protect(&code, libc::PROT_READ | libc::PROT_EXEC) }?;
        mapped.keep_until(code.end);

        let first_meter = self.probes(start).meters as *mut Meter;
        for (index, function) in self.plan.functions().iter().enumerate() {
            let meter = Meter::new(Key::address(bias + function.entry as usize), self.tag(function));
            // SAFETY: `data_bytes` has room for a meter for each function.
            unsafe { first_meter.add(index).write(meter) };
        }
        // SAFETY: the memory is kept for ever, the meters are written, and zeros are valid links.
        let (links, meters) = unsafe {
            (&*(start as *const Links), std::slice::from_raw_parts(first_meter, self.wanted.len()))
        };
        links.set(Manner::Off);
        let origins = &*Vec::leak(assembly.origins().to_vec());
        let unwind_entry = unwinding::describe(&code, bias, origins);
        stubs::add(Stubs { recipe, bias, code, links, meters, origins, unwind_entry });
        Ok(assembly)
    }

    fn tag(&self, function: &Function) -> u32 {
        let is_of_system = self.target.is_system_library();
        let bits = [
            (slow::COUNTED_ONLY, matches!(function.coverage, Coverage::CountedOnly(_))),
            (slow::OF_SYSTEM, is_of_system),
            // We stand in front of the system's copy, and see its exceptions there.
            (slow::RAISES, function.raises_exceptions && !is_of_system),
        ];
        bits.iter().filter(|(_, is_set)| *is_set).map(|(bit, _)| bit).sum()
    }
}
