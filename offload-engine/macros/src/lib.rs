//! The `#[kernel]` and `#[global]` attributes. Use them through `offload_engine`, which documents them.
//!
//! For a kernel, `signature` checks what can be told from syntax and sorts the parameters into kinds. `expand`
//! writes the code, leaving to trait bounds what depends on types.

mod expand;
mod global;
mod options;
mod signature;

use proc_macro::TokenStream;

#[expect(
    missing_docs,
    reason = "documented where it is re-exported, beside the types that it uses"
)]
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    let kernel = signature::Kernel::parse(options.into(), item.into());
    kernel.map_or_else(syn::Error::into_compile_error, |kernel| expand::expand(&kernel)).into()
}

#[expect(
    missing_docs,
    reason = "documented where it is re-exported, beside the types that it uses"
)]
#[proc_macro_attribute]
pub fn global(options: TokenStream, item: TokenStream) -> TokenStream {
    global::expand(options.into(), item.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
