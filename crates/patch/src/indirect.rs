//! Tells the indirect jumps that stay in a function from those that are tail calls.
//!
//! The key fact is that a jump inside a function lands where the frame is the same as at the jump.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use crate::Reason;
use crate::body::{Body, Context, Node};
use crate::elf::narrow;
use crate::shape::{Kind, decoder};
use crate::sweep::is_in_red_zone;
use crate::unwind::Frame;

/// How many instructions before a jump are searched for the origin of its target.
const MAX_LOOK_BACK: usize = 24;

/// Where the target of an indirect jump comes from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// A table of pointers to cases.
    SwitchTable,
    /// A sum, as with a table of distances.
    Sum,
    /// A whole pointer in memory.
    Pointer,
    /// A slot in the red zone, which a probe would overwrite.
    RedZone,
    Unknown,
}

/// Marks the tail calls as exits, and pins whatever the other jumps may reach.
pub fn classify(body: &mut Body, context: &Context, head: usize) -> Result<(), Reason> {
    let survey = context.survey;
    let facts = context.parts.spans_of(head).map(|span| &survey.facts[span]);
    if body.indirect_jumps.is_empty() {
        // Such addresses mark a range that a signal handler or the kernel looks for, or are data.
        if facts.clone().any(|facts| facts.has_labels || facts.has_base_label) {
            return Err(Reason::AddressesTaken);
        }
        freeze_orphans(body);
        return Ok(());
    }
    let tables: u32 = facts.clone().map(|facts| facts.tables).sum();
    let has_base_label = facts.clone().any(|facts| facts.has_base_label);
    let uses_red_zone = facts.clone().any(|facts| facts.uses_red_zone);
    let inner = || body.nodes[body.entry + 1..].iter().filter(|node| node.is_pinned);
    let labels = || inner().filter(|it| survey.pointed.has(it.address) && !survey.cases.has(it.address));
    let has_labels = labels().next().is_some();
    // A label that no jump can land on is there for another purpose.
    let is_for_jump =
        |label: &Node| body.indirect_jumps.iter().any(|it| body.nodes[*it].frame == label.frame);
    if facts.clone().any(|facts| facts.has_labels) && !labels().all(is_for_jump) {
        return Err(Reason::AddressesTaken);
    }
    let has_frameless_label = labels().any(|node| node.frame == Frame::EMPTY);
    let has_frameless_case = inner().any(|node| node.frame == Frame::EMPTY && survey.cases.has(node.address));
    // Code that nothing is known to reach is a sign of a table that was not found.
    let orphans =
        || body.orphans.iter().map(|index| &body.nodes[*index]).filter(|it| it.kind() != Kind::Trap);
    let has_orphans = orphans().next().is_some();
    let has_frameless_orphan = orphans().any(|node| node.frame == Frame::EMPTY);

    let jumps: Vec<_> = body.indirect_jumps.iter().map(|at| (*at, source_of(body, context, *at))).collect();
    let switches = jumps.iter().filter(|(_, it)| matches!(it, Source::Sum | Source::SwitchTable)).count();
    let mut open_frames = Vec::new();
    for (index, source) in jumps {
        let frame = body.nodes[index].frame;
        let is_switch = source == Source::SwitchTable || source == Source::Sum && tables > 0 && !has_labels;
        let may_be_switch = has_frameless_case && (switches < tables as usize || uses_red_zone);
        let may_stay = has_frameless_label || has_frameless_orphan || may_be_switch;
        if frame == Frame::EMPTY && matches!(source, Source::Pointer | Source::Unknown) && !may_stay {
            body.add_exit(index);
            continue;
        }
        if !is_switch && frame == Frame::EMPTY {
            body.leave_untimed(Reason::UnclearJump);
        } else if !is_switch && !has_labels && tables == 0 {
            body.leave_untimed(Reason::SwitchesStacks);
        }
        let has_known_targets = is_switch || source != Source::Sum && (has_labels || tables > 0);
        if (!has_known_targets || has_base_label || has_orphans) && !open_frames.contains(&frame) {
            open_frames.push(frame);
        }
    }
    if open_frames.is_empty() {
        if has_base_label {
            return Err(Reason::AddressesTaken);
        }
        freeze_orphans(body);
    } else {
        pin_frames(body, context, &open_frames);
    }
    Ok(())
}

