//! The options that both attributes take.

use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::{LitStr, Result};

/// The value of `name = ".."`, if it is there.
pub(crate) fn name(options: TokenStream) -> Result<Option<LitStr>> {
    let mut name = None;
    let option = syn::meta::parser(|option| {
        if !option.path.is_ident("name") {
            return Err(option.error("the only option is `name = \"crate::item\"`"));
        }
        name = Some(option.value()?.parse()?);
        Ok(())
    });
    option.parse2(options)?;
    Ok(name)
}
