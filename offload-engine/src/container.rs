//! The host containers that can be passed as slices. `AsRef` cannot serve, because it does not look
//! through nested pointers.

use std::rc::Rc;
use std::sync::Arc;

use crate::Element;

pub trait Elements {
    type Element: Element;

    fn elements(&self) -> &[Self::Element];
}

pub trait ElementsMut: Elements {
    fn elements_mut(&mut self) -> &mut [Self::Element];
}

macro_rules! holders {
    ($(impl[$($generics:tt)*] for $type:ty;)*) => {$(
        impl<T: Element, $($generics)*> Elements for $type {
            type Element = T;

            fn elements(&self) -> &[T] {
                self
            }
        }

        impl<T: Element, $($generics)*> ElementsMut for $type {
            fn elements_mut(&mut self) -> &mut [T] {
                self
            }
        }
    )*};
}

holders! {
    impl[] for [T];
    impl[] for Vec<T>;
    impl[const N: usize] for [T; N];
}

macro_rules! pointers {
    ($($type:ty),*; mutable: $($mutable:ty),*) => {
        $(impl<S: Elements + ?Sized> Elements for $type {
            type Element = S::Element;

            fn elements(&self) -> &[S::Element] {
                (**self).elements()
            }
        })*

        $(impl<S: ElementsMut + ?Sized> ElementsMut for $mutable {
            fn elements_mut(&mut self) -> &mut [S::Element] {
                (**self).elements_mut()
            }
        })*
    };
}

pointers!(&S, &mut S, Box<S>, Arc<S>, Rc<S>; mutable: &mut S, Box<S>);
