//! Which methods are recorded or shown.

/// Patterns on method and image names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// If there are any, a method must match one.
    pub include: Vec<String>,
    /// A method must match none.
    pub exclude: Vec<String>,
}

impl Filter {
    /// Whether it lets everything through.
    pub fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    /// Whether the method `name` of `image` passes.
    pub fn allows(&self, name: &str, image: &str) -> bool {
        let any = |patterns: &[String]| patterns.iter().any(|pattern| Self::matches(pattern, name, image));
        (self.include.is_empty() || any(&self.include)) && !any(&self.exclude)
    }

    /// Whether `pattern` matches the image, the method's whole name, or its name without the
    /// parameter list.
    pub fn matches(pattern: &str, name: &str, image: &str) -> bool {
        glob_matches(pattern, name)
            || without_parameters(name).is_some_and(|bare| glob_matches(pattern, bare))
            || !image.is_empty() && glob_matches(pattern, image)
    }
}

/// `ns::f` for `ns::f(int) const`, and `T:M` for `T:M (int)`.
fn without_parameters(name: &str) -> Option<&str> {
    let mut depth = 0;
    for (index, c) in name[..=name.rfind(')')?].char_indices().rev() {
        depth += i32::from(c == ')') - i32::from(c == '(');
        if depth == 0 {
            return Some(name[..index].trim_end());
        }
    }
    None
}

/// Whether `pattern` matches all of `text`: `*` is any run of characters and `?` any one.
/// Brackets and braces stand for themselves, since method names are full of them.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    // Only the latest star is ever retried, which keeps the work quadratic at worst.
    let mut after_star = None;
    loop {
        match pattern.next() {
            Some('*') => after_star = Some((pattern.clone(), text.clone())),
            wanted => match (wanted, text.next()) {
                (None, None) => return true,
                (Some(wanted), Some(found)) if wanted == found || wanted == '?' => {}
                _ => {
                    let Some((retry_pattern, retry_text)) = &mut after_star else { return false };
                    if retry_text.next().is_none() {
                        return false;
                    }
                    (pattern, text) = (retry_pattern.clone(), retry_text.clone());
                }
            },
        }
    }
}
