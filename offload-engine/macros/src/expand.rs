//! Writing a kernel's code.
//!
//! For `fn saxpy` that is a function `saxpy` that builds a call; an empty type `saxpy`, whose path
//! names the kernel and which holds everything else; and an entry in the device's table. Each type's
//! codec is chosen in one small function, so that a type with none gives one error.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Ident, Safety, Type};

use crate::signature::{Kernel, Kind, Parameter};

/// One parameter's share of each generated item.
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
    let pieces: Vec<_> =
        parameters.iter().enumerate().map(|(index, it)| Pieces::of(ident, index, it)).collect();
    let (accepts, send) = (pieces.iter().map(|it| &it.accepts), pieces.iter().map(|it| &it.send));
    let (describe, helpers) =
        (pieces.iter().map(|it| &it.describe), pieces.iter().map(|it| &it.helper));
    let result_codec = codec(&format_ident!("__result"), result);
    let name = kernel
        .name
        .as_ref()
        .map_or_else(|| quote!(::core::any::type_name::<Self>()), |name| quote!(#name));
    let device_side =
        kernel.body.as_ref().map(|body| device_side(kernel, &for_body, body, &pieces));
    let about = format!("The parts of the kernel [`{ident}()`].");

    quote! {
        #(#for_builder)*
        #(#lints)*
        #[inline]
        #[track_caller]
        #[allow(unused_mut, clippy::too_many_arguments, clippy::let_and_return)]
        #visibility #safety fn #ident<'call>(#(#names: #accepts),*) -> ::offload_engine::Call<'call, #result> {
            static __TARGET: #private::Target = #private::Target::new(#ident::__name, #ident::__signature);
            let mut __call = #private::Arguments::call::<#result, _>(&__TARGET, #ident::__result());
            #(#private::Arguments::of(&mut __call).#send;)*
            __call
        }

        #[doc = #about]
        #[allow(non_camel_case_types, missing_debug_implementations, missing_copy_implementations)]
        #visibility enum #ident {}

        impl #ident {
            fn __name() -> &'static str {
                #name
            }

            fn __signature() -> ::std::string::String {
                let parameters: &[::std::string::String] = &[#(#describe),*];
                ::std::format!("fn({}) -> {}", parameters.join(", "), #private::describe::<#result, _>(Self::__result()))
            }

            #result_codec
            #(#helpers)*
        }

        #device_side
    }
}

/// The function as written, the way to call it directly, and its entry in the table.
fn device_side(
    kernel: &Kernel,
    attributes: &[&Attribute],
    body: &TokenStream,
    pieces: &[Pieces],
) -> TokenStream {
    let Kernel { visibility, signature, parameters, result, .. } = kernel;
    let (ident, safety, output) = (&signature.ident, &signature.safety, &signature.output);
    let private = private(Span::call_site());
    let names: Vec<_> = parameters.iter().map(|parameter| &parameter.name).collect();
    let declared = parameters.iter().map(|parameter| &parameter.declared);
    let locals: Vec<_> =
        (0..pieces.len()).map(|index| format_ident!("__argument_{index}")).collect();
    let (receive, borrow) =
        (pieces.iter().map(|it| &it.receive), pieces.iter().map(|it| &it.borrow));
    let unsafety = matches!(safety, Safety::Unsafe(_)).then(|| quote!(unsafe));
    // A frame of its own gives the kernel a line in backtraces.
    let keep_frame = (!attributes.iter().any(|it| it.path().is_ident("inline")))
        .then(|| quote!(#[inline(never)]));
    let registration = quote_spanned!(ident.span()=> #private::Kernel::new(#ident::__name, #ident::__signature, __offlane_entry));

    quote! {
        const _: () = {
            #(#attributes)*
            #keep_frame
            #signature #body

            impl #ident {
                /// Runs the kernel's body here, as an ordinary function.
                #[inline]
                #[allow(dead_code, non_snake_case, unused_braces, clippy::all)]
                #visibility #safety fn body(#(#names: #declared),*) #output {
                    #unsafety { #ident(#(#names),*) }
                }
            }

            #[allow(unused_mut, unused_braces, unused_variables, unreachable_code, clippy::all)]
            fn __offlane_entry(__invocation: &mut #private::Invocation<'_>) -> ::core::result::Result<(), ::std::string::String> {
                let mut __frame = #private::Frame::new(__invocation);
                #(let mut #locals = __frame.#receive?;)*
                let __result: #result = #unsafety { #ident(#(#borrow #locals),*) };
                __frame.reply(#ident::__result(), &__result)
            }

            #[#private::linkme::distributed_slice(#private::KERNELS)]
            #[linkme(crate = #private::linkme)]
            static __KERNEL: #private::Kernel = #registration;
        };
    }
}

impl Pieces {
    fn of(kernel: &Ident, index: usize, Parameter { name, kind, .. }: &Parameter) -> Self {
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
                send: quote!(value::<#value, _>(#kernel::#helper(), #name)),
                receive: quote!(value::<#value, _>(#kernel::#helper())),
                borrow: none(),
                describe: quote!(#private::describe::<#value, _>(Self::#helper())),
                helper: codec(&helper, value),
            },
            Kind::Text => Self {
                accepts: quote!(&'call str),
                send: quote!(text(#name)),
                receive: quote!(text()),
                borrow: none(),
                describe: quote!("&str".into()),
                helper: none(),
            },
            Kind::Slice(element) => Self {
                accepts: quote!(impl ::offload_engine::In<'call, #element>),
                send: quote!(slice(#name)),
                receive: quote!(slice::<#element>()),
                borrow: none(),
                describe: describe_slice("&", element),
                helper: none(),
            },
            Kind::SliceMut(element) => Self {
                accepts: quote!(impl ::offload_engine::InOut<'call, #element>),
                send: quote!(slice_mut(#name)),
                receive: quote!(slice_mut::<#element>()),
                borrow: none(),
                describe: describe_slice("&mut ", element),
                helper: none(),
            },
            Kind::State(state) => Self {
                accepts: quote!(impl ::offload_engine::Lend<#state>),
                send: quote!(state(#kernel::#helper(), #name)),
                receive: quote!(state::<#state, _>(#kernel::#helper())),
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
            use #private::probe::{IfArgument as _, IfPlain as _, IfSync as _, Otherwise as _};
            (&&&#private::probe::Probe::<#subject>::NEW).#method()
        }
    }
}

fn private(span: Span) -> TokenStream {
    quote_spanned!(span=> ::offload_engine::__private)
}

/// Callers see the builder, so it gets what is addressed to them.
fn belongs_to_builder(attribute: &Attribute) -> bool {
    ["doc", "deprecated", "must_use"].iter().any(|name| attribute.path().is_ident(name))
}
