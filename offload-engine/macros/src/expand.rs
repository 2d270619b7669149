//! Generating the code for a kernel.
//!
//! For `fn saxpy`, there are two items: `saxpy_body`, which is the function as written, and
//! `saxpy`, which builds a call. Everything else is nested inside `saxpy`, so that no name clashes
//! with a module or a crate. Each type's codec is chosen in one small function, so that a type with
//! no codec gives only one error.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Ident, LitStr, Safety, Signature, Type};

use crate::signature::{Kernel, Kind, is_str};

/// The code that one parameter contributes to each generated item.
struct Pieces {
    /// Its type in the builder.
    accepts: TokenStream,
    /// The method call that adds it to the arguments.
    send: TokenStream,
    /// The method call that takes it from the frame.
    receive: TokenStream,
    /// What turns the received value into the argument.
    borrow: TokenStream,
    /// An expression for its part of the signature.
    describe: TokenStream,
    helper: TokenStream,
}

pub(crate) fn expand(kernel: &Kernel) -> TokenStream {
    let Kernel { visibility, signature, result, parameters, .. } = kernel;
    let (ident, safety, private) =
        (&signature.ident, &signature.safety, private(Span::call_site()));
    let (for_builder, for_body): (Vec<_>, Vec<_>) =
        kernel.attributes.iter().partition(|it| belongs_to_builder(it));
    let lints = for_body.iter().filter(|it| it.path().is_ident("allow"));

    let names: Vec<_> = parameters.iter().map(|parameter| &parameter.name).collect();
    let pieces: Vec<_> = parameters
        .iter()
        .enumerate()
        .map(|(index, it)| Pieces::of(index, &it.name, &it.kind))
        .collect();
    let (accepts, send) = (pieces.iter().map(|it| &it.accepts), pieces.iter().map(|it| &it.send));
    let (describe, helpers) =
        (pieces.iter().map(|it| &it.describe), pieces.iter().map(|it| &it.helper));
    let result_codec = codec(&format_ident!("__result"), result);
    let by_path = || quote!(::core::any::type_name_of_val(&__name).trim_end_matches("::__name"));
    let name = kernel.name.as_ref().map_or_else(by_path, |name| quote!(#name));
    let body_name = format_ident!("{}_body", ident);
    let body = kernel.body.as_ref().map(|block| body(kernel, &body_name, &for_body, block));
    let (entry, registration) = match body {
        Some(_) => (quote!(Some(__offlane_entry)), registration(kernel, &body_name, &pieces)),
        None => (quote!(None), TokenStream::new()),
    };

    quote! {
        #(#for_builder)*
        #(#lints)*
        #[inline]
        #[track_caller]
        #[allow(unused_mut, clippy::too_many_arguments, clippy::let_and_return)]
        #visibility #safety fn #ident<'call>(#(#names: #accepts),*) -> ::offload_engine::Call<'call, #result> {
            fn __name() -> &'static str {
                #name
            }

            fn __signature() -> ::std::string::String {
                let parameters: &[::std::string::String] = &[#(#describe),*];
                ::std::format!("fn({}) -> {}", parameters.join(", "), #private::describe::<#result, _>(__result()))
            }

            #result_codec
            #(#helpers)*
            #registration

            static __TARGET: #private::Target = #private::Target::new(__name, __signature, ::core::option::Option::#entry);
            let mut __call = #private::Arguments::call::<#result, _>(&__TARGET, __result());
            #(#private::Arguments::of(&mut __call).#send;)*
            __call
        }

        #body
    }
}

/// The function as written, under its new name.
fn body(
    kernel: &Kernel,
    name: &Ident,
    attributes: &[&Attribute],
    block: &TokenStream,
) -> TokenStream {
    let Kernel { visibility, signature, parameters, .. } = kernel;
    let (ident, renamed) =
        (&signature.ident, Signature { ident: name.clone(), ..signature.clone() });
    // A frame of its own gives the kernel a line in backtraces.
    let keep_frame = (!attributes.iter().any(|it| it.path().is_ident("inline")))
        .then(|| quote!(#[inline(never)]));
    // Recursion calls the body, unless that would hide a parameter.
    let recursion = parameters
        .iter()
        .all(|it| it.name != *ident)
        .then(|| quote!(#[allow(unused_imports)] use #name as #ident;));
    let about = format!(" The body of the kernel [`{ident}()`], as an ordinary function.");
    quote! {
        #[doc = #about]
        #(#attributes)*
        #keep_frame
        #[allow(unused_braces, clippy::missing_safety_doc)]
        #visibility #renamed {
            #recursion
            #block
        }
    }
}

/// What takes the arguments out and calls the body, and its entry in the device's table.
fn registration(kernel: &Kernel, body: &Ident, pieces: &[Pieces]) -> TokenStream {
    let (result, private) = (&kernel.result, private(Span::call_site()));
    let locals: Vec<_> =
        (0..pieces.len()).map(|index| format_ident!("__argument_{index}")).collect();
    let (receive, borrow) =
        (pieces.iter().map(|it| &it.receive), pieces.iter().map(|it| &it.borrow));
    let features = target_features(&kernel.attributes);
    let unsafety = (matches!(kernel.signature.safety, Safety::Unsafe(_)) || !features.is_empty())
        .then(|| quote!(unsafe));
    let entry = quote_spanned!(kernel.signature.ident.span()=> #private::Kernel::new(__name, __signature, __offlane_serve));
    quote! {
        #[inline]
        #[allow(unused_mut, unused_braces, unused_variables, unreachable_code, clippy::all)]
        fn __offlane_entry(mut __frame: #private::Frame<'_, '_>) -> ::core::result::Result<(), ::std::string::String> {
            #(if !::std::arch::is_x86_feature_detected!(#features) {
                return ::core::result::Result::Err(::std::format!("kernel `{}` needs {}, which this CPU lacks", __name(), #features));
            })*
            #(let mut #locals = __frame.#receive?;)*
            let __value: #result = #unsafety { #body(#(#borrow #locals),*) };
            __frame.reply(__result(), &__value)
        }

        fn __offlane_serve(__invocation: &mut #private::Invocation<'_>) -> ::core::result::Result<(), ::std::string::String> {
            __offlane_entry(#private::Frame::new(__invocation))
        }

        #[#private::linkme::distributed_slice(#private::KERNELS)]
        #[linkme(crate = #private::linkme)]
        static __KERNEL: #private::Kernel = #entry;
    }
}

/// The features in `#[target_feature(enable = "..")]`, which must be checked before the body runs.
fn target_features(attributes: &[Attribute]) -> Vec<String> {
    let mut features = Vec::new();
    for attribute in attributes.iter().filter(|it| it.path().is_ident("target_feature")) {
        // The compiler reports a malformed one, on the body.
        let _ = attribute.parse_nested_meta(|option| {
            features.extend(
                option
                    .value()?
                    .parse::<LitStr>()?
                    .value()
                    .split(',')
                    .map(|it| it.trim().to_owned()),
            );
            Ok(())
        });
    }
    features
}

impl Pieces {
    fn of(index: usize, name: &Ident, kind: &Kind) -> Self {
        let (helper, private) = (format_ident!("__parameter_{index}"), private(Span::call_site()));
        let none = TokenStream::new;
        let describe_slice = |prefix: &str, element: &Type| {
            quote!(::std::format!("{}{}", #prefix, #private::describe_slice::<#element>()))
        };
        let describe_state = |prefix: &str, state: &Type| {
            quote!(::std::format!("{}{}", #prefix, #private::describe_state::<#state>()))
        };
        match kind {
            Kind::Value(value) => Self {
                accepts: quote!(#value),
                send: quote!(value::<#value, _>(#helper(), #name)),
                receive: quote!(value::<#value, _>(#helper())),
                borrow: none(),
                describe: quote!(#private::describe::<#value, _>(#helper())),
                helper: codec(&helper, value),
            },
            Kind::Text(text) => Self {
                accepts: if is_str(text) {
                    quote!(&'call str)
                } else {
                    quote!(&'call (impl ::core::convert::AsRef<#text> + ?::core::marker::Sized))
                },
                send: quote!(text::<#text>(#name)),
                receive: quote!(text::<#text>()),
                borrow: none(),
                describe: describe_state("&", text),
                helper: none(),
            },
            // The type is spelled out, or a caller's `None` would have none.
            Kind::Optional(syn::TypeReference { mutability, elem, .. }, inner) => {
                let Self { send, receive, describe, .. } = Self::of(index, name, inner);
                Self {
                    accepts: quote!(::core::option::Option<&'call #mutability #elem>),
                    send: quote!(optional(#name, |__arguments, #name| __arguments.#send)),
                    receive: quote!(optional(|__frame| __frame.#receive)),
                    borrow: none(),
                    describe: quote!(::std::format!("Option<{}>", #describe)),
                    helper: none(),
                }
            }
            Kind::Slice { element, mutable, fixed } => {
                let (kind, prefix, suffix) =
                    if *mutable { (quote!(InOut), "&mut ", "_mut") } else { (quote!(In), "&", "") };
                let (slice, array) =
                    (format_ident!("slice{suffix}"), format_ident!("array{suffix}"));
                Self {
                    accepts: quote!(impl ::offload_engine::#kind<'call, #element>),
                    send: quote!(#slice(#name)),
                    receive: if *fixed {
                        quote!(#array::<#element, _>())
                    } else {
                        quote!(#slice::<#element>())
                    },
                    borrow: none(),
                    describe: describe_slice(prefix, element),
                    helper: none(),
                }
            }
            Kind::State(state) => Self {
                accepts: quote!(impl ::offload_engine::Lend<#state>),
                send: quote!(state(#helper(), #name)),
                receive: quote!(state::<#state, _>(#helper())),
                borrow: quote!(&*),
                describe: describe_state("&", state),
                helper: probe(&helper, state, &quote!(Sharing), &quote!(sharing)),
            },
            Kind::StateMut(state) => Self {
                accepts: quote!(impl ::offload_engine::LendMut<#state>),
                send: quote!(state_mut(#name)),
                receive: quote!(state_mut::<#state>()),
                borrow: quote!(&mut *),
                describe: describe_state("&mut ", state),
                helper: none(),
            },
        }
    }
}

fn codec(function: &Ident, value: &Type) -> TokenStream {
    probe(function, value, &quote!(Codec), &quote!(codec))
}

/// A function that returns the `choice` that `method` makes for `subject`. Errors point at that type.
fn probe(
    function: &Ident,
    subject: &Type,
    choice: &TokenStream,
    method: &TokenStream,
) -> TokenStream {
    let private = private(subject.span());
    let chosen = quote_spanned!(subject.span()=> impl #private::#choice<#subject>);
    quote! {
        #[inline(always)]
        #[allow(unused_imports, clippy::needless_borrow, clippy::type_complexity)]
        fn #function() -> #chosen {
            use #private::probe::{IfArgument as _, IfIoContiguous as _, IfIoPlain as _, IfIoSerde as _, IfPlain as _, IfSync as _, Otherwise as _};
            (&&&#private::probe::Probe::<#subject>::NEW).#method()
        }
    }
}

fn private(span: Span) -> TokenStream {
    quote_spanned!(span=> ::offload_engine::__private)
}

/// Whether an attribute is meant for callers, such as documentation, and so belongs on the function
/// that builds the call.
fn belongs_to_builder(attribute: &Attribute) -> bool {
    ["doc", "deprecated", "must_use"].iter().any(|name| attribute.path().is_ident(name))
}
