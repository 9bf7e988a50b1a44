//! Points the calls that an image makes to other images at our wrappers, and back.
//!
//! It serves the wrappers that the library does not export, and all of them when it has been loaded late.

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::Elf64_Sym;
use ringtrace::unstable::attach::is_guest;
use ringtrace::unstable::hook::untraced;
use ringtrace::unstable::os::{LoaderEntry, find_map_images};

use super::pages::{Writable, page_bytes};
use super::pins::Pins;
use super::processor::ADDRESS_RELOCATIONS;

/// Tags of the dynamic section.
const PLT_BYTES: usize = 2;
const STRINGS: usize = 5;
const SYMBOLS: usize = 6;
const RELOCATIONS: usize = 7;
const RELOCATION_BYTES: usize = 8;
const PLT_RELOCATIONS: usize = 23;
const VERSIONS: usize = 0x6fff_fff0;
const NEEDED_VERSIONS: usize = 0x6fff_fffe;

/// Types of relocation that fill a slot with a function's address. Pointers in data change too, so that they
/// still compare equal to those that code takes.
const POINTER: usize = ADDRESS_RELOCATIONS[0];
const GLOB_DAT: usize = ADDRESS_RELOCATIONS[1];
const JUMP_SLOT: usize = ADDRESS_RELOCATIONS[2];

/// A function to stand in for.
#[derive(Clone, Copy)]
pub(super) struct Replacement {
    pub(super) name: &'static CStr,
    pub(super) real: usize,
    pub(super) wrapper: usize,
    pub(super) unbound: Unbound,
}

/// Which slots that the loader has not filled yet would lead to the function.
#[derive(Clone, Copy)]
pub(super) enum Unbound {
    None,
    /// It has an older version that differs.
    OfCurrentVersion,
    OfGlibc,
    All,
}

impl Replacement {
    /// What takes it back.
    pub(super) fn reversed(&self) -> Self {
        Self { name: self.name, real: self.wrapper, wrapper: self.real, unbound: Unbound::None }
    }
}

/// The version of the functions that have an older one.
const CURRENT_VERSION: &CStr = c"GLIBC_2.3.2";

struct Tables<'a> {
    image: &'a LoaderEntry<'a>,
    /// Tags and values.
    dynamic: &'a [[usize; 2]],
}

impl Tables<'_> {
    fn value(&self, tag: usize) -> Option<usize> {
        self.dynamic
            .iter()
            .take_while(|entry| entry[0] != 0)
            .find(|entry| entry[0] == tag)
            .map(|entry| entry[1])
    }

    /// The loader adds the bias to some entries and not to others.
    fn address(&self, tag: usize) -> Option<usize> {
        let value = self.value(tag)?;
        [value, value.wrapping_add(self.image.bias())].into_iter().find(|&address| self.image.holds(address))
    }

    fn text(&self, offset: u32) -> Option<&CStr> {
        // SAFETY: the loader has used the same offset into the same table.
        Some(unsafe { CStr::from_ptr((self.address(STRINGS)? + offset as usize) as *const c_char) })
    }

    /// Each is an offset, a symbol with a type, and an addend.
    fn relocations(&self, start: usize, bytes: usize) -> &[[usize; 3]] {
        let table = self.address(start).zip(self.value(bytes));
        // SAFETY: the loader has read the same table.
        table.map_or(&[], |(start, bytes)| unsafe {
            std::slice::from_raw_parts(start as *const _, bytes / 24)
        })
    }

    /// The name of the version that the image asks of a symbol.
    fn version(&self, symbol: usize) -> Option<&CStr> {
        // SAFETY: these are the loader's own ways through an `Elf64_Verneed` and its `Elf64_Vernaux`.
        let field = |address: usize| unsafe { (address as *const u32).read_unaligned() };
        let next = |offset| {
            move |&entry: &usize| Some(entry + field(entry + offset) as usize).filter(|&it| it > entry)
        };
        // SAFETY: the table has an entry for each symbol.
        let wanted = unsafe { (self.address(VERSIONS)? as *const u16).add(symbol).read() } & 0x7fff;
        let files = std::iter::successors(self.address(NEEDED_VERSIONS), next(12));
        let mut versions = files.flat_map(|file| std::iter::successors(next(8)(&file), next(12)));
        self.text(field(versions.find(|&version| field(version + 4) >> 16 == u32::from(wanted))? + 8))
    }

    /// The slot of a relocation, and the wrapper that belongs there.
    fn change(
        &self,
        [offset, info, _]: [usize; 3],
        replacements: &[Replacement],
    ) -> Option<(&AtomicUsize, usize)> {
        let (index, kind) = (info >> 32, info & 0xffff_ffff);
        matches!(kind, POINTER | GLOB_DAT | JUMP_SLOT).then_some(())?;
        // SAFETY: the relocation names this symbol.
        let symbol = unsafe { &*(self.address(SYMBOLS)? as *const Elf64_Sym).add(index) };
        let name = self.text(symbol.st_name)?;
        let replacement = replacements.iter().find(|it| it.name == name)?;
        let address = Some(offset.wrapping_add(self.image.bias())).filter(|it| it.is_multiple_of(8))?;
        // SAFETY: the loader writes a word there.
        let slot = unsafe { &*(address as *const AtomicUsize) };
        // Relaxed: every address that a slot can hold leads to the same function.
        let is_bound = slot.load(Relaxed) == replacement.real;
        if symbol.st_shndx != 0 && matches!(replacement.unbound, Unbound::OfCurrentVersion | Unbound::OfGlibc)
        {
            return None;
        }
        let will_bind = || {
            let is_wanted = match replacement.unbound {
                Unbound::None => false,
                Unbound::OfCurrentVersion => self.version(index) == Some(CURRENT_VERSION),
                Unbound::OfGlibc => {
                    self.version(index).is_some_and(|name| name.to_bytes().starts_with(b"GLIBC_"))
                }
                Unbound::All => true,
            };
            // An unfilled slot leads back into its image, and so does one that is bound to the image's own function.
            let own = self.image.bias().wrapping_add(symbol.st_value as usize);
            kind == JUMP_SLOT
                && self.image.holds(slot.load(Relaxed))
                && slot.load(Relaxed) != own
                && is_wanted
        };
        (is_bound || will_bind()).then_some((slot, replacement.wrapper))
    }
}

