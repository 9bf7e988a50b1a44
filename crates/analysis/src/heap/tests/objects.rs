//! Garbage-collected heaps.

use ringtrace_trace::{Field, ManagedEvent as Managed};

use super::*;

const NURSERY: Managed<'static> = Managed::GcNursery { start: 0, size: 1000 };

impl Trace {
    fn collect(&mut self, generation: u8, findings: &[Managed<'_>]) {
        let phase = |phase| Managed::GcPhase { phase, generation };
        for event in [phase(7), phase(0)].iter().chain(findings).chain(&[phase(8), phase(9)]) {
            self.then(Event::Managed(*event));
        }
    }

    fn snapshot(&mut self, roots: &[u64], objects: &[(u64, ClassId, u64, &[u64])]) {
        let mut events = vec![Managed::HeapBegin {}, Managed::GcRoots { pairs: roots }];
        events.extend(objects.iter().map(|&(address, class, size, references)| Managed::HeapObject {
            class,
            address,
            size,
            generation: 1,
            references,
        }));
        events.push(Managed::HeapEnd {});
        self.collect(1, &events);
    }
}

#[test]
fn survivors_are_followed_through_moves_pins_and_censuses() {
    let mut trace = Trace::new();
    trace.then(Event::Managed(NURSERY));
    let objects = [("moved", 8), ("pinned", 16), ("garbage", 24), ("large", 5000), ("aged", 32)];
    for (name, address) in objects {
        let stack = trace.stack(&[name]);
        trace.then(alloc(address, 8, stack));
    }
    trace.collect(
        0,
        &[Managed::GcMoves { pairs: &[8, 2000, 32, 2008] }, Managed::GcRoots { pairs: &[1, 16] }],
    );
    let census = [Managed::GcLive { objects: &[3000, 16] }, Managed::GcLive { objects: &[] }];
    trace.collect(1, &[&[Managed::GcMoves { pairs: &[2000, 3000] }], &census[..]].concat());
    trace.then(alloc(8, 8, StackId::NONE));

    let heap = trace.heap();
    let figures = |pick: fn(Usage) -> u64| objects.map(|(name, _)| pick(site(&heap, name)));
    assert_eq!(figures(|usage| usage.live_count), [1, 1, 0, 0, 0]);
    assert_eq!(figures(|usage| usage.peak_count), [1, 1, 0, 1, 1]);
    assert_eq!(figures(|usage| usage.short_lived_count), [0, 0, 1, 0, 0]);
    assert_eq!((heap.live_bytes, heap.peak_bytes), (16, 32));
    assert!(heap.reliable && heap.as_of_collections && heap.caveats.is_empty());
}

#[test]
fn native_blocks_of_a_managed_process_outlive_a_census() {
    let mut trace = Trace::new();
    let native =
        made(|it: &mut Method| (it.name, it.kind) = ("leak".into(), ringtrace_trace::MethodKind::Place));
    let method = trace.catalog.add_method(native);
    let stack = trace.catalog.add_stack(made(|it: &mut Stack| it.method = method));
    trace.then(Event::Managed(NURSERY));
    trace.then(alloc(5000, 8, stack));
    trace.then(alloc(6000, 8, stack));
    trace.then(free(6000));
    trace.collect(1, &[Managed::GcLive { objects: &[] }]);
    let usage = site(&trace.heap(), "leak");
    assert_eq!((usage.count, usage.live_count, usage.peak_count), (2, 1, 2));
}

#[test]
fn collections_that_name_no_survivors_make_live_figures_unreliable() {
    let mut trace = Trace::new();
    trace.collect(0, &[]);
    trace.then(alloc(8, 8, StackId::NONE));
    trace.collect(0, &[]);
    assert!(!trace.heap().reliable);
}

#[test]
fn snapshots_give_growth_retained_sizes_and_the_path_from_a_field() {
    let mut trace = Trace::new();
    let node = trace.catalog.add_class(made(|it: &mut Class| {
        let field = |offset, name: &str| made(|it: &mut Field| (it.offset, it.name) = (offset, name.into()));
        (it.name, it.fields) = ("Node".into(), vec![field(16, "next"), field(24, "data")]);
    }));
    let (data, shared) = (trace.class("Data"), trace.class("Shared"));
    trace.then(Event::Managed(Managed::RootsAdded { start: 900, size: 100, source: 1, key: 0, label: "" }));
    trace.then(Event::Managed(Managed::RootNamed { slot: 800, name: "Cache.Head" }));
    trace.then(Event::Managed(Managed::RootNamed { slot: 808, name: "Other.Field" }));
    trace.snapshot(&[800, 1], &[(1, node, 32, &[])]);
    // The stack points straight at the data, but the static field is the reason that it stays.
    trace.snapshot(
        &[800, 1, 808, 4, 900, 3, 908, 5],
        &[
            (1, node, 32, &[16, 2]),
            (1, node, 0, &[24, 4]),
            (2, node, 32, &[16, 1, 24, 3]),
            (3, data, 1000, &[]),
            (4, shared, 50, &[]),
            (5, shared, 7, &[]),
        ],
    );

    let heap = trace.heap();
    let last = &heap.snapshots[1];
    assert_eq!((last.count, last.bytes, last.root_count), (5, 1121, 4));
    let types: Vec<_> = last.types.iter().map(|it| (&*it.name, it.count_change, it.retained_bytes)).collect();
    assert_eq!(types, [("Data", 1, 1000), ("Node", 1, 1064), ("Shared", 2, 57)]);
    let holders: Vec<_> = last.holders.iter().map(|it| (&*it.name, it.retained_bytes)).collect();
    assert_eq!(holders, [("Cache.Head", 1064), ("[stack]", 7)]);

    let grown = &heap.growth.as_ref().unwrap().types[0];
    let path = grown.path.as_ref().unwrap();
    let steps: Vec<_> = path.steps.iter().map(|step| (&*step.class, &*step.field)).collect();
    assert_eq!((grown.bytes_change, &*path.root), (1000, "Cache.Head"));
    assert_eq!(steps, [("Data", ""), ("Node", "data"), ("Node", "next")]);
    assert!(text(&heap).contains("← Node.data"));
}

#[test]
fn a_long_list_needs_no_recursion_and_its_path_is_cut() {
    const LENGTH: u64 = 100_000;
    let mut trace = Trace::new();
    let (link, tail) = (trace.class("Link"), trace.class("Tail"));
    let references: Vec<_> = (1..LENGTH).map(|address| [0, address + 1, 8, address - 1]).collect();
    let mut objects: Vec<_> =
        (1..).zip(&references).map(|(address, next)| (address, link, 8, &next[..])).collect();
    objects.push((LENGTH, tail, 8, &[]));
    trace.snapshot(&[0, 1], &objects);
    let heap = trace.heap();
    let [links, tail] = &heap.snapshots[0].types[..] else { panic!("not two types") };
    assert_eq!(links.retained_bytes, LENGTH * 8);
    assert_eq!(tail.path.as_ref().map(|path| path.omitted_steps), Some(LENGTH - 32));
}

#[test]
fn the_middle_of_a_long_series_keeps_only_totals_unless_chosen() {
    let mut trace =
        Trace::with(HeapOptions { compare_snapshots: Some((20, 50)), ..HeapOptions::default() }, 0);
    let class = trace.class("Buffer");
    (1..=60).for_each(|size| trace.snapshot(&[], &[(8, class, size, &[])]));
    let heap = trace.heap();
    assert_eq!(heap.snapshots.iter().filter(|snapshot| snapshot.detailed).count(), 33);
    assert_eq!(heap.growth.unwrap().types[0].bytes_change, 30);
}
