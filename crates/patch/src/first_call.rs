//! A door for a function that makes a call before it has room for a jump, as in `push rax; call f`.
//!
//! Those instructions become one longer call, of the stub, with the same return address. The stub takes
//! that address off the stack, runs the probe and what came before the call, puts the address back, and jumps to `f`.

use crate::body::{Body, Context};
use crate::doors::JUMP_BYTES;
use crate::recipe::{Step, Target};
use crate::shape::Kind;
use crate::unwind::Frame;

/// The index of the call, if the function starts that way. It and what comes before are then frozen.
pub fn claim(body: &mut Body, context: &Context) -> Option<usize> {
    let (nodes, entry) = (&body.nodes, body.entry);
    let mut index = entry;
    while nodes[index].kind() == Kind::Plain && nodes[index].end() - nodes[entry].address < JUMP_BYTES {
        index = body.next(index).filter(|next| !nodes[*next].is_pinned)?;
    }
    let call = &nodes[index];
    let is_through_slot = context.survey.image.bytes(call.address..call.end()).starts_with(&[0xff, 0x15]);
    // The stub is entered with one word on the stack, and has the call's unwind rule until it drops that.
    let unwinds_alike = index == entry || call.frame == Frame::ONE_WORD;
    let has_other_way_in = (entry..=index).any(|it| body.sources(it).next().is_some());
    ((call.kind() == Kind::Call || is_through_slot) && unwinds_alike && !has_other_way_in).then(|| {
        body.nodes[entry..=index].iter_mut().for_each(|node| node.is_frozen = true);
        index
    })
}

/// `callee` is where a direct call leads.
pub fn write(body: &Body, context: &Context, call: usize, callee: Target, mut push: impl FnMut(Step)) {
    let before = &body.nodes[body.entry..call];
    let (entry, call) = (body.nodes[body.entry].address, &body.nodes[call]);
    let bytes = context.survey.image.bytes(entry..call.end());
    let Some((prefixes, &old)) = bytes.split_last_chunk::<{ JUMP_BYTES as usize }>() else { return };
    push(Step::Source { address: entry, bytes });
    (entry..).zip(prefixes).for_each(|(address, &old)| push(Step::Prefix { address, old }));
    push(Step::CallDoor { address: call.end() - JUMP_BYTES, old, call: call.address });
    before.iter().for_each(|node| push(Step::Copy { length: node.shape.length(), displacement_at: 0 }));
    push(Step::PushReturn);
    // The stack is now as at any entry.
    push(Step::Source { address: entry, bytes: &[] });
    let [_, displacement @ ..] = old;
    push(match call.kind() {
        Kind::Call => Step::Jump { length: 0, to: callee },
        _ => Step::JumpThrough { slot: call.end().wrapping_add(u32::from_le_bytes(displacement)) },
    });
}
