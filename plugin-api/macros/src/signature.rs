//! Sorts a tool function's parameters into arguments and what the host supplies.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Attribute, Error, FnArg, Ident, Pat, Signature, Type, parse_quote};

pub(crate) struct Parameter {
    pub(crate) role: Role,
    /// The function takes it as `&T`.
    pub(crate) borrowed: bool,
}

pub(crate) enum Role {
    Argument { name: Ident, owned: Box<Type>, attributes: Vec<Attribute> },
    State(Box<Type>),
    Context,
    Args,
}

/// Also removes the attributes that belong to the schema, which Rust forbids on a parameter.
pub(crate) fn take_parameters(signature: &mut Signature) -> Vec<syn::Result<Parameter>> {
    signature.inputs.iter_mut().map(take_parameter).collect()
}

fn take_parameter(input: &mut FnArg) -> syn::Result<Parameter> {
    let FnArg::Typed(input) = input else {
        let why = "a tool is a free function; to share data, take a `State<T>` parameter";
        return Err(Error::new_spanned(input, why));
    };
    let describes = |attribute: &Attribute| {
        ["doc", "serde", "schemars"].iter().any(|name| attribute.path().is_ident(name))
    };
    let (attributes, others) = std::mem::take(&mut input.attrs).into_iter().partition(describes);
    input.attrs = others;

    let (owned, borrowed) = match &*input.ty {
        Type::Reference(reference) if reference.mutability.is_some() => {
            return Err(Error::new_spanned(reference, "a tool cannot take `&mut`; take the value"));
        }
        Type::Reference(reference) => (owned_form(&reference.elem), true),
        Type::ImplTrait(generic) => {
            return Err(Error::new_spanned(
                generic,
                "a schema needs a concrete type, not `impl Trait`",
            ));
        }
        other => (other.clone(), false),
    };
    let role = match (last_name(&owned), &*input.pat) {
        (Some((name, false)), _) if name == "Context" => Role::Context,
        (Some((name, false)), _) if name == "Args" => Role::Args,
        (Some((name, true)), _) if name == "State" => Role::State(Box::new(owned)),
        _ if borrows(owned.to_token_stream()) => {
            let why =
                "an argument cannot hold a reference; use an owned type, such as `Option<String>`";
            return Err(Error::new_spanned(&input.ty, why));
        }
        (_, Pat::Ident(pattern)) => {
            Role::Argument { name: pattern.ident.clone(), owned: Box::new(owned), attributes }
        }
        (_, pattern) => {
            let why = "an argument needs a plain name, which the model will use";
            return Err(Error::new_spanned(pattern, why));
        }
    };
    Ok(Parameter { role, borrowed })
}

fn borrows(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Punct(mark) => mark.as_char() == '&',
        TokenTree::Group(group) => borrows(group.stream()),
        _ => false,
    })
}

/// The type to deserialize, for a function that borrows `borrowed`.
fn owned_form(borrowed: &Type) -> Type {
    match (borrowed, last_name(borrowed)) {
        (Type::Slice(slice), _) => {
            let item = &slice.elem;
            parse_quote!(::std::vec::Vec<#item>)
        }
        (_, Some((name, _))) if name == "str" => parse_quote!(::std::string::String),
        (_, Some((name, _))) if name == "Path" => parse_quote!(::std::path::PathBuf),
        _ => borrowed.clone(),
    }
}

/// The last word of a type's path, and whether it has generic arguments.
fn last_name(of: &Type) -> Option<(String, bool)> {
    let Type::Path(path) = of else { return None };
    let last = path.path.segments.last()?;
    Some((last.ident.to_string(), !last.arguments.is_none()))
}
