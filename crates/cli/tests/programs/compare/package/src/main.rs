fn main() {
    (0..std::env::args().nth(1).unwrap().parse().unwrap()).for_each(shop::label);
}
