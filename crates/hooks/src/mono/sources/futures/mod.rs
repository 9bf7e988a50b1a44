//! C# async methods as futures. Each run of a state machine's `MoveNext` is a poll.

mod in_flight;
mod machine;

use std::cell::RefCell;
use std::sync::{Arc, LazyLock, Once};

use dashmap::DashMap;
use ringtrace::unstable::control::note;
use ringtrace::unstable::define::intern_method;
use ringtrace::unstable::hook::{calls_on, guard};
use ringtrace::unstable::os::now_ns;
use ringtrace_trace::{ArgumentRole, EndedFuture, Event, Method, MethodId};

use self::in_flight::{Call, MAX_IN_FLIGHT, Shared, lock};
use self::machine::{Instance, Machine};
use super::args;
use super::calls::{self, Observer};
use crate::mono::api::profiler::Profiler;
use crate::mono::api::*;
use crate::mono::common::feature::Feature;
use crate::mono::common::names;

static FUTURES: Feature =
    Feature::new("The latencies of async methods", &[args::load_contexts, in_flight::load, machine::load]);
static MACHINES: LazyLock<DashMap<MonoMethod, Option<Arc<Machine>>>> = LazyLock::new(DashMap::new);

/// A poll that is running.
#[derive(Clone)]
struct Poll {
    method: MonoMethod,
    instance: Instance,
    call: Shared,
    since_ns: u64,
    is_first: bool,
}

thread_local! {
    static POLLS: RefCell<Vec<Poll>> = const { RefCell::new(Vec::new()) };
}

/// Only during init.
pub fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if !FUTURES.require() {
            return;
        }
        if !args::enable_contexts() {
            return FUTURES.report("the runtime has started already");
        }
        calls::observe(Observer { wants: |method| machine(method).is_some(), entered, leaving });
        let profiler = Profiler::new();
        profiler.image_unloaded(|_| MACHINES.clear());
        profiler.method_exception_leave(|method, _| _ = take_poll(method));
        profiler.runtime_initialized(|| {
            if args::lacks_context() {
                note(
                    false,
                    "Async methods are not shown as futures: the JIT of this Mono gives no call context.",
                );
            }
        });
    });
}

fn machine(method: MonoMethod) -> Option<Arc<Machine>> {
    if let Some(known) = MACHINES.get(&method) {
        return known.clone();
    }
    let machine = Machine::of(method).map(Arc::new);
    MACHINES.insert(method, machine.clone());
    machine
}

fn emit(event: &Event<'_>) {
    guard().inspect(|guard| guard.emit(event));
}

fn link(call: &Shared, is_first: bool) {
    let start_ns = lock(call).start_ns;
    emit(&Event::Flow { id: start_ns ^ (Arc::as_ptr(call).addr() as u64).rotate_left(40), is_first });
}

fn entered(method: MonoMethod, context: MonoCallContext) {
    let Some(instance) = machine(method).and_then(|machine| machine.instance(context)) else { return };
    let (now, outer) = (now_ns(), POLLS.with_borrow(|polls| polls.last().cloned()));
    // A call that ends runs what waited for it before it returns, and that time is not its own.
    if let Some(outer) = outer.as_ref().filter(|outer| outer.instance.has_ended()) {
        lock(&outer.call).busy_ns += now.saturating_sub(outer.since_ns);
        end(&outer.call, now);
    }
    let (task, id) = (instance.own_task(), names::method_id(method));
    let call = match task.map(in_flight::find) {
        None if calls_on() => {
            let parent = outer.map_or(MethodId::NONE, |outer| lock(&outer.call).method);
            let arguments = args::take_arguments(method);
            Shared::new(Call { method: id, parent, start_ns: now, arguments, ..Call::default() }.into())
        }
        Some(Some(call)) => {
            lock(&call).resume(now);
            link(&call, false);
            call
        }
        // Its start was not seen, or has not yet been noted by the thread that made it wait.
        _ => Shared::new(Call { method: id, has_ended: true, ..Call::default() }.into()),
    };
    let arguments = lock(&call).arguments.clone();
    for (name, value) in (EndedFuture { arguments: &arguments, ..EndedFuture::default() }).named_arguments() {
        let role = if name == "this" { ArgumentRole::This } else { ArgumentRole::Parameter };
        emit(&Event::Argument { role, name, value });
    }
    let poll = Poll { method, instance, call, since_ns: now, is_first: task.is_none() };
    POLLS.with_borrow_mut(|polls| polls.push(poll));
}

fn take_poll(method: MonoMethod) -> Option<Poll> {
    POLLS.try_with(|polls| polls.borrow_mut().pop_if(|poll| poll.method == method)).ok()?
}

fn leaving(method: MonoMethod, _: MonoCallContext) {
    let Some(Poll { instance, call, since_ns, is_first, .. }) = take_poll(method) else { return };
    let now = now_ns();
    lock(&call).busy_ns += now.saturating_sub(since_ns);
    let Some(task) = instance.own_task() else { return end(&call, now) };
    if !instance.has_ended() && !lock(&call).has_ended {
        let awaiting = instance.awaited_task().map(|awaited| (describe(awaited), now));
        lock(&call).awaiting = awaiting;
        if is_first {
            link(&call, true);
            if !in_flight::add(task, call.clone()) {
                static ONCE: Once = Once::new();
                let text =
                    || format!("Over {MAX_IN_FLIGHT} async calls waited at once, so some have no latency.");
                ONCE.call_once(|| note(true, text()));
            }
        }
    }
    // Asked again, since the next poll may have run on another thread and not found the call.
    if instance.has_ended() {
        end(&in_flight::find(task).unwrap_or(call), now);
        in_flight::remove(task);
    }
}

/// A task that is awaited is an async call that is followed, or else goes by its type.
fn describe(task: MonoObject) -> MethodId {
    if let Some(call) = in_flight::find(task) {
        return lock(&call).method;
    }
    let class = mono_object_get_class(task);
    let define = || {
        let name = match class_name(class) {
            name if name.ends_with("/DelayPromise") || name.ends_with(".DelayPromise") => "Task.Delay".into(),
            name => name,
        };
        let image = names::image_id(mono_class_get_image(class));
        Method::with(|method| (method.name, method.image) = (name, image))
    };
    // No method has a class's address.
    intern_method(class.address() as u64, define)
}

fn end(call: &Shared, now: u64) {
    let ended = std::mem::replace(&mut *lock(call), Call { has_ended: true, ..Call::default() });
    let Call { method, parent, start_ns, busy_ns, awaited, arguments, has_ended: false, .. } = ended else {
        return;
    };
    let latency_ns = now.saturating_sub(start_ns);
    let future = EndedFuture {
        method,
        parent,
        latency_ns,
        busy_ns,
        awaited,
        arguments: &arguments,
        ..EndedFuture::default()
    };
    future.events().iter().for_each(emit);
}
