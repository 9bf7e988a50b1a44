fn all(harness: &mut criterion::Criterion) {
    // Set-up is no part of an iteration.
    (0..50).for_each(shop::label);
    harness.bench_function("label", |bencher| bencher.iter(|| shop::label(1)));
    harness.bench_function("checksum", |bencher| bencher.iter(shop::checksum));
}

criterion::criterion_group!(group, all);
criterion::criterion_main!(group);
