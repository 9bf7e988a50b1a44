//! Finds the functions that were built with `-finstrument-functions`.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use crate::Refusal;
use crate::elf::{Image, narrow};
use crate::shape::decoder;

const HOOK: &[u8] = b"__cyg_profile_func_enter";

/// The ways in which an image can reach the hook.
pub struct Hooks {
    /// The hook itself, and the slots that hold its address.
    addresses: Vec<u32>,
    /// Each slot that the loader points at code, and where, in order.
    slots: Vec<(u32, u32)>,
}

impl Hooks {
    /// `None` if the image never names the hook.
    pub fn find(image: &Image) -> Result<Option<Self>, Refusal> {
        let defined = image.symbols.iter().filter(|symbol| symbol.name == HOOK);
        let mut addresses: Vec<u32> = defined.map(|symbol| symbol.address).collect();
        image.for_each_relocation(|it| addresses.extend((it.symbol == HOOK).then_some(it.place)))?;
        if addresses.is_empty() {
            return Ok(None);
        }
        addresses.sort_unstable();
        let mut slots = Vec::new();
        image.for_each_relocation(|it| {
            slots.extend(image.code.contains(&it.target).then_some((it.place, it.target)))
        })?;
        slots.sort_unstable();
        Ok(Some(Self { addresses, slots }))
    }

    /// Whether code uses both the hook and its own address. The hooks of inlined functions pass theirs.
    pub fn reports_itself(&self, image: &Image, code: std::ops::Range<u32>) -> bool {
        let (mut uses_hook, mut uses_itself) = (false, false);
        for instruction in decoder(image.bytes(code.clone()), code.start) {
            let Some(address) = address_in(&instruction) else { continue };
            let is_branch = instruction.op0_kind() == OpKind::NearBranch64;
            uses_hook |= self.is_hook(address) || is_branch && self.is_plt_entry(image, address);
            let is_slot = instruction.mnemonic() == Mnemonic::Mov
                && self.slots.binary_search(&(address, code.start)).is_ok();
            uses_itself |= !is_branch && address == code.start || is_slot;
        }
        uses_hook && uses_itself
    }

    fn is_hook(&self, address: u32) -> bool {
        self.addresses.binary_search(&address).is_ok()
    }

    fn is_plt_entry(&self, image: &Image, address: u32) -> bool {
        let jump = || {
            let mut first = decoder(image.bytes_from(address), address).into_iter().take(3);
            first.find(|instruction| instruction.mnemonic() == Mnemonic::Jmp)
        };
        image.section_at(address).is_some_and(|section| section.is_plt())
            && jump().and_then(|jump| address_in(&jump)).is_some_and(|slot| self.is_hook(slot))
    }
}

fn address_in(instruction: &Instruction) -> Option<u32> {
    Some(narrow(match (instruction.op0_kind(), instruction.op1_kind()) {
        (OpKind::NearBranch64, _) => instruction.near_branch64(),
        _ if instruction.memory_base() == Register::RIP => instruction.memory_displacement64(),
        (_, OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64) => instruction.immediate(1),
        _ => return None,
    }))
}
