//! `--profile=ringtrace:aot`: the options and file format of Mono's AOT profiler.
//!
//! Methods are named soon after their first use, so writing the profile needs nothing from Mono. That
//! is why it outlives an unloaded domain or an unhandled exception.

mod backlog;
mod gathering;
mod options;
mod pattern;
mod receiver;
mod settings;

use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use ringtrace::unstable::control::{AfterCommand, add_command, ambient};
use ringtrace::unstable::hook::spawn_untraced;
use ringtrace::unstable::os::warn;
use ringtrace_trace::options::Options;

use super::{output, port, recording};
use crate::mono::api::blocking::while_collectable;
use crate::mono::api::profiler::{Profiler, shield};
use crate::mono::api::{MonoMethod, attached, mono_method_get_token};
use crate::mono::common::events::Events;
use crate::mono::common::{names, shutdown};
use options::AotOptions;
use receiver::Receiver;
use settings::{DEFAULT_OUTPUT, Settings};

/// How long the runtime's shutdown waits for a call of the receiver on another thread, which
/// `Environment.Exit` may have frozen.
const PATIENCE: Duration = Duration::from_secs(5);

static SETTINGS: OnceLock<Settings> = OnceLock::new();
/// The thread that is ending the profile.
static STOPPER: Mutex<Option<ThreadId>> = Mutex::new(None);
static STOPPED: Condvar = Condvar::new();

/// Who ends the profile.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    /// One of Mono's threads, in a callback.
    Attached,
    Foreign,
}

pub fn init(text: &str) -> Result<(), String> {
    let options = AotOptions::parse(text)?;
    if options.help {
        output::exit_after_help(options::HELP);
    }
    if SETTINGS.get().is_some() {
        return Err("`--profile=ringtrace:aot` is given twice; see MONO_ENV_OPTIONS too".into());
    }
    let settings = Settings::new(&options)?;
    let settings = SETTINGS.get_or_init(|| settings);
    if let Some(port) = options.port {
        serve(port)?;
    }
    gathering::open(options.output.as_deref().or(settings.receiver.is_none().then_some(DEFAULT_OUTPUT)))?;
    let recorded = Options { has_other_events: true, ..Options::default() };
    // What is left out is listed by name, and another recording shares the definitions.
    let needs_names = settings.verbose || recording::INHERITED.is_some();
    if needs_names {
        names::spell_out();
    }
    let ends_at_exit = options.port.is_none() && settings.duration.is_none() && settings.write_at.is_none();
    let can_wait = ends_at_exit && !needs_names && settings.receiver.is_none() && attached::load().is_ok();
    let events = if can_wait { Events::NONE } else { Events::JIT };
    recording::start(events, recorded, vec![Box::new(gathering::Feed(settings))])?;
    if can_wait {
        backlog::install();
    }

    // Mono calls the newest profiler first, so the method that ends the profile is not in it.
    let profiler = Profiler::new();
    if settings.write_at.is_some() {
        profiler.jit_done(|method, _| on_method(method));
    }
    if settings.duration.is_some() {
        profiler.runtime_initialized(start_timer);
    }
    if settings.receiver.is_some() {
        profiler.runtime_shutdown_begin(on_shutdown);
    }
    Ok(())
}

fn serve(port: u16) -> Result<(), String> {
    // The reply has no frame: its end is that of the connection.
    add_command("save", |_, reply| {
        ambient::flush();
        reply.write_all(&gathering::bytes()).map(|()| AfterCommand::Close)
    });
    add_command("quit", |_, _| {
        stop(Caller::Foreign, "on `quit`");
        Ok(AfterCommand::Close)
    });
    port::open(port).map(drop)
}

fn on_method(method: MonoMethod) {
    // A wrapper bears the name of what it wraps, and has no token.
    if let Some(pattern) = SETTINGS.get().and_then(|settings| settings.write_at.as_ref())
        && pattern.matches(method)
        && mono_method_get_token(method) != 0
    {
        stop(Caller::Attached, &format!("at `{}`", pattern.text));
    }
}

fn start_timer() {
    let Some(duration) = SETTINGS.get().and_then(|settings| settings.duration) else { return };
    let timer = spawn_untraced("ringtrace-aot", move || {
        if !shutdown::wait_for_end(duration) {
            shield(|| stop(Caller::Foreign, &format!("after {duration:?}")));
        }
    });
    if let Err(error) = timer {
        warn(format_args!("aot: `duration` has no effect, since its thread did not start: {error}"));
    }
}

/// The last moment at which managed code can take the profile.
fn on_shutdown() {
    while_collectable(|| {
        let stopper = STOPPER.lock().unwrap_or_else(PoisonError::into_inner);
        let is_other =
            |stopper: &mut Option<ThreadId>| stopper.is_some_and(|id| id != thread::current().id());
        drop(STOPPED.wait_timeout_while(stopper, PATIENCE, is_other));
    });
    stop(Caller::Attached, "at exit");
}

/// Ends the profile and delivers it, unless that is done or under way.
fn stop(caller: Caller, occasion: &str) {
    let Some(settings) = SETTINGS.get().filter(|_| !shutdown::has_ended()) else { return };
    {
        let mut stopper = STOPPER.lock().unwrap_or_else(PoisonError::into_inner);
        let is_left_to_shutdown =
            caller == Caller::Foreign && settings.receiver.is_some() && receiver::is_too_late_to_attach();
        if stopper.is_some() || is_left_to_shutdown {
            return;
        }
        *stopper = Some(thread::current().id());
    }
    let close = || {
        gathering::is_open() && {
            ambient::flush();
            gathering::close(settings, occasion)
        }
    };
    let was_open = if caller == Caller::Attached { while_collectable(close) } else { close() };
    if let Some(receiver) = settings.receiver.as_ref().filter(|_| was_open) {
        let send = if caller == Caller::Attached { Receiver::send } else { Receiver::attach_and_send };
        if let Err(why) = send(receiver, gathering::bytes()) {
            warn(format_args!("aot: cannot give the profile to `{}`: {why}", receiver.pattern.text));
            gathering::rescue();
        }
    }
    *STOPPER.lock().unwrap_or_else(PoisonError::into_inner) = None;
    STOPPED.notify_all();
}
