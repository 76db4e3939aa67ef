//! The operators that act on each component, for any type that wraps one list.

/// Implements `Value`, indexing, `+`, `-`, negation, and `*` and `/` by a scalar. The type is a
/// tuple struct of `[$item; $len]`, generic over `T` and the listed constants.
macro_rules! componentwise {
    ($name:ident<T, $($size:ident),*> of [$item:ty; $len:ident]) => {
        // SAFETY: its one field is the list.
        unsafe impl<T, $(const $size: usize),*> crate::value::Named for $name<T, $($size),*> {
            const NAMES: &'static crate::__private::Names = &crate::__private::Names {
                name: stringify!($name),
                kind: crate::__private::RecordKind::Components,
                fields: &["0"],
                variants: &[],
                declaration: None,
            };
        }

        // SAFETY: it is its list.
        unsafe impl<T: crate::Value, $(const $size: usize),*> crate::Argument for $name<T, $($size),*> {
            const SCALARS: usize = <[$item; $len]>::SCALARS;

            fn describe() -> crate::__private::Type {
                crate::value::record::<Self>(Some(<Self as crate::value::Named>::NAMES), [(0, <[$item; $len]>::describe())])
            }

            #[inline]
            fn push<'a>(&'a self, args: &mut crate::__private::Arguments<'a>) {
                self.0.push(args);
            }
        }

        // SAFETY: the type is `repr(transparent)` over that list.
        unsafe impl<T: crate::Value, $(const $size: usize),*> crate::Value for $name<T, $($size),*> {}

        impl<T: crate::Scalar, $(const $size: usize),*> Default for $name<T, $($size),*> {
            fn default() -> Self {
                Self::ZERO
            }
        }

        impl<T, $(const $size: usize),*> std::ops::Index<usize> for $name<T, $($size),*> {
            type Output = $item;

            #[inline]
            #[track_caller]
            fn index(&self, index: usize) -> &$item {
                &self.0[index]
            }
        }

        impl<T, $(const $size: usize),*> std::ops::IndexMut<usize> for $name<T, $($size),*> {
            #[inline]
            #[track_caller]
            fn index_mut(&mut self, index: usize) -> &mut $item {
                &mut self.0[index]
            }
        }

        #[crate::func]
        impl<T: crate::Signed, $(const $size: usize),*> std::ops::Neg for $name<T, $($size),*> {
            type Output = Self;

            #[inline]
            fn neg(mut self) -> Self {
                for k in 0..$len {
                    self.0[k] = -self.0[k];
                }
                self
            }
        }

        componentwise!(@pair $name<$($size),*> $len: Add add AddAssign add_assign +=);
        componentwise!(@pair $name<$($size),*> $len: Sub sub SubAssign sub_assign -=);
        componentwise!(@operator $name<$($size),*> $len: Mul mul MulAssign mul_assign *=, T, |other, _k| other);
        componentwise!(@operator $name<$($size),*> $len: Div div DivAssign div_assign /=, T, |other, _k| other);
        componentwise!(@scaled_by [i8 i16 i32 i64 isize u8 u16 u32 u64 usize f16 bf16 f32 f64] $name[$($size),*]);
    };
    (@pair $name:ident<$($size:ident),*> $len:ident: $($operator:tt)*) => {
        componentwise!(@operator $name<$($size),*> $len: $($operator)*, Self, |other, k| other.0[k]);
    };
    (
        @operator $name:ident<$($size:ident),*> $len:ident:
        $operator:ident $method:ident $assign:ident $assign_method:ident $symbol:tt,
        $right:ty, |$other:ident, $k:ident| $operand:expr
    ) => {
        // The assignment comes first: on an array element, its `+=` of scalars is an accumulation.
        #[crate::func]
        impl<T: crate::Scalar, $(const $size: usize),*> std::ops::$assign<$right> for $name<T, $($size),*> {
            #[inline]
            fn $assign_method(&mut self, $other: $right) {
                for $k in 0..$len {
                    self.0[$k] $symbol $operand;
                }
            }
        }

        #[crate::func]
        impl<T: crate::Scalar, $(const $size: usize),*> std::ops::$operator<$right> for $name<T, $($size),*> {
            type Output = Self;

            #[inline]
            fn $method(mut self, other: $right) -> Self {
                self $symbol other;
                self
            }
        }
    };
    (@scaled_by [$($scalar:ident)*] $name:ident $sizes:tt) => {
        $(componentwise!(@scaled_by $scalar $name $sizes);)*
    };
    (@scaled_by $scalar:ident $name:ident[$($size:ident),*]) => {
        #[crate::func]
        impl<$(const $size: usize),*> std::ops::Mul<$name<$scalar, $($size),*>> for $scalar {
            type Output = $name<$scalar, $($size),*>;

            #[inline]
            fn mul(self, other: $name<$scalar, $($size),*>) -> Self::Output {
                other * self
            }
        }
    };
}

pub(super) use componentwise;
