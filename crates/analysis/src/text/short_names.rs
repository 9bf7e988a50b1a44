//! Shortens the long names of C++ and Rust.

use std::borrow::Cow;

/// Names up to this long stay as they are.
const ROOM: usize = 80;
const STRING: &str = "basic_string<char, std::char_traits<char>, std::allocator<char> >";

/// `text`, without as many of its arguments as it takes to fit: first the innermost generic ones, and last the parameters.
pub fn shortened(text: &str) -> Cow<'_, str> {
    if text.len() <= ROOM || !text.contains("::") {
        return text.into();
    }
    let plain = text
        .replace(STRING, "string")
        .replace("__cxx11::", "")
        .replace("std::__1::", "std::")
        .replace("[abi:cxx11]", "");
    let mut attempts = [usize::MAX, 2, 1, 0].into_iter().map(|depth| elided(&plain, ['<', '>'], depth));
    attempts
        .find(|text| text.len() <= ROOM)
        .unwrap_or_else(|| elided(&elided(&plain, ['<', '>'], 0), ['(', ')'], 0))
        .into()
}

/// With `…` for what is inside more than `depth` pairs of brackets.
fn elided(text: &str, [open, close]: [char; 2], depth: usize) -> String {
    // For each open bracket, whether it holds arguments, unlike those of `<T as Trait>` or `(anonymous namespace)`.
    let (mut out, mut brackets, mut level) = (String::new(), Vec::new(), 0);
    for (index, character) in text.char_indices() {
        let before = &text[..index];
        let is_operator = before.ends_with('-') || before.trim_end_matches(character).ends_with("operator");
        if character == close && !is_operator {
            level -= usize::from(brackets.pop() == Some(true));
        }
        out.extend((level <= depth).then_some(character));
        if character == open && !is_operator {
            let follows_name = before.ends_with(|last: char| last.is_alphanumeric() || "_>])".contains(last));
            let rest = &text[index + 1..];
            let has_arguments = (follows_name
                || before.ends_with("::") && open == '<' && !rest.starts_with("impl "))
                && !rest.starts_with(close);
            brackets.push(has_arguments);
            out.extend((has_arguments && level == depth).then_some('…'));
            level += usize::from(has_arguments);
        }
    }
    // Brackets that never close were something else.
    if level == 0 { out } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_go_from_the_inside_until_the_name_fits() {
        let string = format!("std::__cxx11::{STRING}");
        for (name, short) in [
            ("std::vector<int, std::allocator<int> >::push_back(int const&)".into(), "std::vector<int, std::allocator<int> >::push_back(int const&)"),
            (format!("parse({string} const&)  a.cpp:7"), "parse(std::string const&)  a.cpp:7"),
            (
                format!("std::map<{string}, std::vector<int, std::allocator<int> >, std::less<{string} > >::operator<<(int)"),
                "std::map<std::string, std::vector<…>, std::less<…> >::operator<<(int)",
            ),
            (
                "<core::iter::adapters::map::Map<shop::orders::Pending, fn() -> u8> as shop::Priced>::total_price".into(),
                "<core::iter::adapters::map::Map<…> as shop::Priced>::total_price",
            ),
            (format!("(anonymous namespace)::f({})", ["unsigned long"; 9].join(", ")), "(anonymous namespace)::f(…)"),
        ] {
            assert_eq!(shortened(&name), short);
        }
    }
}
