#![feature(test)]
extern crate test;

#[bench]
fn label(bencher: &mut test::Bencher) {
    bencher.iter(|| shop::label(1));
}

#[bench]
fn checksum(bencher: &mut test::Bencher) {
    bencher.iter(shop::checksum);
}
