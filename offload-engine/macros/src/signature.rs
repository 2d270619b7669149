//! Reading a kernel's declaration. Every refusal says what to write instead.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident};
use syn::parse::{ParseStream, Parser};
use syn::visit::{self, Visit};
use syn::{
    Attribute, Error, FnArg, Ident, LitStr, Pat, Result, ReturnType, Signature, Token, Type,
    TypeReference, Visibility, parse_quote,
};

pub(crate) struct Kernel {
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) visibility: Visibility,
    pub(crate) signature: Signature,
    /// `None` for a kernel that is only declared.
    pub(crate) body: Option<TokenStream>,
    pub(crate) name: Option<LitStr>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) result: Type,
}

pub(crate) struct Parameter {
    pub(crate) name: Ident,
    pub(crate) kind: Kind,
}

/// How an argument travels, with the type of its value or its elements.
pub(crate) enum Kind {
    Value(Type),
    /// A reference to this kind of text.
    Text(Type),
    /// `fixed` is for a reference to an array, whose length the device checks.
    Slice {
        element: Type,
        mutable: bool,
        fixed: bool,
    },
    State(Type),
    StateMut(Type),
    /// An `Option` of this reference, which is to a slice or to text.
    Optional(TypeReference, Box<Kind>),
}

fn refuse<T>(tokens: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(tokens, message))
}

impl Kernel {
    pub(crate) fn parse(options: TokenStream, item: TokenStream) -> Result<Self> {
        let name = crate::options::name(options)?;
        let function = |input: ParseStream<'_>| {
            let (attributes, visibility) = (input.call(Attribute::parse_outer)?, input.parse()?);
            let signature = input
                .parse()
                .map_err(|error| Error::new(error.span(), "`#[kernel]` goes on a free function"))?;
            let body = if input.parse::<Option<Token![;]>>()?.is_some() {
                None
            } else {
                Some(input.parse()?)
            };
            Ok((attributes, visibility, signature, body))
        };
        let (attributes, visibility, signature, body): (_, _, Signature, _) =
            function.parse2(item)?;
        if body.is_none() && name.is_none() {
            return refuse(
                &signature,
                "a kernel with no body needs the name that it has in its image: `#[kernel(name = \"image_crate::kernel\")]`",
            );
        }
        check_form(&signature)?;
        let parameters = signature
            .inputs
            .iter()
            .enumerate()
            .map(|(index, input)| Parameter::parse(index, input));
        Ok(Self {
            parameters: parameters.collect::<Result<_>>()?,
            result: result_of(&signature)?,
            attributes,
            visibility,
            signature,
            body,
            name,
        })
    }
}

fn check_form(signature: &Signature) -> Result<()> {
    if let Some(token) = &signature.asyncness {
        refuse(
            token,
            "a kernel cannot be `async`; remove it, and await what `Stream::submit` returns",
        )
    } else if let Some(token) = &signature.constness {
        refuse(token, "a kernel cannot be `const`; remove it")
    } else if let Some(abi) = &signature.abi {
        refuse(
            abi,
            "a kernel is a Rust function; remove `extern`, and call the foreign function from its body",
        )
    } else if !signature.generics.params.is_empty() {
        refuse(
            &signature.generics,
            "a kernel cannot have generic or lifetime parameters; write one kernel for each type, and call a generic function from them",
        )
    } else {
        Ok(())
    }
}

fn result_of(signature: &Signature) -> Result<Type> {
    match &signature.output {
        ReturnType::Type(_, result) if !matches!(bare(result), Type::Never(_)) => {
            check_owned(result, Role::Result)?;
            Ok((**result).clone())
        }
        _ => Ok(parse_quote!(())),
    }
}

impl Parameter {
    fn parse(index: usize, input: &FnArg) -> Result<Self> {
        let FnArg::Typed(input) = input else {
            return refuse(
                input,
                "a kernel cannot be a method; write a free function, and keep the object on the device in a `Handle`",
            );
        };
        let name = match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument_{index}"),
        };
        Ok(Self { name, kind: Kind::of(&input.ty)? })
    }
}

