//! Turns the types that rustc inferred for a body into values that the compiler can read.
//!
//! A `PhantomData` is a *slot*: the body's shadow ties its type to that of some expression, and a
//! function here turns it into a witness. See `wp-macros` for the whole scheme.

use std::any::type_name;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::sync::Arc;

use wp_codegen::frontend::{self, Body, Define, Definition, Intrinsic};
use wp_codegen::ir::Const;
use wp_runtime::{Arguments, Shape};

use crate::value::Named;
use crate::{Argument, Function, Value};

/// Something that rustc resolved. Only the functions here make one.
pub struct Witness(frontend::Witness);

impl Witness {
    pub(crate) fn callee(define: Define) -> Self {
        Self(frontend::Witness::Callee(define))
    }

    fn refused(line: usize, cause: String) -> Self {
        Self(frontend::Witness::Refused { line: line as u32, cause })
    }
}

/// A type that stands for the promise that a twin gives the true body of its function.
///
/// # Safety
///
/// No code can name the type but that which passes it to [`Call::new`], with a function that
/// captures nothing and gives what rustc's build of the twin's function does.
pub unsafe trait Vouches {}

mod sealed {
    pub trait Sealed {}

    impl<V, F> Sealed for (V, F) {}
}

/// A closure that captures nothing and gives a function's body. Its type alone is enough.
pub trait Thunk: sealed::Sealed {
    /// What the closure returns.
    fn body() -> Body;
}

impl<V: Vouches, F: FnOnce() -> Body + Copy> Thunk for (V, F) {
    fn body() -> Body {
        // SAFETY: `V` vouches that it captures nothing.
        unsafe { conjure::<F>(PhantomData) }.0()
    }
}

/// The one value of a type without bytes.
///
/// # Safety
///
/// The caller could have had that value by naming it, as it can a function's.
pub unsafe fn conjure<F: Copy>(_: PhantomData<F>) -> (F,) {
    const { assert!(size_of::<F>() == 0, "kernels call functions, not pointers to them") };
    // SAFETY: it has no bytes, and the caller vouches that it has a value.
    unsafe { std::mem::zeroed() }
}

/// What a twin returns: the function's result type `R`, and its body `F`. That of a free function
/// has its own enum as `R`.
pub struct Call<R, F>(PhantomData<(R, F)>);

impl<R, V: Vouches, F: FnOnce() -> Body> Call<R, (V, F)> {
    /// The return value of a twin.
    pub fn new(_: V, _: F) -> Self {
        Self(PhantomData)
    }
}

impl<R, F> Call<R, F> {
    /// Ties the body to a slot, and stands for the result.
    pub fn tie(self, _: PhantomData<F>) -> (R,) {
        unreachable!("a shadow never runs")
    }
}

/// Ties the type of `value` to a slot.
pub fn tie<T>(_: PhantomData<T>, value: T) -> (T,) {
    (value,)
}

/// Ties the type of a value to a slot, and stands for the value without moving it.
pub fn peek<T>(_: PhantomData<T>, _: &T) -> (T,) {
    unreachable!("a shadow never runs")
}

/// Compiles only if both arguments are one function.
pub fn same_function<F>(_: &F, _: &F) {}

/// The slot of what each adaptor of `std` gives, from the slot of its receiver.
pub mod adapted {
    use std::iter::{Cloned, Copied, Enumerate, Rev, Skip, StepBy, Take, Zip};
    use std::marker::PhantomData;

    macro_rules! adaptors {
        ($($method:ident $adaptor:ident $($other:ident)?,)*) => {$(
            #[doc = concat!("For [`Iterator::", stringify!($method), "`].")]
            pub fn $method<I, $($other)?>(_: PhantomData<I>) -> PhantomData<$adaptor<I, $($other)?>> {
                PhantomData
            }
        )*};
    }

    adaptors! {
        cloned Cloned, copied Copied, enumerate Enumerate, rev Rev,
        skip Skip, step_by StepBy, take Take, zip Zip J,
    }
}

/// A body in the kernel language, which lies in `file` and `module`.
///
/// # Safety
///
/// `text` and `witnesses` are what the macros made of one function.
pub unsafe fn source<const N: usize>(
    file: &'static str,
    module: &'static str,
    text: &'static str,
    witnesses: [Witness; N],
) -> Body {
    // The work is kept out of the generic function, which is compiled for each `N`.
    fn unwrapped(witnesses: Vec<Witness>, module: &'static str) -> Vec<frontend::Witness> {
        witnesses.into_iter().map(|it| it.0).chain([frontend::Witness::Module(module)]).collect()
    }
    Body::Source(Definition { file, text, witnesses: unwrapped(witnesses.into(), module) })
}

/// The body that `#[intrinsic(..)]` names.
pub(crate) fn intrinsic(intrinsic: Intrinsic) -> Body {
    Body::Intrinsic(intrinsic)
}

