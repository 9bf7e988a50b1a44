//! What the shared library uses of the runtime.
#![cfg(not(ringtrace_portable))]

mod support;

use ringtrace::unstable::hook::{Extras, Key, StackSource};
use ringtrace::{Class, ClassId, Event, Exit, Image, Method, StackId, unstable};

use support::record;

#[test]
fn hooks_pair_leaves_and_a_reused_key_keeps_both_meanings() {
    let named = |name: &str, image| Method::with(|method| (method.name, method.image) = (name.into(), image));
    let (a, b) = (Key::address(0x1000), Key::address(0x2000));
    let trace = record("calls", |_| {
        for (first, second) in [("a", "b"), ("c", "d")] {
            let image = unstable::define::intern_image(1, Image::default);
            assert_eq!(
                unstable::define::intern_method(0x1000, || named(first, image)),
                unstable::define::intern_method(0x1000, || unreachable!())
            );
            unstable::define::intern_method(0x2000, || named(second, image));
            unstable::hook::hook_leave(b, Exit::Exception);
            unstable::hook::hook_enter(a, 0);
            unstable::hook::hook_enter(b, 0);
            unstable::hook::hook_leave(a, Exit::Return);
            unstable::define::forget_image(image);
        }
    });
    assert_eq!(trace.outline(), "a( b( ?) ) c( d( ?) )");
}

#[test]
fn stacks_of_any_depth_go_through_a_small_ring_and_are_stored_once() {
    let trace = record("alloc,ring-size=16K", |_| {
        let define = |depth: u32| {
            Key::method(unstable::define::define_method(Method::with(|method| method.line = depth)))
        };
        let frames: Vec<Key> = (0..5000).map(define).collect();
        unstable::define::intern_class(77, || Class::with(|class| class.name = "Item".into()));
        for (depth, unchanged) in [(5000, 0), (3, 3), (5000, 3), (5000, 5000)] {
            let event =
                Event::Alloc { address: 8, size: depth as u64, class: ClassId::NONE, stack: StackId::NONE };
            let stack = StackSource::Frames { frames: &frames[..depth], unchanged };
            unstable::hook::guard().unwrap().emit_with(&event, Extras { stack, class_key: 77, fenced: true });
        }
    });
    assert_eq!((trace.summary.events(), trace.catalog.stacks().len()), (4, 5000));
    for (_, _, event) in trace.events() {
        let Event::Alloc { size, class, stack, .. } = event else { panic!("{event:?}") };
        assert_eq!(trace.catalog.class(class).name, "Item");
        assert!(
            trace
                .catalog
                .frames(stack)
                .map(|method| trace.catalog.method(method).line)
                .eq((0..size as u32).rev())
        );
    }
}
