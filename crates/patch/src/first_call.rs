//! A door for a function that makes a call before it has room for a jump, as in `push rax; call f`.
//!
//! Those instructions become one longer call, of the stub, with the same return address. The stub takes
//! that address off the stack, runs the probe and the push, puts the address back, and jumps to `f`.

use crate::body::{Body, Context};
use crate::doors::JUMP_BYTES;
use crate::recipe::{Step, Target};
use crate::shape::Kind;

/// The index of the call, if the function starts that way. It and what comes before are then frozen.
pub fn claim(body: &mut Body, context: &Context) -> Option<usize> {
    let bytes =
        |index: usize| body.nodes.get(index).map(|it| context.survey.image.bytes(it.address..it.end()));
    // The stub is entered with one word on the stack, so the call's unwind rule must be for one at most.
    let takes_a_word =
        matches!(bytes(body.entry)?, [0x50..=0x57] | [0x41, 0x50..=0x57] | [0x48, 0x83, 0xec, 8]);
    let call = if takes_a_word { body.next(body.entry)? } else { body.entry };
    let is_call = body.nodes[call].kind() == Kind::Call || matches!(bytes(call)?, [0xff, 0x15, ..]);
    let is_only_way_in = (body.entry..=call).all(|it| body.sources(it).next().is_none())
        && (call == body.entry || !body.nodes[call].is_pinned);
    (is_call && is_only_way_in).then(|| {
        body.nodes[body.entry..=call].iter_mut().for_each(|node| node.is_frozen = true);
        call
    })
}

/// `callee` is where a direct call leads.
pub fn write(body: &Body, context: &Context, call: usize, callee: Target, mut push: impl FnMut(Step)) {
    let (entry, call) = (body.nodes[body.entry].address, &body.nodes[call]);
    let bytes = context.survey.image.bytes(entry..call.end());
    let Some((prefixes, &old)) = bytes.split_last_chunk::<{ JUMP_BYTES as usize }>() else { return };
    push(Step::Source { address: entry, bytes });
    (entry..).zip(prefixes).for_each(|(address, &old)| push(Step::Prefix { address, old }));
    push(Step::CallDoor { address: call.end() - JUMP_BYTES, old, call: call.address });
    if call.address != entry {
        push(Step::Copy { length: (call.address - entry) as u8, displacement_at: 0 });
    }
    push(Step::PushReturn);
    // The stack is now as at any entry.
    push(Step::Source { address: entry, bytes: &[] });
    let [_, displacement @ ..] = old;
    push(match call.kind() {
        Kind::Call => Step::Jump { length: 0, to: callee },
        _ => Step::JumpThrough { slot: call.end().wrapping_add(u32::from_le_bytes(displacement)) },
    });
}
