//! Reads the options in `#[tool(..)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::{Expr, LitStr, Token};

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) name: Option<LitStr>,
    pub(crate) description: Option<Expr>,
    pub(crate) parameters: Option<Expr>,
    pub(crate) validate: Option<Expr>,
    /// Statements that set fields of `spec`.
    pub(crate) settings: Vec<TokenStream>,
    given: Vec<String>,
}

const KNOWN: &str = "name, label, description, inline, passive, subscription, \
    requires_confirmation, display, validate, examples, parameters, output_schema, dangerous, \
    read_only, requires_network, requires_filesystem, category, tags, custom";

impl Options {
    pub(crate) fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let mut options = Self::default();
        syn::meta::parser(|option| options.read(&option)).parse2(tokens)?;
        Ok(options)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.given.iter().any(|given| given == key)
    }

    fn read(&mut self, option: &ParseNestedMeta<'_>) -> syn::Result<()> {
        let key = option.path.require_ident()?;
        let name = key.to_string();
        if self.has(&name) {
            return Err(option.error(format!("`{name}` is given twice")));
        }
        let input = || {
            option
                .value()
                .map_err(|_| option.error(format!("`{name}` needs a value: `{name} = ..`")))
        };
        let value = || input()?.parse::<Expr>();
        let mut set = |statement| self.settings.push(statement);
        match name.as_str() {
            "name" => self.name = Some(input()?.parse()?),
            "description" => self.description = Some(value()?),
            "parameters" => self.parameters = Some(value()?),
            "validate" => self.validate = Some(value()?),
            "inline" | "passive" | "subscription" | "requires_confirmation" => {
                set(quote!(spec.#key = true;))
            }
            "requires_network" | "requires_filesystem" => set(quote!(spec.metadata.#key = true;)),
            "dangerous" => set(quote!(spec.metadata.is_dangerous = true;)),
            "read_only" => set(quote!(spec.metadata.is_read_only = true;)),
            "label" | "output_schema" => set(optional(quote!(#key), &value()?)),
            "display" => set(optional(quote!(display_script), &value()?)),
            "category" => set(optional(quote!(metadata.category), &value()?)),
            "examples" => set(list(quote!(examples), &value()?)),
            "tags" => set(list(quote!(metadata.tags), &value()?)),
            "custom" => {
                let object = value()?;
                set(quote! {
                    spec.metadata.custom = ::toolbay_plugin_api::serde_json::from_value(#object)
                        .expect("`custom` must be a JSON object");
                });
            }
            _ => {
                return Err(
                    option.error(format!("unknown option `{name}`; the options are {KNOWN}"))
                );
            }
        }
        if option.input.peek(Token![=]) {
            return Err(
                option.error(format!("`{name}` takes no value: write it alone, or leave it out"))
            );
        }
        self.given.push(name);
        Ok(())
    }
}

fn optional(field: TokenStream, value: &Expr) -> TokenStream {
    quote!(spec.#field = ::std::option::Option::Some(::std::convert::Into::into(#value));)
}

fn list(field: TokenStream, items: &Expr) -> TokenStream {
    quote!(spec.#field = ::std::iter::IntoIterator::into_iter(#items).map(::std::convert::Into::into).collect();)
}
