//! A panic of the drain itself, outside any sink. The resolver that causes it stays for good, so this
//! test has a process to itself.
#![cfg(not(ringtrace_portable))]

mod support;

use std::sync::mpsc;
use std::time::Duration;

use ringtrace::unstable;
use ringtrace::{Image, MethodKind, Session};
use ringtrace_trace::{Resolver, Symbol};
use support::Keep;

struct Broken;

impl Resolver for Broken {
    fn resolve(&mut self, _: &Image, _: u64, _: MethodKind) -> Vec<Symbol> {
        panic!("on purpose")
    }
}

#[test]
fn no_thread_waits_for_a_drain_that_has_panicked() {
    unstable::control::ambient::set_resolver(|| Box::new(Broken));
    let (sender, outcome) = mpsc::channel();
    std::thread::spawn(move || {
        let session = Session::builder().options("ring-size=16K").sink(Keep::default()).start().unwrap();
        let key = unstable::hook::Key::address(work as fn() as usize);
        unstable::hook::hook_enter(key, 0);
        // Far more than the ring holds.
        (0..100_000).for_each(|_| work());
        assert!(session.flush().is_err());
        sender.send(session.finish()).unwrap();
    });
    let error = outcome.recv_timeout(Duration::from_secs(120)).unwrap().unwrap_err();
    assert!(error.to_string().contains("the helper thread panicked"), "{error}");
}

fn work() {
    let _call = call!("work");
}
