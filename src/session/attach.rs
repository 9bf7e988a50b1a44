//! Recording for a `record` that attaches to the process as it runs.
//!
//! The shared library does its errands on the thread that `record` has borrowed. The Rust crate cannot: that thread
//! may be inside the program's own allocator. It only rings a bell, which its next span answers.

use std::ffi::CStr;
use std::sync::OnceLock;

use ringtrace_trace::options::Options;

use super::lifecycle::{self, Starter};
use super::state::{self, Origin, Phase, Settings, State, with_state};
use super::{control, link, steering};
use crate::current::switches;
use crate::recorder::{Unseen, is_inside_tracer};
use crate::shared::address::Address;
use crate::shared::visit::{Answer, Errand, Place, TEXT_BYTES, Visit};
use crate::sys::KeepErrno;

/// Does an errand, given its text and places. Gives the answer and its text.
pub type Host = fn(Errand, &str, &mut [Place]) -> (Answer, String);

static HOST: OnceLock<Host> = OnceLock::new();

/// Has `host` do the errands.
pub fn receive_visits(host: Host) {
    HOST.get_or_init(|| host);
}

#[cfg(all(target_arch = "x86_64", not(ringtrace_off), not(ringtrace_portable)))]
crate::arch::note_of_function!(
    if cfg!(ringtrace_library) {
        crate::shared::visit::NOTE_OF_LIBRARY
    } else {
        crate::shared::visit::NOTE_OF_CRATE
    },
    on_visit
);

/// # Safety
/// The visit's text and places are as it says, and nothing else uses them.
#[cfg_attr(not(all(target_arch = "x86_64", not(ringtrace_off), not(ringtrace_portable))), allow(dead_code))]
unsafe extern "C" fn on_visit(visit: &mut Visit) {
    let Some(errand) = Errand::from_number(visit.errand).filter(|_| visit.version == Visit::CURRENT) else {
        return;
    };
    // The doors take no lock, so a thread may see to them whatever it was doing.
    if is_inside_tracer() && !matches!(errand, Errand::Patch | Errand::Unpatch) {
        return visit.answer = Answer::NotNow as u64;
    }
    let (_unseen, _errno) = (Unseen::new(), KeepErrno::new());
    // SAFETY: the caller's promise.
    let (buffer, places) = unsafe {
        let places = std::slice::from_raw_parts_mut(visit.places[0] as *mut Place, visit.places[1] as usize);
        (&mut *(visit.text as *mut [u8; TEXT_BYTES]), places)
    };
    let text =
        CStr::from_bytes_until_nul(buffer).ok().and_then(|text| text.to_str().ok()).unwrap_or_default();
    let mut reply = |answer: Answer, text: &str, buffer: &mut [u8]| {
        let length = text.len().min(TEXT_BYTES - 1);
        buffer[..length].copy_from_slice(&text.as_bytes()[..length]);
        (buffer[length], visit.answer) = (0, answer as u64);
    };
    match HOST.get() {
        Some(host) => {
            let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| host(errand, text, places)));
            let (answer, text) = done.unwrap_or_else(|_| (Answer::Refused, "the library panicked".into()));
            reply(answer, &text, buffer);
        }
        None => {
            let (answer, text) = ring_bell(errand, text);
            reply(answer, text, buffer);
        }
    }
}

/// It allocates nothing and waits for no lock.
fn ring_bell(errand: Errand, address: &str) -> (Answer, &'static str) {
    let Some(mut state) = state::try_lock() else { return (Answer::NotNow, "") };
    let mut bell = [[0; _]; _];
    match (errand, state.why_not_attach(), bell.as_flattened_mut().get_mut(..address.len())) {
        (Errand::End, ..) if !link::is_attached() && state.bell.is_none() => return (Answer::Done, ""),
        (Errand::End, ..) => {}
        (_, Some(why), _) => return (Answer::Refused, why),
        (Errand::Begin | Errand::BeginAndSample, _, Some(room)) => room.copy_from_slice(address.as_bytes()),
        _ => return (Answer::Done, ""),
    }
    state.bell = Some(bell);
    lifecycle::provide_services();
    steering::ring_bell(answer_bell);
    switches::steer_calls();
    state.on_change.inspect(|on_change| on_change(None));
    (Answer::Done, "")
}

fn answer_bell() {
    let bell = with_state(|state| {
        let bell = state.bell.take();
        // A session that has started meanwhile has set the switches itself.
        if bell.is_some() && matches!(state.phase, Phase::Idle) {
            state.switch_off();
        }
        bell
    });
    let Some(bell) = bell else { return };
    match str::from_utf8(bell.as_flattened()).unwrap_or_default().trim_end_matches('\0') {
        "" => detach(),
        // `record` finds no spans then, and says so.
        address => drop(attach(address, |_| Ok(false))),
    }
}

/// Why the process cannot record for a `record` that attaches, as a phrase.
pub fn why_not_attach() -> Option<&'static str> {
    with_state(|state| state.why_not_attach())
}

impl State {
    fn why_not_attach(&self) -> Option<&'static str> {
        match link::get() {
            Some(link) if link::is_attached() => {
                link.hub.is_listening().then_some("another `ringtrace record` is attached to it")
            }
            Some(_) => Some("it was started under `ringtrace record`, and stays bound to that"),
            None => (!matches!(self.phase, Phase::Idle)).then_some("it is making a recording of its own"),
        }
    }
}

/// Records for the `record` at `address`. First `prepare` gets its options, and says whether this runtime is to take
/// the samples. The error is a phrase.
pub fn attach(address: &str, prepare: impl FnOnce(&Options) -> Result<bool, String>) -> Result<(), String> {
    let address = Address::parse(address).ok_or("the address of `record` is malformed")?;
    lifecycle::prepare_process();
    let link = with_state(|state| {
        state.why_not_attach().map_or(Ok(()), Err)?;
        state.detach();
        steering::forget_commands();
        link::attach(address).ok_or("it cannot reach the memory of `record`, by `/proc` or by a socket")
    })?;
    let begin = || {
        let options = Options::parse(&link.hub.options().unwrap_or_default()).map_err(|it| it.to_string())?;
        let options = Options { port: link.hub.port(), ..options };
        let samples = prepare(&options)?;
        with_state(|state| {
            // A session may have started, and sent `record` away.
            (link::is_attached() && matches!(state.phase, Phase::Idle)).then_some(())?;
            (state.link, state.obeyed, state.origin) = (Some(link), Default::default(), Origin::now());
            state.settings = Settings { samples, ..Settings::new(options) };
            // The library sees the program's allocations, through `malloc`.
            state.settings.allocations &= cfg!(ringtrace_library);
            state.phase = Phase::Armed;
            Some(())
        })
        .ok_or("it has started a recording of its own")?;
        lifecycle::start(Starter::FirstEvent, Vec::new()).map_err(|error| error.to_string())
    };
    begin().inspect(|()| control::tell_of_change()).inspect_err(|_| detach())
}

/// Ends that recording, if there is one.
pub fn detach() {
    with_state(|state| {
        state.detach();
        steering::forget_commands();
    });
    control::tell_of_change();
}
