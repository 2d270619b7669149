//! The macros of `myo-shim`, which documents them.

use proc_macro::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{
    Attribute, Data, DeriveInput, Error, FnArg, LitStr, Result, ReturnType, Signature, Visibility,
    parse_quote,
};

type Tokens = proc_macro2::TokenStream;

#[proc_macro_derive(Shareable)]
#[expect(missing_docs, reason = "documented where it is exported")]
pub fn shareable(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(derive).unwrap_or_else(Error::into_compile_error).into()
}

#[proc_macro_attribute]
#[expect(missing_docs, reason = "documented where it is exported")]
pub fn remote(options: TokenStream, item: TokenStream) -> TokenStream {
    let item = Tokens::from(item);
    let entry = table_entry(options.into(), item.clone()).unwrap_or_else(Error::into_compile_error);
    quote!(#item #entry).into()
}

/// Fields are checked in a function's body, since bounds on them would go round a recursive type.
fn derive(mut item: DeriveInput) -> Result<Tokens> {
    if let Some(lifetime) = item.generics.lifetimes().next() {
        let message = "a shared type cannot borrow; own the data, or hold a `Shared` handle to it";
        return Err(Error::new_spanned(lifetime, message));
    }
    let fields: Vec<_> = match &item.data {
        Data::Struct(data) => data.fields.iter().collect(),
        Data::Enum(data) => data.variants.iter().flat_map(|variant| &variant.fields).collect(),
        Data::Union(data) => data.fields.named.iter().collect(),
    };
    let checks = fields.iter().map(|field| {
        let field = &field.ty;
        quote_spanned!(field.span()=> ::myo_shim::__private::require_shareable::<#field>();)
    });
    let parameters: Vec<_> = item.generics.type_params().map(|it| it.ident.clone()).collect();
    for parameter in parameters {
        let bounds = &mut item.generics.make_where_clause().predicates;
        bounds.push(parse_quote!(#parameter: ::myo_shim::Shareable));
    }
    let (name, (generics, arguments, bounds)) = (&item.ident, item.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        unsafe impl #generics ::myo_shim::Shareable for #name #arguments #bounds {
            fn __check_fields() {
                #(#checks)*
            }
        }
    })
}

fn table_entry(options: Tokens, item: Tokens) -> Result<Tokens> {
    let head = |input: ParseStream<'_>| {
        let attributes = input.call(Attribute::parse_outer)?;
        let (_, signature, _): (Visibility, Signature, Tokens) =
            (input.parse()?, input.parse()?, input.parse()?);
        Ok((attributes, signature))
    };
    let (attributes, signature) = head.parse2(item)?;
    let is_kernel =
        |it: &Attribute| it.path().segments.last().is_some_and(|it| it.ident == "kernel");
    if !attributes.iter().any(is_kernel) {
        return Err(Error::new_spanned(&signature.ident, "`#[remote]` goes above `#[kernel]`"));
    }
    let [FnArg::Typed(parameter)] = signature.inputs.iter().collect::<Vec<_>>()[..] else {
        let message = "a remote function has one parameter; put several values in a shared struct";
        return Err(Error::new_spanned(&signature, message));
    };

    let function = &signature.ident;
    let mut name = LitStr::new(&function.to_string(), function.span());
    let option = syn::meta::parser(|option| {
        if !option.path.is_ident("name") {
            return Err(option.error("the only option is `name = \"..\"`"));
        }
        name = option.value()?.parse()?;
        Ok(())
    });
    option.parse2(options)?;

    let argument = &parameter.ty;
    let result = match &signature.output {
        ReturnType::Type(_, result) => quote!(#result),
        ReturnType::Default => quote!(()),
    };
    Ok(quote! {
        const _: () = {
            static __BUILD: ::myo_shim::__private::Builder<#argument, #result> = |it| #function(it);

            #[::myo_shim::__private::linkme::distributed_slice(::myo_shim::__private::FUNCTIONS)]
            #[linkme(crate = ::myo_shim::__private::linkme)]
            static __ENTRY: ::myo_shim::__private::Listed = (#name, &__BUILD);
        };
    })
}
