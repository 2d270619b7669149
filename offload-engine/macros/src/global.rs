//! Expanding `#[global]`: the static becomes a `Global`, with an entry in the module's table.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Expr, Ident, Result, Token, Type, Visibility};

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let name = crate::options::name(options)?;
    let parse = |input: ParseStream<'_>| {
        let (attributes, visibility) =
            (input.call(Attribute::parse_outer)?, input.parse::<Visibility>()?);
        input
            .parse::<Token![static]>()
            .map_err(|error| Error::new(error.span(), "`#[global]` goes on a `static`"))?;
        if let Some(token) = input.parse::<Option<Token![mut]>>()? {
            return Err(Error::new_spanned(
                token,
                "remove `mut`, and change a global with its `set` or `update`",
            ));
        }
        let (ident, _, element): (Ident, Token![:], Type) =
            (input.parse()?, input.parse()?, input.parse()?);
        let value =
            input.parse::<Option<Token![=]>>()?.map(|_| input.parse::<Expr>()).transpose()?;
        input.parse::<Token![;]>()?;
        if value.is_none() && name.is_none() {
            return Err(Error::new_spanned(
                ident,
                "a global with no value needs the name that it has in its image: `#[global(name = \"image_crate::NAME\")]`",
            ));
        }
        let defined = value.is_some();
        let initial = value.map_or_else(|| quote!(zeroed()), |value| quote!(new(#value)));
        let name = name.as_ref().map_or_else(
            || quote!(::core::concat!(::core::module_path!(), "::", ::core::stringify!(#ident))),
            |name| quote!(#name),
        );
        let private = quote!(::offload_engine::__private);
        Ok(quote! {
            #(#attributes)*
            #visibility static #ident: ::offload_engine::Global<#element> = ::offload_engine::Global::<#element>::#initial;

            const _: () = {
                #[#private::linkme::distributed_slice(#private::variables::VARIABLES)]
                #[linkme(crate = #private::linkme)]
                static __VARIABLE: #private::variables::Variable =
                    #private::variables::Variable { name: #name, extent: || #ident.extent(), defined: #defined };
            };
        })
    };
    parse.parse2(item)
}