/// Kernels run no destructor, so they make no value that has one.
fn needs_drop(name: &str, line: usize) -> Witness {
    Witness::refused(
        line,
        format!("a `{name}` needs `Drop`, which kernels do not call; use a `#[wp::func]` method"),
    )
}

/// The witness of a constant on `line`.
pub fn constant<T: Argument>(_: PhantomData<T>, value: T, line: usize) -> Witness {
    if std::mem::needs_drop::<T>() {
        std::mem::forget(value);
        return needs_drop(type_name::<T>(), line);
    }
    let grid = Shape::from([]);
    let mut args = Arguments::new(&grid);
    value.push(&mut args);
    Witness(frontend::Witness::Const(T::describe(), args.params().to_vec()))
}

/// The witness of the length of `[x; len]`.
pub fn length(len: usize) -> Witness {
    constant(PhantomData, len, 0)
}

/// The witness of the variable with this number.
pub fn local(number: usize) -> Witness {
    Witness(frontend::Witness::Local(number))
}

/// The witness of a message's format string.
pub fn text(text: &'static str) -> Witness {
    Witness(frontend::Witness::Text(text))
}

/// The witness of a cast.
pub fn type_of<T: Value>(_: PhantomData<T>) -> Witness {
    Witness(frontend::Witness::Type(T::describe()))
}

/// The witness of the type of a value that is looked into.
pub fn name_of<T>(_: PhantomData<T>) -> Witness {
    Witness(frontend::Witness::TypeName(type_name::<T>()))
}

/// The witness of a struct or a variant that is made on `line`.
pub fn names_of<T: Named>(_: PhantomData<T>, line: usize) -> Witness {
    match std::mem::needs_drop::<T>() {
        true => needs_drop(type_name::<T>(), line),
        false => Witness(frontend::Witness::Names(T::NAMES)),
    }
}

/// The same for a call of `F`, whose `name` has a capital as a tuple struct's or a variant's has.
pub fn constructor<F, T: Named>(
    _: PhantomData<F>,
    made: PhantomData<T>,
    name: &str,
    line: usize,
) -> Witness {
    let variant = (!T::NAMES.variants.is_empty()).then_some(name);
    not_constructor(type_name::<F>(), type_name::<T>(), variant, line)
        .unwrap_or_else(|| names_of(made, line))
}

/// A refusal, unless `function` is the constructor of the type `made` or of its `variant`.
fn not_constructor(
    function: &str,
    made: &str,
    variant: Option<&str>,
    line: usize,
) -> Option<Witness> {
    let path = without_generics(function);
    let made = without_generics(made);
    let wanted = variant.map_or_else(|| made.clone(), |variant| format!("{made}::{variant}"));
    (path.trim_end_matches("::{{constructor}}") != wanted).then(|| {
        let instead = "give a function a name in lower case, and call a variant by its own name";
        Witness::refused(
            line,
            format!("`{path}` is not the constructor that its name suggests; {instead}"),
        )
    })
}

fn without_generics(name: &str) -> String {
    let mut depth = 0;
    let is_outside = |&letter: &char| {
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        depth == 0 && letter != '>'
    };
    name.replace("->", "").chars().filter(is_outside).collect()
}

/// The witness of a call.
pub fn callee<F: Thunk>(_: PhantomData<F>) -> Witness {
    Witness::callee(F::body)
}

/// The witness of the free function `Function`, whose twin was found in `Twin`.
pub fn free_callee<Function, Twin, F: Thunk>(
    _: PhantomData<Function>,
    _: Call<Twin, F>,
) -> Witness {
    match is_own_twin(type_name::<Function>(), type_name::<Twin>()) {
        true => Witness::callee(F::body),
        false => Witness(frontend::Witness::Unmarked(type_name::<Function>())),
    }
}

/// A plain function can hide an imported `#[func]` without hiding its twin, and a module named
/// `std` can hide the real one. The function and the twin then have different paths.
fn is_own_twin(function: &str, twin: &str) -> bool {
    let path = match twin {
        "wp::standard::swap" => "core::mem::swap",
        "wp::standard::replace" => "core::mem::replace",
        "wp::standard::from_fn" => "core::array::from_fn",
        _ => twin,
    };
    let names =
        |path| function.strip_prefix(path).is_some_and(|it| it.is_empty() || it.starts_with('<'));
    names(path) || names(twin)
}

/// A function that has the parameters and the result of `Twin`'s own.
pub trait HasTwin<Twin, Parameters> {
    /// The twin's body.
    type Body: Thunk;
}

macro_rules! has_twin {
    ($(($($parameter:ident)*))*) => {$(
        impl<F, Twin, R, Body: Thunk, $($parameter),*> HasTwin<Twin, ($($parameter,)*)> for F
        where
            F: FnOnce($($parameter),*) -> R,
            Twin: FnOnce($($parameter),*) -> Call<R, Body>,
        {
            type Body = Body;
        }
    )*};
}