/// Pins every instruction that a jump with one of these frames could land on.
fn pin_frames(body: &mut Body, context: &Context, frames: &[Frame]) {
    let (mut is_in_prologue, mut is_after_pop) = (true, false);
    for node in &mut body.nodes {
        // With a frame pointer the rule is the same all through, but no label is among the pushes
        // that start the function, or the pops that end it.
        let bytes = context.survey.image.bytes(node.address..node.end());
        let is_pop = matches!(bytes, [0x58..=0x5f] | [0x41, 0x58..=0x5f]);
        is_in_prologue &= matches!(
            bytes,
            [0x50..=0x57] | [0x41, 0x50..=0x57] | [0x48, 0x89, 0xe5] | [0xf3, 0x0f, 0x1e, 0xfa]
        );
        let is_exempt = (is_in_prologue || is_pop && is_after_pop) && !node.frame.follows_stack_pointer();
        if frames.contains(&node.frame) && !is_exempt {
            node.is_pinned = true;
            node.is_frozen |= node.is_dead;
            node.is_dead = false;
        }
        is_after_pop = is_pop;
    }
    for index in 1..body.nodes.len() {
        let before = body.nodes[index - 1];
        let node = &mut body.nodes[index];
        // Padding that may be reached after all runs on into what follows it.
        if before.is_frozen && before.kind().is_padding() && before.end() == node.address {
            (node.is_pinned, node.is_frozen, node.is_dead) = (true, node.is_frozen || node.is_dead, false);
        }
    }
}

/// What nothing leads to may be data, so its bytes stay as they are.
fn freeze_orphans(body: &mut Body) {
    for at in 0..body.orphans.len() {
        let mut next = Some(body.orphans[at]);
        while let Some(index) = next {
            body.nodes[index].is_frozen = true;
            next = body.next(index).filter(|next| body.sources(*next).next().is_none());
        }
    }
}

fn source_of(body: &Body, context: &Context, jump: usize) -> Source {
    let decode = |index: usize| {
        let node = &body.nodes[index];
        decoder(context.survey.image.bytes(node.address..node.end()), node.address).decode()
    };
    let loaded = |load: &Instruction| {
        let is_indexed = load.memory_index_scale() == 8 && load.memory_base() == Register::None;
        let is_table = is_indexed && context.survey.is_switch_table(narrow(load.memory_displacement64()));
        if is_table { Source::SwitchTable } else { Source::Pointer }
    };
    let instruction = decode(jump);
    if instruction.op0_kind() == OpKind::Memory {
        return if is_in_red_zone(&instruction) { Source::RedZone } else { loaded(&instruction) };
    }
    let mut register = instruction.op0_register();
    for index in (0..jump).rev().take(MAX_LOOK_BACK).take_while(|index| body.nodes[index + 1].follows) {
        if matches!(body.nodes[index].kind(), Kind::Call | Kind::IndirectCall) && register == Register::RAX {
            return Source::Pointer;
        }
        let instruction = decode(index);
        if instruction.op0_register().full_register() != register {
            continue;
        }
        match instruction.mnemonic() {
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push | Mnemonic::Call => {}
            Mnemonic::Mov if instruction.op1_kind() == OpKind::Register => {
                register = instruction.op1_register().full_register();
            }
            // A sum may have been put aside on the stack.
            Mnemonic::Mov if instruction.memory_base() == Register::RSP => break,
            Mnemonic::Mov => return loaded(&instruction),
            Mnemonic::Lea if instruction.memory_base() == Register::RIP => return Source::Pointer,
            Mnemonic::Add | Mnemonic::Sub | Mnemonic::Lea => return Source::Sum,
            _ => break,
        }
    }
    Source::Unknown
}
