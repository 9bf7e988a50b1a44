//! Rewrites a function's body so that it records itself and means the same.
//!
//! The user's braces are always kept: their edition decides when temporaries are dropped.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, FnArg, Ident, Pat, PatIdent, ReturnType, Signature, Stmt, Type, parse_quote};

use crate::arguments::Arguments;

pub(crate) fn instrument(arguments: &Arguments, signature: &mut Signature, block: &mut Block) {
    let site = site(arguments, signature);
    if signature.asyncness.is_some() {
        let parameters = move_parameters(signature);
        let body = with_result_type(&signature.output, block.clone());
        block.stmts = await_traced(arguments, &site, &parameters, &body);
    } else if let Some(future) = async_trait_future(signature, block) {
        let body = &future.stmts;
        future.stmts = await_traced(arguments, &site, &TokenStream::new(), &quote!(#(#body)*));
    } else {
        let span = local("span");
        let mut prologue: Vec<Stmt> = parse_quote!(let #span = #site.enter(););
        if let Some(value) = &arguments.value {
            prologue.push(parse_quote! {
                if #span.is_recorded() {
                    #span.value(::ringtrace::unstable::macros::Integer::to_i64(#value));
                };
            });
        }
        if let Some(text) = &arguments.text {
            prologue.push(parse_quote!(if #span.is_recorded() { #span.text(&(#text)); };));
        }
        block.stmts.splice(..0, prologue);
    }
}

/// A variable that the user's code can neither see nor shadow.
fn local(name: &str) -> Ident {
    format_ident!("__ringtrace_{name}", span = Span::mixed_site())
}

/// It stands at the function's name, so that it has that line even in a traced `impl` block.
fn site(arguments: &Arguments, signature: &Signature) -> TokenStream {
    let name = &arguments.name;
    quote_spanned!(signature.ident.span()=> ::ringtrace::__site!(#name))
}

/// Statements that run `parameters` and then `body` in a traced future, and give its result.
fn await_traced(
    arguments: &Arguments,
    site: &TokenStream,
    parameters: &TokenStream,
    body: &TokenStream,
) -> Vec<Stmt> {
    let (site_variable, slot) = (local("site"), local("value"));
    // The value may use bindings of the parameters' patterns, which exist only inside the future.
    let value = arguments
        .value
        .as_ref()
        .map(|it| quote!(#slot.set(::ringtrace::unstable::macros::Integer::to_i64(#it));));
    let text = arguments.text.as_ref().map(|text| quote!(#slot.set_text(&(#text));));
    let (new_slot, set_value) = match (&value, &text) {
        (None, None) => (quote!(()), None),
        _ => (
            quote!(&::ringtrace::unstable::macros::FutureValue::default()),
            Some(quote!(if #site_variable.method().is_some() { #value #text };)),
        ),
    };
    parse_quote! {
        let #site_variable = #site;
        let #slot = #new_slot;
        ::ringtrace::unstable::macros::traced(#site_variable, #slot, async move { #parameters #set_value #body }).await
    }
}

/// Statements that take over every parameter in order, as the compiler does for an `async fn`, so
/// that they are dropped in the same order, used or not. Their patterns move there too.
fn move_parameters(signature: &mut Signature) -> TokenStream {
    let mut statements = TokenStream::new();
    for (index, input) in signature.inputs.iter_mut().enumerate() {
        statements.extend(match input {
            // `self` cannot be bound again. Captured whole, it outlives the others, as it should.
            FnArg::Receiver(receiver) => {
                let receiver = receiver.self_token;
                quote!(let _ = &#receiver;)
            }
            FnArg::Typed(parameter) => {
                // What is said of lints is about the pattern, and goes with it.
                let (attributes, pattern) = (parameter.attrs.clone(), parameter.pat.clone());
                parameter.attrs.retain(|attribute| attribute.path().is_ident("cfg"));
                let conditions = &parameter.attrs;
                match &mut *parameter.pat {
                    Pat::Ident(plain) if plain.by_ref.is_none() && plain.subpat.is_none() => {
                        plain.mutability = None;
                        let name = &plain.ident;
                        quote!(#(#attributes)* let #pattern = ::core::convert::identity(#name);)
                    }
                    other => {
                        let mut bindings = Bindings::default();
                        bindings.visit_pat_mut(other);
                        let (whole, mutability) =
                            (bindings.name_for_whole(index), bindings.borrows_mutably.then(|| quote!(mut)));
                        *other = parse_quote!(#whole);
                        quote! {
                            #(#conditions)* let #mutability #whole = #whole;
                            #(#attributes)* let #pattern = #whole;
                        }
                    }
                }
            }
        });
    }
    statements
}

/// What a pattern binds.
#[derive(Default)]
struct Bindings {
    names: Vec<String>,
    borrows_mutably: bool,
}

impl Bindings {
    /// A name for the parameter, which its documentation will show.
    fn name_for_whole(&self, index: usize) -> Ident {
        let is_variable = |name: &&str| name.starts_with(char::is_lowercase);
        let names: Vec<_> =
            self.names.iter().map(|name| name.trim_matches('_')).filter(is_variable).collect();
        format_ident!("{}_{index}", names.join("_"), span = Span::mixed_site())
    }
}

impl VisitMut for Bindings {
    fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
        self.names.push(binding.ident.unraw().to_string());
        self.borrows_mutably |= binding.by_ref.is_some() && binding.mutability.is_some();
        visit_mut::visit_pat_ident_mut(self, binding);
    }
}

/// `body` for use in an `async` block, which has no declared type to guide `?` and coercions.
fn with_result_type(output: &ReturnType, mut body: Block) -> TokenStream {
    let mut result_type = match output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, declared) => (**declared).clone(),
    };
    InferUnnameable.visit_type_mut(&mut result_type);
    let result = local("result");
    body.stmts.insert(
        0,
        parse_quote! {
            if let ::core::option::Option::Some(#result) = ::core::option::Option::None::<#result_type> {
                return #result;
            };
        },
    );
    // It ends a block of this crate's edition, which drops its temporaries before the parameters that they may borrow.
    quote!(#body)
}

/// Replaces the types that only a signature can spell by `_`.
struct InferUnnameable;

impl VisitMut for InferUnnameable {
    fn visit_type_mut(&mut self, node: &mut Type) {
        match node {
            Type::ImplTrait(_) | Type::Never(_) => *node = parse_quote!(_),
            Type::BareFn(_) => {}
            _ => visit_mut::visit_type_mut(self, node),
        }
    }
}

/// The block in `Box::pin(async move { .. })`, which `#[async_trait]` makes of an `async fn`.
fn async_trait_future<'a>(signature: &Signature, block: &'a mut Block) -> Option<&'a mut Block> {
    signature.generics.lifetimes().find(|parameter| parameter.lifetime.ident == "async_trait")?;
    let [Stmt::Expr(Expr::Call(call), None)] = &mut block.stmts[..] else { return None };
    let Expr::Async(future) = call.args.first_mut()? else { return None };
    Some(&mut future.block)
}
