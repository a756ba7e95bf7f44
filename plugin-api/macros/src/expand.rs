//! Writes the `Tool` implementation for a `#[tool]` function.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprLit, ItemFn, Lit, LitStr, Meta};

use crate::options::Options;
use crate::signature::{Parameter, Role, take_parameters};

pub(crate) fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut function = match syn::parse2::<ItemFn>(item.clone()) {
        Ok(function) => function,
        Err(_) => {
            let error =
                Error::new_spanned(&item, "`#[tool]` goes on a function").into_compile_error();
            return quote!(#error #item);
        }
    };
    let parameters: syn::Result<Vec<_>> = take_parameters(&mut function.sig).into_iter().collect();
    let tool = parameters
        .and_then(|parameters| implement(&function, &parameters, &Options::parse(options)?));
    // The function is kept even on an error, so that one mistake gives one message.
    let tool = tool.unwrap_or_else(Error::into_compile_error);
    quote!(#function #tool)
}

pub(crate) fn input_derives() -> TokenStream {
    quote! {
        #[derive(::toolbay_plugin_api::serde::Deserialize, ::toolbay_plugin_api::schemars::JsonSchema)]
        #[serde(crate = "::toolbay_plugin_api::serde")]
        #[schemars(crate = "::toolbay_plugin_api::schemars")]
    }
}

fn implement(
    function: &ItemFn,
    parameters: &[Parameter],
    options: &Options,
) -> syn::Result<TokenStream> {
    check_shape(function, parameters, options)?;
    let (api, visibility, marker) =
        (quote!(::toolbay_plugin_api), &function.vis, &function.sig.ident);
    let derives = input_derives();
    let fields = parameters.iter().filter_map(|parameter| match &parameter.role {
        Role::Argument { name, owned, attributes } => Some(quote!(#(#attributes)* #name: #owned)),
        _ => None,
    });
    let state = parameters.iter().find_map(|parameter| match &parameter.role {
        Role::State(state) => Some(state),
        _ => None,
    });
    let (generics, source, kept, keep) = match state {
        Some(state) => {
            (quote!(), quote!(#state), quote!(#state), quote!(::std::clone::Clone::clone(_state)))
        }
        None => (quote!(<S>), quote!(S), quote!(()), quote!(())),
    };
    let spec = spec(function, options)?;
    let validate = options.validate.as_ref().map(|hook| validate(hook, parameters));
    let call = call(function, parameters);
    let is_blocking = function.sig.asyncness.is_none();
    let is_plain = is_blocking
        && validate.is_none()
        && parameters.iter().all(|it| matches!(it.role, Role::Argument { .. } | Role::State(_)));
    let call_plain = is_plain.then(|| quote! {
        fn call_plain(&self, __json: &str) -> ::std::option::Option<::std::result::Result<#api::Output, #api::ToolError>> {
            let __parsed: __Arguments = #api::serde_json::from_str(__json).ok()?;
            ::std::option::Option::Some(#call)
        }
    });

    Ok(quote! {
        // A braced struct is a type alone, so it can share the function's name.
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #visibility struct #marker {}

        #[allow(dead_code, unused_variables)]
        const _: () = {
            #derives
            struct __Arguments { #(#fields,)* }

            struct __Tool { spec: #api::ToolSpec, state: #kept }

            impl #generics #api::__private::ToolFn<#source> for #marker {
                fn tool(_state: &#source) -> ::std::sync::Arc<dyn #api::Tool> {
                    ::std::sync::Arc::new(__Tool { spec: #spec, state: #keep })
                }
            }

            impl #api::Tool for __Tool {
                fn spec(&self) -> &#api::ToolSpec { &self.spec }
                fn is_blocking(&self) -> bool { #is_blocking }
                #validate
                #call_plain
                fn call<'tool, 'call>(&'tool self, __args: #api::Args, __context: #api::Context)
                    -> #api::__private::CallFuture<'call>
                where 'tool: 'call, Self: 'call {
                    ::std::boxed::Box::pin(async move {
                        let __parsed: __Arguments = __args.parse()?;
                        #call
                    })
                }
            }
        };
    })
}

fn check_shape(function: &ItemFn, parameters: &[Parameter], options: &Options) -> syn::Result<()> {
    let signature = &function.sig;
    let count =
        |is: fn(&Role) -> bool| parameters.iter().filter(|parameter| is(&parameter.role)).count();
    let why = if signature.generics.type_params().next().is_some() {
        "a tool cannot be generic: its schema needs concrete types"
    } else if count(|role| matches!(role, Role::State(_))) > 1 {
        "a tool takes one `State`; put both values in one struct"
    } else if options.has("subscription") && count(|role| matches!(role, Role::Context)) == 0 {
        "a subscription needs a `Context` parameter, to call `context.subscribe(..)`"
    } else if options.has("inline") && (options.has("passive") || options.has("subscription")) {
        "an `inline` tool answers at once, so it cannot be `passive` or a `subscription`"
    } else {
        return Ok(());
    };
    Err(Error::new_spanned(&signature.ident, why))
}

fn spec(function: &ItemFn, options: &Options) -> syn::Result<TokenStream> {
    let api = quote!(::toolbay_plugin_api);
    let name = name(function, options)?;
    let description = match &options.description {
        Some(description) => description.to_token_stream(),
        None => doc_comment(function)?.to_token_stream(),
    };
    let parameters = match &options.parameters {
        Some(schema) => schema.to_token_stream(),
        None => quote!(#api::__private::parameters_of::<__Arguments>()),
    };
    let into_output = into_output(function);
    let settings = &options.settings;
    Ok(quote! {{
        let mut spec = #api::ToolSpec::new(#name, #description, #parameters);
        spec.output_schema = #into_output::output_schema();
        #(#settings)*
        spec
    }})
}

fn name(function: &ItemFn, options: &Options) -> syn::Result<LitStr> {
    let ident = &function.sig.ident;
    let name = options
        .name
        .clone()
        .unwrap_or_else(|| LitStr::new(&ident.unraw().to_string(), ident.span()));
    let text = name.value();
    let is_valid = text.len() <= 64
        && text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
    let why = "a tool's name has 1 to 64 ASCII letters, digits, `_` or `-`, and starts with a letter or `_`";
    if is_valid { Ok(name) } else { Err(Error::new(name.span(), why)) }
}

fn doc_comment(function: &ItemFn) -> syn::Result<String> {
    let lines = function.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    let lines: Vec<_> =
        lines.map(|line| line.strip_prefix(' ').unwrap_or(&line).to_owned()).collect();
    let text = lines.join("\n").trim().to_owned();
    let why = "a tool needs a description for the model: add a `///` doc comment";
    if text.is_empty() { Err(Error::new_spanned(&function.sig.ident, why)) } else { Ok(text) }
}

fn validate(hook: &Expr, parameters: &[Parameter]) -> TokenStream {
    let api = quote!(::toolbay_plugin_api);
    let inputs = parameters.iter().filter_map(|parameter| match &parameter.role {
        Role::Argument { name, .. } => Some(quote!(&__parsed.#name)),
        Role::Args => Some(quote!(__args)),
        Role::State(_) | Role::Context => None,
    });
    let check = quote_spanned!(hook.span()=> #hook(#(#inputs),*));
    quote! {
        fn validate(&self, __args: &#api::Args) -> ::std::result::Result<(), #api::ToolError> {
            let __parsed: __Arguments = __args.parse()?;
            // Whatever the hook refuses is the arguments' fault.
            #check.map_err(|why| #api::ToolError::invalid_args(#api::ToolError::from(why).message()))
        }
    }
}

fn call(function: &ItemFn, parameters: &[Parameter]) -> TokenStream {
    let inputs = parameters.iter().map(|parameter| {
        let value = match &parameter.role {
            Role::Argument { name, .. } => quote!(__parsed.#name),
            Role::State(_) => quote!(::std::clone::Clone::clone(&self.state)),
            Role::Context => quote!(__context),
            Role::Args => quote!(__args),
        };
        if parameter.borrowed { quote!(&#value) } else { value }
    });
    let name = &function.sig.ident;
    let wait = function.sig.asyncness.map(|_| quote!(.await));
    let into_output = into_output(function);
    quote!(#into_output::into_output(#name(#(#inputs),*) #wait))
}

/// Names the returned type in the author's own tokens, so that an error points at it, once.
fn into_output(function: &ItemFn) -> TokenStream {
    let returned = match &function.sig.output {
        syn::ReturnType::Type(_, returned) => returned.to_token_stream(),
        syn::ReturnType::Default => quote!(()),
    };
    quote!(<#returned as ::toolbay_plugin_api::IntoOutput>)
}
