//! Profiles: their bytes, merging, and collecting them from events.

use proptest::prelude::*;
use ringtrace_mono_formats::aot::{Builder, Collector, Profile};
use ringtrace_trace::{
    Batch, Catalog, Class, ClassId, Event, Image, ImageId, Instance, InstanceId, ManagedEvent, Method,
    MethodKind, Sink,
};

use crate::seeded;

const HEADER: &[u8] = b"AOTPROFILE\0\0\x01\0";
const END: &[u8] = &[0; 5];

/// A record: its kind and id, further bytes, integers and texts.
fn record(kind: u8, id: i32, bytes: &[u8], integers: &[i32], texts: &[&str]) -> Vec<u8> {
    let mut record = [&[kind][..], &id.to_le_bytes(), bytes].concat();
    record.extend(integers.iter().flat_map(|integer| integer.to_le_bytes()));
    record.extend(
        texts.iter().flat_map(|text| (text.len() as i32).to_le_bytes().into_iter().chain(text.bytes())),
    );
    record
}

fn image(id: i32, name: &str, mvid: &str) -> Vec<u8> {
    record(1, id, &[], &[], &[name, mvid])
}

fn class(id: i32, image: i32, instance: i32, name: &str) -> Vec<u8> {
    record(2, id, &[0x12], &[image, instance], &[name])
}

fn instance(id: i32, arguments: &[i32]) -> Vec<u8> {
    record(3, id, &[], &[&[arguments.len() as i32], arguments].concat(), &[])
}

fn method(id: i32, owner: i32, instance: i32, name: &str) -> Vec<u8> {
    record(4, id, &[], &[owner, instance, 1], &[name, "*()(int)"])
}

fn file(records: &[Vec<u8>]) -> Vec<u8> {
    [HEADER, &records.concat(), END].concat()
}

fn sample() -> Vec<u8> {
    file(&[
        image(0, "App", "A"),
        class(1, 0, -1, ".Größe"),
        instance(2, &[1, 1]),
        class(3, 0, 2, "N.G`2/Inner"),
        method(4, 3, 2, "M"),
        method(5, 1, -1, "Main"),
    ])
}

fn names(profile: &Profile) -> Vec<String> {
    profile.methods().iter().map(|method| profile.method_name(method)).collect()
}

#[test]
fn a_profile_is_read_and_written_byte_for_byte() {
    let profile = Profile::parse(&[sample(), b"ignored".into()].concat()).unwrap();
    assert_eq!(names(&profile), ["N.G`2/Inner<Größe, Größe>:M<Größe, Größe> (int)", "Größe:Main (int)"]);
    assert_eq!(profile.to_bytes(), sample());
}

#[test]
fn faults_are_named_with_their_offset() {
    let first = image(0, "App", "A");
    let at = HEADER.len() + first.len();
    let cases = [
        (class(1, 7, -1, ".T"), format!("reference 7 at offset {} names no earlier image", at + 6)),
        (method(1, 0, -1, "M"), format!("reference 0 at offset {} names no earlier type", at + 5)),
        (class(1, 0, 1, ".T"), format!("reference 1 at offset {} names no earlier generic", at + 10)),
        (class(1, 0, -1, "T"), format!("type at offset {at} has no dot")),
        (record(3, 1, &[], &[i32::MAX], &[]), format!("length 2147483647 at offset {}", at + 5)),
        (record(1, 1, &[], &[-1], &[]), format!("length -1 at offset {}", at + 5)),
        (record(9, 1, &[], &[], &[]), format!("offset {at} has the unknown kind 9")),
    ];
    for (bad, expected) in cases {
        let error = Profile::parse(&file(&[first.clone(), bad])).unwrap_err().to_string();
        assert!(error.contains(&expected), "{error}");
    }
    let whole = sample();
    for length in HEADER.len()..whole.len() {
        assert!(Profile::parse(&whole[..length]).unwrap_err().to_string().contains("cut short"));
    }
}

