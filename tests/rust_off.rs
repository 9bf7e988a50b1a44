//! The feature `off` leaves no names in the program. Run this with and without it.

#[cfg(feature = "off")]
#[path = "released/items.rs"]
mod items;
#[cfg(feature = "off")]
#[path = "released/program.rs"]
mod program;

use ringtrace::{counter, mark, span, trace};

#[trace(value = id)]
fn plain_canary(id: u8) -> u8 {
    let _span = span!("span canary", id);
    mark!("mark canary");
    counter!("counter canary", id);
    let _inner = ringtrace::parent!("parent canary", id).enter();
    id + 1
}

#[trace(name = "future canary", value = id, text = id)]
async fn future(id: u8) -> u8 {
    id + 2
}

#[test]
fn names_are_in_the_program_only_while_tracing_is_compiled_in() {
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    assert_eq!(std::pin::pin!(future(plain_canary(1))).poll(&mut context), 4.into());

    let program =
        String::from_utf8_lossy(&std::fs::read(std::env::current_exe().unwrap()).unwrap()).into_owned();
    // In capitals here, so that the test does not find its own text.
    for name in [
        "PLAIN_CANARY::HERE",
        "SPAN CANARY",
        "MARK CANARY",
        "PARENT CANARY",
        "COUNTER CANARY",
        "FUTURE CANARY",
    ] {
        assert_eq!(program.contains(&name.to_lowercase()), !cfg!(feature = "off"), "{name}");
    }
}