impl Kind {
    fn of(declared: &Type) -> Result<Self> {
        if let Some(inner) = optional(declared)
            && let Type::Reference(reference) = bare(inner)
            && let kind @ (Self::Text(_) | Self::Slice { .. }) = Self::of(inner)?
        {
            return Ok(Self::Optional(reference.clone(), Box::new(kind)));
        }
        let Type::Reference(reference) = bare(declared) else {
            check_owned(declared, Role::Argument)?;
            return Ok(Self::Value(declared.clone()));
        };
        if let Some(lifetime) = reference.lifetime.as_ref().filter(|lifetime| lifetime.ident != "_")
        {
            return refuse(
                lifetime,
                "a kernel's argument lives only for the call; remove the lifetime",
            );
        }
        let mutable = reference.mutability.is_some();
        match bare(&reference.elem) {
            Type::Slice(slice) => {
                check_owned(&slice.elem, Role::Argument)?;
                Ok(Self::Slice { element: (*slice.elem).clone(), mutable, fixed: false })
            }
            Type::Array(array) => {
                check_owned(&array.elem, Role::Argument)?;
                Ok(Self::Slice { element: (*array.elem).clone(), mutable, fixed: true })
            }
            Type::Path(path) if is_text(path) && mutable => refuse(
                declared,
                "a kernel cannot change text in place; write `&mut [u8]`, or return a `String`",
            ),
            Type::Path(path) if is_text(path) => Ok(Self::Text((*reference.elem).clone())),
            Type::Path(path) if is_handle(path) => refuse(declared, HANDLE_AS_ARGUMENT),
            Type::TraitObject(_) | Type::ImplTrait(_) => refuse(
                declared,
                "a kernel needs a concrete type; for a trait object, keep a `Box<dyn Trait>` in a `Handle` and borrow that",
            ),
            state => Ok(if mutable { Self::StateMut } else { Self::State }(state.clone())),
        }
    }
}

/// The type inside parentheses, and inside the invisible ones of `macro_rules`.
fn bare(wrapped: &Type) -> &Type {
    match wrapped {
        Type::Group(inner) => bare(&inner.elem),
        Type::Paren(inner) => bare(&inner.elem),
        other => other,
    }
}

/// The `T` of an `Option<T>`.
fn optional(declared: &Type) -> Option<&Type> {
    let Type::Path(path) = bare(declared) else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let syn::PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    if let syn::GenericArgument::Type(inner) = list.args.first()? { Some(inner) } else { None }
}

pub(crate) fn is_str(text: &Type) -> bool {
    matches!(bare(text), Type::Path(path) if path.path.is_ident("str"))
}

fn is_text(path: &syn::TypePath) -> bool {
    let is_named =
        |last: &syn::PathSegment| ["Path", "OsStr", "CStr"].iter().any(|it| last.ident == it);
    path.path.is_ident("str") || path.path.segments.last().is_some_and(is_named)
}

fn is_error(object: &syn::TypeTraitObject) -> bool {
    object.bounds.iter().any(|bound| {
        matches!(bound, syn::TypeParamBound::Trait(it) if it.path.segments.last().is_some_and(|it| it.ident == "Error"))
    })
}

const HANDLE_AS_ARGUMENT: &str = "a kernel borrows the value in a `Handle<T>`; write `&T` or `&mut T`, and pass `&handle` or `&mut handle`";

fn is_handle(path: &syn::TypePath) -> bool {
    path.path
        .segments
        .last()
        .is_some_and(|last| last.ident == "Handle" && !last.arguments.is_empty())
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Argument,
    Result,
}

/// Refuses a type with a part that means nothing in another process.
fn check_owned(checked: &Type, role: Role) -> Result<()> {
    struct Search(Role, Result<()>);

    impl Visit<'_> for Search {
        fn visit_type(&mut self, part: &Type) {
            let message = match part {
                Type::Path(path) if is_handle(path) && self.0 == Role::Result => return,
                Type::Path(path) if is_handle(path) => HANDLE_AS_ARGUMENT,
                Type::Reference(_) => {
                    "a reference here would point into the other process; write an owned type, such as `String` or `Vec<T>`"
                }
                Type::Ptr(_) => {
                    "a pointer means nothing in the other process; write `&[T]` or `&mut [T]`, or keep it on the device in a `Handle`"
                }
                Type::TraitObject(object) if is_error(object) => {
                    "a boxed error cannot be sent between processes; write `String`, and convert with `.map_err(|error| error.to_string())`"
                }
                Type::FnPtr(_) | Type::ImplTrait(_) | Type::TraitObject(_) => {
                    "code cannot be sent between processes; write a concrete type, such as an enum that says what to do"
                }
                _ => return visit::visit_type(self, part),
            };
            self.1 = self.1.clone().and(refuse(part, message));
        }
    }

    let mut search = Search(role, Ok(()));
    search.visit_type(checked);
    search.1
}
