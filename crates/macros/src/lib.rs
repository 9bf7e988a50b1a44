//! The trace attribute of ringtrace. Use it through the `ringtrace` crate.

mod arguments;
mod body;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Attribute, Error, ImplItem, Item, ItemImpl, Result, TraitItemFn};

use crate::arguments::Arguments;

/// Records every call of a function, or of every method in an `impl` block.
///
/// An `async fn` is charged for each poll, and reports its latency when it completes or is dropped.
///
/// | Form | Meaning |
/// |---|---|
/// | `#[trace(name = "text")]` | use this name instead of the function's path |
/// | `#[trace(value = EXPRESSION)]` | attach an integer to each call; evaluated only while recording |
/// | `#[trace(text = EXPRESSION)]` | the same for a short text: anything that has `Display`, cut to 80 bytes |
/// | `#[trace(skip)]` | leave out one method of a traced `impl` block |
#[proc_macro_attribute]
pub fn trace(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    // Keeping the item beside the error spares the user a further error at each of its uses.
    expand(arguments.into(), item.clone())
        .unwrap_or_else(|error| [error.into_compile_error(), item].into_iter().collect())
        .into()
}

fn expand(arguments: TokenStream, tokens: TokenStream) -> Result<TokenStream> {
    let parsed = Arguments::parse(arguments.clone())?;
    match syn::parse2(tokens.clone()) {
        Ok(Item::Fn(_)) if parsed.skip => Ok(tokens),
        Ok(Item::Fn(mut function)) => {
            if let Some(keyword) = function.sig.constness {
                return Err(Error::new_spanned(
                    keyword,
                    "a `const fn` cannot be traced, since it may run at compile time",
                ));
            }
            body::instrument(&parsed, &mut function.sig, &mut function.block);
            Ok(function.into_token_stream())
        }
        Ok(Item::Impl(block)) if arguments.is_empty() => Ok(instrument_methods(block)),
        Ok(Item::Impl(_)) => Err(Error::new_spanned(
            arguments,
            "`#[trace]` takes no arguments on an `impl` block; give them to a `#[trace]` on the method",
        )),
        _ if syn::parse2::<TraitItemFn>(tokens).is_ok() => Err(Error::new(
            proc_macro2::Span::call_site(),
            "a function without a body cannot be traced; put `#[trace]` on its implementations",
        )),
        Ok(_) => Err(Error::new(
            proc_macro2::Span::call_site(),
            "`#[trace]` goes on a function or an `impl` block",
        )),
        Err(error) => Err(error),
    }
}

fn instrument_methods(mut block: ItemImpl) -> TokenStream {
    for item in &mut block.items {
        // A method's own attribute is expanded after this one, and decides for it.
        if let ImplItem::Fn(method) = item
            && method.sig.constness.is_none()
            && !method.attrs.iter().any(is_trace)
        {
            body::instrument(&Arguments::default(), &mut method.sig, &mut method.block);
        }
    }
    block.into_token_stream()
}

fn is_trace(attribute: &Attribute) -> bool {
    let path: Vec<_> = attribute.path().segments.iter().map(|segment| segment.ident.to_string()).collect();
    path == ["trace"] || path == ["ringtrace", "trace"]
}

#[cfg(test)]
mod tests {
    #[test]
    fn misuse_gets_an_error_that_names_the_cause() {
        let cases = [
            ("", "const fn f() {}", "a `const fn` cannot be traced"),
            ("", "struct S;", "goes on a function or an `impl` block"),
            ("", "mod m {}", "goes on a function or an `impl` block"),
            ("", "fn f(&self);", "without a body"),
            ("skip", "impl S {}", "no arguments on an `impl` block"),
            ("nmae = \"x\"", "fn f() {}", "expected `name = \"text\"`"),
            ("\"x\"", "fn f() {}", "expected `name = \"text\"`"),
            ("skip(self)", "fn f() {}", "expected `name = \"text\"`"),
            ("name = x", "fn f() {}", "expected string literal"),
            ("value = 1, value = 2", "fn f() {}", "given twice"),
            ("skip, value = 1", "fn f() {}", "`skip` goes with no other"),
        ];
        for (arguments, item, expected) in cases {
            let error = super::expand(arguments.parse().unwrap(), item.parse().unwrap()).unwrap_err();
            assert!(error.to_string().contains(expected), "#[trace({arguments})] {item}: {error}");
        }
    }
}