#[test]
fn merging_unifies_images_by_name_and_keeps_each_method_once() {
    let other = file(&[
        image(70, "App", "B"),
        class(9, 70, -1, ".Größe"),
        method(3, 9, -1, "New"),
        method(2, 9, -1, "Main"),
    ]);
    let mut merged = Builder::default();
    [sample(), other].iter().for_each(|bytes| merged.add_all(&Profile::parse(bytes).unwrap()));
    let merged = merged.profile();
    assert_eq!((merged.images().len(), merged.types().len()), (1, 2));
    assert_eq!(names(merged)[1..], ["Größe:Main (int)", "Größe:New (int)"]);
}

#[test]
fn deep_and_branching_instances_cost_no_stack_and_no_time() {
    const DEPTH: i32 = 50_000;
    let mut records = vec![image(0, "App", "A"), class(1, 0, -1, ".T")];
    for id in (2..DEPTH * 2).step_by(2) {
        records.extend([instance(id, &[id - 1, id - 1]), class(id + 1, 0, id, ".G`2")]);
    }
    records.push(method(DEPTH * 2, DEPTH * 2 - 1, -1, "M"));
    let profile = Profile::parse(&file(&records)).unwrap();
    let mut kept = Builder::default();
    kept.add(&profile, profile.methods());
    assert!(kept.profile().to_bytes() == file(&records));
    assert!(names(&profile)[0].len() < 10_000);
}

#[test]
fn methods_are_collected_once_in_order_of_first_use() {
    let mut catalog = Catalog::default();
    let app = catalog.add_image(Image::with(|image| image.name = "App".into()));
    let emitted = catalog.add_image(Image::with(|image| image.is_dynamic = true));
    let mut add_class = |name: &str, image: ImageId, arguments: &[ClassId]| {
        let instance = match arguments {
            [] => InstanceId::NONE,
            _ => catalog.add_instance(Instance::with(|instance| instance.arguments = arguments.into())),
        };
        catalog.add_class(Class::with(|new| {
            (new.aot_name, new.image, new.instance) = (name.into(), image, instance)
        }))
    };
    let (plain, array, made) =
        (add_class("N.A/B/C", app, &[]), add_class("", app, &[]), add_class("", emitted, &[]));
    let (of_plain, of_array) = (add_class(".G`1", app, &[plain]), add_class(".G`1", app, &[array]));
    let nested = add_class(".H`1", app, &[of_array]);
    let mut add_method = |name: &str, class, kind| {
        catalog.add_method(Method::with(|new| {
            (new.name, new.aot_name, new.aot_signature) = (name.into(), name.into(), "void()".into());
            (new.class, new.kind) = (class, kind);
        }))
    };
    let managed = MethodKind::Managed;
    let uses = [
        (30, add_method("Late", plain, managed)),
        (20, add_method("Generic", of_plain, managed)),
        (10, add_method("Late", plain, managed)),
        (1, add_method("Wrapper", plain, MethodKind::Wrapper)),
        (2, add_method("OfArray", nested, managed)),
        (3, add_method("Emitted", made, managed)),
    ];
    let mut collector = Collector::default();
    for (time, method) in uses {
        let mut batch = Batch::default();
        let jit =
            ManagedEvent::Jit { method, code_address: 0, code_size: 0, duration_ns: 0, precompiled: false };
        batch.push(time, &Event::Managed(jit));
        collector.events(&catalog, &batch).unwrap();
    }
    let profile = collector.profile();
    assert_eq!(names(&profile), ["N.A/B/C:Late ()", "G`1<N.A/B/C>:Generic ()"]);
    let said = collector.omissions();
    assert_eq!(said.len(), 2);
    assert!(said[0].contains("1 method such as `OfArray`: a generic argument is an array"), "{said:?}");
    assert!(said[1].contains("`Emitted`") && said[1].contains("made at run time"), "{said:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..seeded() })]

    #[test]
    fn whatever_can_be_read_survives_a_merge(
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![0..6u8, any::<u8>()]), 1..4),
    ) {
        let mut bytes = sample();
        changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        if let Ok(profile) = Profile::parse(&bytes) {
            let mut merged = Builder::default();
            merged.add_all(&profile);
            prop_assert_eq!(names(&Profile::parse(&merged.profile().to_bytes()).unwrap()), names(&profile));
        }
    }
}
