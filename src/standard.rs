//! What kernels have of `std` besides numbers: `Option`, local arrays, and a few functions.
//!
//! As with numbers, rustc's build of a body calls `std`, and a kernel calls what is here.

#![expect(missing_docs, reason = "each is `std`'s item of the same name")]
#![expect(
    clippy::wrong_self_convention,
    clippy::redundant_pattern_matching,
    reason = "these define them"
)]

use wp_codegen::frontend::Intrinsic;

use crate::func;

#[func]
pub fn swap<T: Copy>(a: &mut T, b: &mut T) {
    (*a, *b) = (*b, *a);
}

#[func]
pub fn replace<T: Copy>(place: &mut T, value: T) -> T {
    let old = *place;
    *place = value;
    old
}

#[func]
#[intrinsic(Intrinsic::FromFn(N))]
pub fn from_fn<T, const N: usize, F: FnMut(usize) -> T>(item: F) -> [T; N] {
    std::array::from_fn(item)
}

#[func]
pub trait OptionMethods<T>: Sized {
    #[intrinsic(Intrinsic::Identity)]
    fn into_option(self) -> Option<T>;

    #[intrinsic(Intrinsic::Identity)]
    fn as_option(&self) -> &Option<T>;

    fn is_some(&self) -> bool {
        if let Some(_) = self.as_option() { true } else { false }
    }

    fn is_none(&self) -> bool {
        if let Some(_) = self.as_option() { false } else { true }
    }

    fn unwrap(self) -> T {
        let Some(value) = self.into_option() else { panic!("called `unwrap` on a `None`") };
        value
    }

    fn unwrap_or(self, default: T) -> T {
        if let Some(value) = self.into_option() { value } else { default }
    }

    fn unwrap_or_else<F: FnOnce() -> T>(self, default: F) -> T {
        if let Some(value) = self.into_option() { value } else { default() }
    }

    fn map<U, F: FnOnce(T) -> U>(self, change: F) -> Option<U> {
        Some(change(self.into_option()?))
    }

    fn map_or<U, F: FnOnce(T) -> U>(self, default: U, change: F) -> U {
        if let Some(value) = self.into_option() { change(value) } else { default }
    }

    fn and_then<U, F: FnOnce(T) -> Option<U>>(self, next: F) -> Option<U> {
        next(self.into_option()?)
    }

    fn filter<F: FnOnce(&T) -> bool>(self, keep: F) -> Option<T> {
        let value = self.into_option()?;
        if keep(&value) { Some(value) } else { None }
    }

    fn is_some_and<F: FnOnce(T) -> bool>(self, test: F) -> bool {
        if let Some(value) = self.into_option() { test(value) } else { false }
    }

    fn or(self, other: Option<T>) -> Option<T> {
        if let Some(value) = self.into_option() { Some(value) } else { other }
    }
}

impl<T> OptionMethods<T> for Option<T> {
    crate::never_hidden!();

    fn into_option(self) -> Self {
        self
    }

    fn as_option(&self) -> &Self {
        self
    }
}

#[func]
pub trait BoolMethods: Sized {
    #[intrinsic(Intrinsic::Identity)]
    fn into_bool(self) -> bool;

    fn then_some<T>(self, value: T) -> Option<T> {
        if self.into_bool() { Some(value) } else { None }
    }

    fn then<T, F: FnOnce() -> T>(self, value: F) -> Option<T> {
        if self.into_bool() { Some(value()) } else { None }
    }
}

impl BoolMethods for bool {
    crate::never_hidden!();

    fn into_bool(self) -> bool {
        self
    }
}

#[func]
#[expect(clippy::len_without_is_empty, reason = "the length is a constant")]
pub trait ListMethods<T: Copy, const N: usize>: Sized {
    #[intrinsic(Intrinsic::Identity)]
    fn as_list(&self) -> &[T; N];

    #[intrinsic(Intrinsic::BorrowMut)]
    fn as_list_mut(&mut self) -> &mut [T; N];

    #[intrinsic(Intrinsic::Identity)]
    fn iter(&self) -> std::slice::Iter<'_, T> {
        <[T]>::iter(self.as_list())
    }

    #[intrinsic(Intrinsic::BorrowMut)]
    fn iter_mut(&mut self) -> std::slice::IterMut<'_, T> {
        <[T]>::iter_mut(self.as_list_mut())
    }

    fn len(&self) -> usize {
        N
    }

    fn swap(&mut self, j: usize, k: usize) {
        let list = self.as_list_mut();
        (list[j], list[k]) = (list[k], list[j]);
    }

    fn map<U, F: FnMut(T) -> U>(self, mut change: F) -> [U; N] {
        from_fn(|k| change(self.as_list()[k]))
    }
}

impl<T: Copy, const N: usize> ListMethods<T, N> for [T; N] {
    crate::never_hidden!();

    fn as_list(&self) -> &Self {
        self
    }

    fn as_list_mut(&mut self) -> &mut Self {
        self
    }
}
