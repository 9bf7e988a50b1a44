//! Narrows one thread's events to the calls and futures that carry a value, with what ran under them.

use ringtrace_trace::{ArgumentRole, Batch, CallStack, EndedFuture, Event, ManagedEvent};

/// The most values that wait for one call.
const MAX_HELD: usize = 256;

/// A number, or the text of an argument.
#[derive(Debug)]
pub(super) struct Wanted {
    text: String,
    number: Option<i64>,
    pub was_found: bool,
}

impl Wanted {
    pub fn new(text: &str) -> Self {
        // A span keeps the bits of a large unsigned number.
        let number = text.parse().ok().or_else(|| text.parse().ok().map(u64::cast_signed));
        Self { text: text.into(), number, was_found: false }
    }

    fn is_in(&self, event: &Event<'_>) -> bool {
        let is_text = |text: &str| {
            text == self.text
                || text.strip_prefix('"').and_then(|it| it.strip_suffix('"')) == Some(&self.text)
        };
        match *event {
            Event::Value { value } => self.number == Some(value),
            Event::Argument { role: ArgumentRole::Parameter, value, .. } => is_text(value),
            _ => EndedFuture::of(event).is_some_and(|future| {
                future.value.is_some() && future.value == self.number
                    || future.named_arguments().any(|(_, value)| is_text(value))
            }),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct ValuedCalls {
    open: CallStack<()>,
    /// How many calls are open around the selected one, if one is.
    selected: Option<usize>,
    /// The other values of the innermost call, in case the wanted one follows.
    held: Batch,
    /// The time of the last event that was passed on.
    latest_ns: u64,
    /// Whether that was a future, whose latency comes next.
    expects_latency: bool,
}

impl ValuedCalls {
    pub fn narrow(&mut self, wanted: &mut Wanted, batch: &Batch, out: &mut Batch) {
        out.reset(batch.thread());
        for (time, event) in batch {
            self.open.follow(time, &event);
            let follows_future = std::mem::take(&mut self.expects_latency);
            if let Some(around) = self.selected {
                self.selected = Some(around).filter(|_| self.open.len() > around);
            } else if wanted.is_in(&event) {
                wanted.was_found = true;
                self.expects_latency = !event.is_of_call();
                if let Some(call) = self.open.last().filter(|_| event.is_of_call()) {
                    self.selected = Some(self.open.len() - 1);
                    out.push(call.start_ns.max(self.latest_ns), &call.event());
                    self.held.iter().for_each(|(time, event)| out.push(time, &event));
                    self.held.reset(batch.thread());
                }
            } else if event.is_of_call() {
                (self.held.len() < MAX_HELD).then(|| self.held.push(time, &event));
                continue;
            } else if matches!(event, Event::Enter(_) | Event::Resume(_) | Event::Leave(_)) {
                self.held.reset(batch.thread());
                continue;
            } else if !(follows_future || concerns_process(&event)) {
                continue;
            }
            out.push(time, &event);
            self.latest_ns = time;
        }
    }
}

/// Whether an event is needed to make sense of the selected ones, wherever it happens.
fn concerns_process(event: &Event<'_>) -> bool {
    use ManagedEvent::{Clause, Jit, Monitor, Throw};
    match event {
        Event::Managed(event) => !matches!(event, Clause { .. } | Jit { .. } | Monitor { .. } | Throw { .. }),
        _ => matches!(
            event,
            Event::Dropped { .. }
                | Event::Free { .. }
                | Event::FreeUndone { .. }
                | Event::Unmapped { .. }
                | Event::Wake { .. }
        ),
    }
}
