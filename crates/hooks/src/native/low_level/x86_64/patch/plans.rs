//! Gets the plan for an image: from `record`, which keeps plans, or else by making it here.

use std::fs::File;

use ringtrace::unstable::probe::ask_for_plan;
use ringtrace_patch::Plan;

use crate::native::low_level::x86_64::memory::Mapped;

/// The error is a phrase that says why the image cannot be patched.
pub(super) fn plan_for(file: &File) -> Result<Plan, String> {
    if let Some(answer) = ask_for_plan(file)
        && let Some(plan) = Plan::from_bytes(answer?)
    {
        return Ok(plan);
    }
    let mapped = Mapped::of_file(file).map_err(|error| format!("cannot read its file: {error}"))?;
    // SAFETY: the program has the same file mapped, and so would suffer as much if that were rewritten.
    ringtrace_patch::plan(unsafe { &*mapped.bytes() }).map_err(|refusal| refusal.to_string())
}
