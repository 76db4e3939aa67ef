//! The transcendental functions, as scalar routines.
//!
//! They come from `libm` rather than the platform, so that every machine gives the same bits.

/// The signature of every `f32` routine. Functions of one argument ignore the second.
pub type Single = extern "C" fn(f32, f32) -> f32;
/// The signature of every `f64` routine. Functions of one argument ignore the second.
pub type Double = extern "C" fn(f64, f64) -> f64;

mod routines {
    pub use libm::*;

    /// `libm`'s takes a large negative number for a positive one.
    pub fn acosh(x: f64) -> f64 {
        if x < 1.0 { f64::NAN } else { libm::acosh(x) }
    }
}

macro_rules! math_functions {
    ($($variant:ident $name:literal = $routine:ident($($arg:ident),+);)*) => {
        /// A transcendental function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum MathFn {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl MathFn {
            /// Every function.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name of the method in `std`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The name of the `double` function in C.
            pub fn c_name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($routine),)* }
            }

            /// How many arguments it reads.
            pub fn arity(self) -> usize {
                match self { $(Self::$variant => [$(stringify!($arg)),+].len(),)* }
            }

            /// The `f32` routine, which rounds the `f64` result.
            pub fn single(self) -> Single {
                match self {
                    $(Self::$variant => {
                        extern "C" fn routine(x: f32, y: f32) -> f32 {
                            let [$($arg,)+ ..] = [f64::from(x), f64::from(y)];
                            routines::$routine($($arg),+) as f32
                        }
                        routine
                    })*
                }
            }

            /// The `f64` routine.
            pub fn double(self) -> Double {
                match self {
                    $(Self::$variant => {
                        extern "C" fn routine(x: f64, y: f64) -> f64 {
                            let [$($arg,)+ ..] = [x, y];
                            routines::$routine($($arg),+)
                        }
                        routine
                    })*
                }
            }
        }
    };
}

math_functions! {
    Exp "exp" = exp(x);
    Exp2 "exp2" = exp2(x);
    ExpM1 "exp_m1" = expm1(x);
    Ln "ln" = log(x);
    Log2 "log2" = log2(x);
    Log10 "log10" = log10(x);
    Ln1p "ln_1p" = log1p(x);
    Cbrt "cbrt" = cbrt(x);
    Sin "sin" = sin(x);
    Cos "cos" = cos(x);
    Tan "tan" = tan(x);
    Asin "asin" = asin(x);
    Acos "acos" = acos(x);
    Atan "atan" = atan(x);
    Sinh "sinh" = sinh(x);
    Cosh "cosh" = cosh(x);
    Tanh "tanh" = tanh(x);
    Asinh "asinh" = asinh(x);
    Acosh "acosh" = acosh(x);
    Atanh "atanh" = atanh(x);
    Erf "erf" = erf(x);
    Erfc "erfc" = erfc(x);
    Atan2 "atan2" = atan2(y, x);
    Hypot "hypot" = hypot(x, y);
    Pow "powf" = pow(x, y);
    Mod "rem" = fmod(x, y);
}

/// The C routines that Cranelift calls on processors that lack the instruction, by name.
pub fn fallback_routines() -> [(&'static str, *const u8); 10] {
    macro_rules! routines {
        ($($name:literal = $routine:ident($($arg:ident),+): $ty:ty;)*) => {
            [$({
                extern "C" fn routine($($arg: $ty),+) -> $ty {
                    libm::$routine($($arg),+)
                }
                ($name, routine as *const u8)
            }),*]
        };
    }
    routines! {
        "ceilf" = ceilf(x): f32;
        "ceil" = ceil(x): f64;
        "floorf" = floorf(x): f32;
        "floor" = floor(x): f64;
        "truncf" = truncf(x): f32;
        "trunc" = trunc(x): f64;
        "nearbyintf" = rintf(x): f32;
        "nearbyint" = rint(x): f64;
        "fmaf" = fmaf(x, y, z): f32;
        "fma" = fma(x, y, z): f64;
    }
}

/// The bits of an `f16` after `term` is added to it.
pub extern "C" fn add_to_f16(bits: u32, term: f32) -> u32 {
    half::f16::from_f32(half::f16::from_bits(bits as u16).to_f32() + term).to_bits().into()
}

/// The same for a `bf16`.
pub extern "C" fn add_to_bf16(bits: u32, term: f32) -> u32 {
    half::bf16::from_f32(half::bf16::from_bits(bits as u16).to_f32() + term).to_bits().into()
}