/// Changes the slots that lead to one of `replacements`, in the chosen images. `is_chosen` can ask whether one holds
/// an address. The loader must be done with them, unless this library is a guest.
pub(super) fn redirect(replacements: &[Replacement], is_chosen: impl Fn(&dyn Fn(usize) -> bool) -> bool) {
    untraced(|| {
        let pins = is_guest().then(Pins::of_all);
        find_map_images::<(), _>(|image| {
            if !image.holds(redirect_image as *const () as usize)
                && is_chosen(&|address| image.holds(address))
                && pins.as_ref().is_none_or(|pins| pins.have(|address| image.holds(address)))
            {
                redirect_image(&image, replacements);
            }
            None
        })
    });
}

fn redirect_image(image: &LoaderEntry<'_>, replacements: &[Replacement]) -> Option<()> {
    let (section, _) = image.segments(libc::PT_DYNAMIC).next()?;
    // SAFETY: the section is loaded, and stays so while the loader describes the image.
    let dynamic = unsafe { std::slice::from_raw_parts(section.start as *const _, section.len() / 16) };
    let tables = Tables { image, dynamic };
    let relocations = [(RELOCATIONS, RELOCATION_BYTES), (PLT_RELOCATIONS, PLT_BYTES)]
        .into_iter()
        .flat_map(|(start, bytes)| tables.relocations(start, bytes));
    let changes: Vec<_> =
        relocations.filter_map(|&relocation| tables.change(relocation, replacements)).collect();

    // The loader made these pages read-only, which leaves out a last one that is only partly in.
    let sealed = image
        .segments(libc::PT_GNU_RELRO)
        .next()
        .map(|(it, _)| it.start..it.end / page_bytes() * page_bytes());
    let is_in = |range: &Range<usize>, slot: &AtomicUsize| range.contains(&slot.as_ptr().addr());
    let sealed = sealed.filter(|sealed| changes.iter().any(|(slot, _)| is_in(sealed, slot)));
    // SAFETY: that is the access that the loader left them with.
    let _writable =
        sealed.map(|sealed| unsafe { Writable::new(sealed, libc::PROT_READ) }).transpose().ok()?;
    for (slot, wrapper) in changes {
        let mut data = image.segments(libc::PT_LOAD).filter(|(_, header)| header.p_flags & libc::PF_W != 0);
        if data.any(|(segment, _)| is_in(&segment, slot)) {
            slot.store(wrapper, Relaxed);
        }
    }
    Some(())
}