has_twin!(() (A) (A B) (A B C) (A B C D));

/// The witness of a method that is named as a value.
pub fn method_callee<F: HasTwin<Twin, Parameters>, Twin, Parameters>(
    _: PhantomData<F>,
    _: Twin,
) -> Witness {
    Witness::callee(F::Body::body)
}

/// Given what a method's name means on a type and in a trait, and the same for its twin, the path of
/// the type's own method if that hides the trait's and has no twin.
pub fn hider<Own, Trait, OwnTwin, TraitTwin>(
    _: (Own, Trait),
    _: (OwnTwin, TraitTwin),
) -> Option<&'static str> {
    (type_name::<Own>() != type_name::<Trait>()
        && type_name::<OwnTwin>() == type_name::<TraitTwin>())
    .then(type_name::<Own>)
}

/// What [`function!`](crate::function) gives.
///
/// # Safety
///
/// `D` gives the body of a function that returns `native`, and captures nothing but slots.
pub unsafe fn function<F, D: FnOnce() -> Body + Copy>(native: F, _: D) -> Function<F> {
    // SAFETY: a slot is a `PhantomData`, which anyone can make.
    Function { native, define: || unsafe { conjure::<D>(PhantomData) }.0() }
}

/// rustc's build of a kernel's argument.
pub fn native<F>(function: Function<F>) -> F {
    function.native
}

/// Answers for the types to which a question does not apply. Method calls reach it through `Deref`.
pub struct Otherwise;

impl Otherwise {
    /// It is not an iterator.
    pub fn next(&self) -> Witness {
        Witness(frontend::Witness::Nothing)
    }

    /// It has no `==`.
    pub fn are_distinct(&self) -> bool {
        false
    }
}

/// What a `for` runs over.
pub struct Iterable<T>(pub PhantomData<T>);

impl<T: crate::ops::Iterator> Iterable<T> {
    /// The witness of its `next`.
    pub fn next(&self) -> Witness {
        Witness::callee(T::__wp_body)
    }
}

/// Every value of an enum without fields.
pub struct AllValues<'a, T>(pub &'a [T]);

impl<T: PartialEq> AllValues<'_, T> {
    /// Whether each equals itself and no other, as it does when `PartialEq` is derived.
    pub fn are_distinct(&self) -> bool {
        let all = || self.0.iter().enumerate();
        all().all(|(j, a)| all().all(|(k, b)| (a == b) == (j == k) && (a != b) == (j != k)))
    }
}

macro_rules! fall_back {
    ($($ty:ty),*) => {$(
        impl<T> Deref for $ty {
            type Target = Otherwise;

            fn deref(&self) -> &Otherwise {
                &Otherwise
            }
        }
    )*};
}

fall_back!(Iterable<T>, AllValues<'_, T>);

/// The slots of values that a message can show.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot show a `{Self}`",
    note = "show numbers, or arrays, tuples and structs of them"
)]
pub trait Shown {
    /// The values.
    type Rebuilt;

    /// Takes the numbers of a value from `scalars`.
    fn rebuild(scalars: &mut std::slice::Iter<Const>) -> Self::Rebuilt;
}

impl<T: Value> Shown for PhantomData<T> {
    type Rebuilt = T;

    fn rebuild(scalars: &mut std::slice::Iter<Const>) -> T {
        let mut value = MaybeUninit::<T>::zeroed();
        for (leaf, scalar) in T::describe().element().leaves.into_iter().zip(scalars) {
            let bits = Const::from_bits(leaf.ty.computed(), scalar.bits())
                .to_memory(leaf.ty)
                .to_le_bytes();
            // SAFETY: the leaf lies in the value.
            unsafe {
                value
                    .as_mut_ptr()
                    .cast::<u8>()
                    .add(leaf.offset)
                    .copy_from(bits.as_ptr(), leaf.ty.bytes())
            };
        }
        // SAFETY: each leaf is zero or a constant of its type, and any such leaves make a value.
        unsafe { value.assume_init() }
    }
}

impl Shown for () {
    type Rebuilt = ();

    fn rebuild(_: &mut std::slice::Iter<Const>) {}
}

impl<Earlier: Shown, Last: Shown> Shown for (Earlier, Last) {
    type Rebuilt = (Earlier::Rebuilt, Last::Rebuilt);

    fn rebuild(scalars: &mut std::slice::Iter<Const>) -> Self::Rebuilt {
        (Earlier::rebuild(scalars), Last::rebuild(scalars))
    }
}

/// The witness of a message, from the slots of its values as nested pairs.
pub fn format<Slots: Shown<Rebuilt: 'static> + 'static>(
    _: Slots,
    format: fn(Slots::Rebuilt) -> String,
) -> Witness {
    let format = move |scalars: &[Const]| format(Slots::rebuild(&mut scalars.iter()));
    Witness(frontend::Witness::Format(Arc::new(format)))
}
