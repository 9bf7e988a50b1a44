#[divan::bench]
fn label() {
    shop::label(1);
}

#[divan::bench]
fn checksum() -> u64 {
    shop::checksum()
}

fn main() {
    divan::main();
}
