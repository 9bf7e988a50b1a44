//! A Rust function's name as a span and as a symbol, brought to one spelling.

/// Without generic arguments, which a span leaves blank, and without the brackets that some symbols
/// have around a method's type: `a::Stack::push` for `a::Stack<_>::push` and `<a::Stack<u8>>::push`.
pub(super) fn plain_path(name: &str) -> String {
    let mut path = String::with_capacity(name.len());
    let (mut skipped_depth, mut previous) = (0usize, ' ');
    for (index, c) in name.char_indices() {
        let closes = c == '>' && previous != '-';
        let follows_name = previous.is_alphanumeric() || previous == '_';
        if skipped_depth > 0 {
            skipped_depth = skipped_depth + usize::from(c == '<') - usize::from(closes);
        } else if c == '<' && (follows_name || previous == ':' && !name[index..].starts_with("<impl ")) {
            path.truncate(path.trim_end_matches(':').len());
            skipped_depth = 1;
        } else if c != '<' && !closes {
            path.push(c);
        }
        previous = c;
    }
    path
}

#[cfg(test)]
mod tests {
    use super::plain_path;

    #[test]
    fn a_span_and_its_symbols_come_to_one_path() {
        for spellings in [
            ["a::Stack<_>::push", "a::Stack<T>::push", "<a::Stack<alloc::vec::Vec<u8>>>::push"],
            ["a::apply", "a::apply::<fn(u8) -> u8>", "a::apply<u8>"],
            ["<a::B<_> as c::D>::e", "<a::B<T> as c::D>::e", "<a::B<u8> as c::D<u16>>::e"],
        ] {
            assert_eq!(spellings.map(plain_path), [spellings[0]; 3].map(plain_path));
        }
        assert_eq!(plain_path("a::Stack<_>::push"), "a::Stack::push");
        assert_ne!(plain_path("<a::B as c::D>::e"), plain_path("<a::F as c::D>::e"));
    }
}
