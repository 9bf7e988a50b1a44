//! The counting helpers in a program whose global allocator does not count.

#[test]
#[should_panic(expected = "#[global_allocator]")]
fn counting_refuses_rather_than_finding_nothing() {
    ringtrace::assert_allocations(0, || Box::new(1));
}
