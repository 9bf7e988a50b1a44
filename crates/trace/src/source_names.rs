//! The names that C# compilers make up for async methods, iterators and lambdas, as their authors know them.

use std::borrow::Cow;

/// `text`, with the first such name in it respelled: `Shop/<Buy>c__async0:MoveNext ()` becomes `Shop:Buy{async}`.
pub fn with_source_name(text: &str) -> Cow<'_, str> {
    respelled(text).map_or(text.into(), Cow::Owned)
}

fn respelled(text: &str) -> Option<String> {
    const STEP: &str = "MoveNext ()";
    let colon = text.find(":MoveNext ()").or_else(|| text.find(":<"))?;
    let (mut class, member) = (&text[..colon], &text[colon + 1..]);
    let mut made_up = Vec::new();
    while let Some((outer, inner)) = split_nested(class).filter(|(_, inner)| inner.starts_with('<')) {
        class = outer;
        made_up.extend(split_made_up(inner));
    }
    let (label, rest) = if let Some(rest) = member.strip_prefix(STEP) {
        let &(source, suffix) = made_up.first()?;
        // Roslyn spells async methods and iterators alike.
        let kinds = [("c__async", "async"), ("c__Iterator", "iterator"), ("d", "body")];
        let (_, kind) = kinds.iter().find(|(prefix, _)| suffix.starts_with(prefix))?;
        (format!("{}{{{kind}}}", inner_function(source, &[]).as_deref().unwrap_or(source)), rest)
    } else {
        let (name, rest) = member.split_at(member.find(" (")?);
        (inner_function(name, &made_up)?, rest)
    };
    Some(format!("{class}:{label}{rest}"))
}

/// The label of a lambda or a local function, which lies in the `classes` that were made up for it.
fn inner_function(name: &str, classes: &[(&str, &str)]) -> Option<String> {
    let (source, suffix) = split_made_up(name)?;
    let source =
        std::iter::once(source).chain(classes.iter().map(|class| class.0)).find(|it| !it.is_empty())?;
    match suffix.split_once("__")? {
        ("m" | "b", number) => Some(format!("{source}{{lambda#{number}}}")),
        ("g", local) => Some(format!("{source}{{{}}}", local.split('|').next()?)),
        _ => None,
    }
}

/// `("Buy", "c__async0")` for `<Buy>c__async0`.
fn split_made_up(name: &str) -> Option<(&str, &str)> {
    let (inside, mut depth) = (name.strip_prefix('<')?, 1);
    let end = inside.find(|c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0
    })?;
    Some((&inside[..end], &inside[end + 1..]))
}

/// The class around a nested one, and the nested one's own name.
fn split_nested(class: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let start = class.rfind(|c| {
        depth += i32::from(c == '>') - i32::from(c == '<');
        depth == 0 && matches!(c, '/' | ' ')
    })?;
    Some((&class[..start], class[start..].strip_prefix('/')?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_both_compilers_are_respelled() {
        for (made_up, source) in [
            ("Shop.Svc/<Handle>c__async1:MoveNext ()", "Shop.Svc:Handle{async}"),
            ("2× A/B/<Ids>c__Iterator0`1<A/C, int>:MoveNext ()  (a.cs:3)", "2× A/B:Ids{iterator}  (a.cs:3)"),
            ("Shop.Svc:<Price>m__1 (int)", "Shop.Svc:Price{lambda#1} (int)"),
            ("A/<Run>c__async0/<Run>c__AnonStorey1:<>m__0 ()", "A:Run{lambda#0} ()"),
            ("A/<Handle>d__5:MoveNext ()", "A:Handle{body}"),
            ("A/<>c__DisplayClass3_0:<Price>b__0 (int)", "A:Price{lambda#0} (int)"),
            ("A/<>c/<<Main>b__0_0>d:MoveNext ()", "A:Main{lambda#0_0}{body}"),
            ("A:<Sum>g__Add|3_0 (int)", "A:Sum{Add} (int)"),
        ] {
            assert_eq!(with_source_name(made_up), source);
        }
    }

    #[test]
    fn other_names_stay() {
        for name in
            ["List`1/Enumerator<int>:MoveNext ()", "a::<u8>::f (x)", ":<", "A/<:MoveNext ()", "A:<é (", ""]
        {
            assert_eq!(with_source_name(name), name);
        }
    }
}
