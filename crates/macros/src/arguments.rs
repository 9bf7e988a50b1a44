//! What stands in the attribute's parentheses.

use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::{Error, Expr, LitStr, Result};

#[derive(Default)]
pub(crate) struct Arguments {
    pub(crate) name: Option<LitStr>,
    pub(crate) value: Option<Expr>,
    pub(crate) text: Option<Expr>,
    pub(crate) skip: bool,
}

impl Arguments {
    pub(crate) fn parse(tokens: TokenStream) -> Result<Self> {
        const EXPECTED: &str =
            "expected `name = \"text\"`, `value = EXPRESSION`, `text = EXPRESSION` or `skip`";
        if syn::parse2::<LitStr>(tokens.clone()).is_ok() {
            return Err(Error::new_spanned(tokens, EXPECTED));
        }
        let mut arguments = Self::default();
        let parser = syn::meta::parser(|meta| {
            let is_repeated = if meta.path.is_ident("name") {
                arguments.name.replace(meta.value()?.parse()?).is_some()
            } else if meta.path.is_ident("value") {
                arguments.value.replace(meta.value()?.parse()?).is_some()
            } else if meta.path.is_ident("text") {
                arguments.text.replace(meta.value()?.parse()?).is_some()
            } else if meta.path.is_ident("skip") && !meta.input.peek(syn::token::Paren) {
                std::mem::replace(&mut arguments.skip, true)
            } else {
                return Err(meta.error(EXPECTED));
            };
            if is_repeated { Err(meta.error("this argument is given twice")) } else { Ok(()) }
        });
        parser.parse2(tokens.clone())?;
        if arguments.skip
            && (arguments.name.is_some() || arguments.value.is_some() || arguments.text.is_some())
        {
            return Err(Error::new_spanned(tokens, "`skip` goes with no other argument"));
        }
        Ok(arguments)
    }
}
