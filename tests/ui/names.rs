//! Names that do not mean what the macros would take them to.

use wp::prelude::*;

mod own_macro {
    use wp::prelude::*;

    macro_rules! assert {
        ($holds:expr) => {
            _ = $holds
        };
    }

    #[wp::kernel]
    fn asserts(x: &Array<f32>) {
        assert!(x[0] > 0.0); //~ E0659
    }
}

mod own_std {
    use wp::prelude::*;

    mod std {
        pub use ::std::eprintln as println;
    }

    #[wp::kernel]
    fn prints(x: &Array<f32>) {
        std::println!("{}", x[0]); //~ E0659
    }
}

#[wp::kernel]
fn foreign_macro(x: &Array<f32>) {
    own_macro::assert!(x[0] > 0.0); //~ kernels do not support `own_macro::assert!`
}

#[derive(Clone, Copy, PartialEq, wp::Value)]
struct Point(u32);

mod own_constant {
    use super::Point;

    #[allow(non_upper_case_globals)]
    const Origin: Point = Point(0);

    #[wp::func]
    fn is_origin(point: Point) -> bool {
        matches!(point, Origin) //~ E0574
    }
}

fn scale(x: f32) -> f32 {
    x
}

/// The caller's `scale` is the function, which the macro's variable does not hide.
macro_rules! hygienic {
    ($value:expr) => {
        #[wp::func]
        fn scaled() -> f32 {
            let scale = |x: f32| 2.0 * x;
            scale($value)
        }
    };
}

hygienic!(scale(1.0)); //~ E0308

trait Add<R = Self> {
    fn add(self, other: R) -> Self;
}

impl std::ops::Add for Point {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

#[wp::func]
impl Add for Point {
    fn add(self, other: Self) -> Self { Self(self.0 * other.0) } //~ E0308
}

trait Mirror {
    fn rev(self) -> Self;
}

impl Mirror for [f32; 2] {
    fn rev(self) -> Self {
        self.map(|x| -x)
    }
}

#[wp::kernel]
fn own_adaptor(y: &mut Array<f32>) {
    for x in [1.0_f32, 2.0].rev() { y[0] = x } //~ E0308 //~ E0277
}

#[wp::func]
fn conditional_item(a: f32) -> f32 {
    let list = [
        #[cfg(any())] //~ kernels do not support `#[cfg]` inside a function
        a,
        1.0,
    ];
    list[0]
}

#[wp::func]
trait Weighted {
    fn weight(&self) -> f32 {
        1.0
    }
}

macro_rules! heavy {
    () => {
        fn weight(&self) -> f32 {
            2.0
        }
    };
}

#[wp::func]
impl Weighted for Point { heavy!(); } //~ cannot see what a macro adds //~ E0046

fn main() {}
