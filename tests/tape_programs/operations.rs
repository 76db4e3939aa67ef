//! The kernels and array operations that programs use, each beside its formula for the model.

use wp::prelude::*;
use wp::{Result, launch, tid};

use crate::numbers::{Number, Numbers};

pub const RATE: f64 = 0.25;

/// Its slope is at most one, so a long loop of it does not magnify rounding errors.
#[wp::kernel]
pub fn blend(a: &Array<f64>, x: &mut Array<f64>) {
    x[tid()] = 0.5 * (x[tid()] + x[tid()].cos() * a[tid()].sin());
}

#[wp::kernel]
fn accumulate(a: &Array<f64>, x: &mut Array<f64>) {
    x[tid()] += a[tid()].sin();
}

#[wp::kernel]
pub fn total(a: &Array<f64>, x: &mut Array<f64>) {
    x[0] += a[tid()].sin();
}

#[wp::kernel]
fn wrap(a: &Array<f64>, x: &mut Array<f64>) {
    x[tid()] = a[tid() % a.len()].sin();
}

#[wp::kernel]
fn reverse(a: &Array<f64>, x: &mut Array<f64>) {
    let n = a.len();
    x[n - 1 - tid()] = a[tid()].sin();
}

#[wp::kernel]
fn alternate(a: &Array<f64>, parity: usize, x: &mut Array<f64>) {
    if tid() % 2 == parity {
        x[tid()] = a[tid()].sin();
    }
}

#[wp::kernel]
fn scale(factor: f64, x: &mut Array<f64>) {
    x[tid()] *= factor;
}

#[wp::kernel]
pub fn descend(a: &Array<f64>, x: &mut Array<f64>) {
    x[tid()] -= 0.25 * a[tid()];
}

/// Does [`Write::Wrap`] from `a` to `x`, and [`Write::Blend`] from `b` to `y`.
#[wp::kernel]
pub fn pair(a: &Array<f64>, b: &Array<f64>, x: &mut Array<f64>, y: &mut Array<f64>) {
    x[tid()] = a[tid()].sin();
    y[tid()] = 0.5 * (y[tid()] + y[tid()].cos() * b[tid()].sin());
}

/// Makes a new array from `a`, `b` and a float from the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compute {
    Sin,
    Add,
    Mul,
    /// The sum of the products, in an array of one element.
    Dot,
    Cumsum,
    /// The derivative of the sine of `a` along `b`, in forward mode.
    Tangent,
    Scale,
    /// To integers and back.
    Bits,
    Upload,
    Zeros,
}

impl Compute {
    /// How many of `a` and `b` it reads.
    pub fn operands(self) -> usize {
        match self {
            Self::Upload | Self::Zeros => 0,
            Self::Sin | Self::Cumsum | Self::Scale | Self::Bits => 1,
            Self::Add | Self::Mul | Self::Dot | Self::Tangent => 2,
        }
    }

    /// Integers from the host could be the bits of floats, so rebuilding floats counts too.
    pub fn takes_float(self) -> bool {
        matches!(self, Self::Scale | Self::Upload | Self::Bits)
    }

    pub fn run(self, a: &Array<f64>, b: &Array<f64>, float: f64) -> Result<Array<f64>> {
        match self {
            Self::Sin => a.sin(),
            Self::Add => a.add(b),
            Self::Mul => a.mul(b),
            Self::Dot => a.mul(b)?.sum()?.reshape(1),
            Self::Cumsum => a.cumsum(0),
            Self::Tangent => Ok(wp::jvp(|a: Array<f64>| a.sin(), a, b)?.1),
            Self::Scale => a.mul(float),
            Self::Bits => {
                let bits = a.map(wp::function!(|x: f64| x.to_bits()))?;
                bits.map(wp::function!(|bits: u64| f64::from_bits(bits)))
            }
            Self::Upload => Array::from_slice(&vec![float; a.len()]),
            Self::Zeros => Array::zeros(a.len()),
        }
    }

    pub fn model(self, n: &mut Numbers, a: &[Number], b: &[Number], float: Number) -> Vec<Number> {
        let mut sum = n.constant(0.0);
        let element = |(&a, &b): (&Number, &Number)| match self {
            Self::Sin => n.sin(a),
            Self::Add => n.add(a, b),
            Self::Mul => n.mul(a, b),
            Self::Dot | Self::Cumsum => {
                let term = if self == Self::Dot { n.mul(a, b) } else { a };
                sum = n.add(sum, term);
                sum
            }
            Self::Tangent => {
                let cosine = n.cos(a);
                n.mul(cosine, b)
            }
            Self::Scale => n.mul(a, float),
            Self::Bits => a,
            Self::Upload => float,
            Self::Zeros => sum,
        };
        let elements = a.iter().zip(b.iter().cycle()).map(element).collect();
        if self == Self::Dot { vec![sum] } else { elements }
    }
}

/// Changes `x` in place, from `a` and a float from the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    Blend,
    Accumulate,
    /// Adds to the first element, from an array of any length.
    Total,
    /// Overwrites all, from an array of any length.
    Wrap,
    /// Overwrites all, in a way that a compiler can hardly prove.
    Reverse,
    Evens,
    /// Overwrites all, in two launches.
    EvensThenOdds,
    AssignFirst,
    BlendFirst,
    Descend,
    Sgd,
    Scale,
    Fill,
    CopyFromSlice,
    Set,
    /// `x[0] = ..` on the host, which no tape can follow.
    Poke,
}

impl Write {
    pub fn reads_operand(self) -> bool {
        self == Self::Sgd || !self.takes_float()
    }

    pub fn takes_float(self) -> bool {
        use Write::*;
        matches!(self, Sgd | Scale | Fill | CopyFromSlice | Set | Poke)
    }

    /// Whether nothing is left of what an array of `len` elements held.
    pub fn replaces_all(self, len: usize) -> bool {
        match self {
            Self::Wrap | Self::Reverse | Self::EvensThenOdds => true,
            Self::Fill | Self::CopyFromSlice => true,
            Self::Evens | Self::AssignFirst | Self::Set => len == 1,
            _ => false,
        }
    }

    pub fn run(self, x: &mut Array<f64>, a: &Array<f64>, float: f64) -> Result<()> {
        let len = x.len();
        match self {
            Self::Blend => launch(len, blend(a, x)),
            Self::Accumulate => launch(len, accumulate(a, x)),
            Self::Total => launch(a.len(), total(a, x)),
            Self::Wrap => launch(len, wrap(a, x)),
            Self::Reverse => launch(len, reverse(a, x)),
            Self::Evens => launch(len, alternate(a, 0, x)),
            Self::EvensThenOdds => (0..2).try_for_each(|odd| launch(len, alternate(a, odd, x))),
            Self::AssignFirst => x.assign(s![..1], &a.slice(s![..1])?),
            Self::BlendFirst => launch(1, blend(a, &mut *x.slice_mut(s![..1])?)),
            Self::Descend => launch(len, descend(a, x)),
            Self::Sgd => wp::optim::Sgd::new(x, RATE)?.step(x, a),
            Self::Scale => launch(len, scale(float, x)),
            Self::Fill => x.fill(float),
            Self::CopyFromSlice => x.copy_from_slice(&vec![float; len]),
            Self::Set => x.set(0, float),
            Self::Poke => {
                x[0] = float;
                Ok(())
            }
        }
    }

    pub fn model(self, n: &mut Numbers, x: &[Number], a: &[Number], float: Number) -> Vec<Number> {
        let add_sine = |n: &mut Numbers, sum: Number, angle: Number| {
            let sine = n.sin(angle);
            n.add(sum, sine)
        };
        let element = |i: usize| match self {
            Self::Total | Self::AssignFirst | Self::BlendFirst if i > 0 => x[i],
            Self::Set | Self::Poke if i > 0 => x[i],
            Self::Evens if i % 2 == 1 => x[i],
            Self::Blend | Self::BlendFirst => {
                let cosine = n.cos(x[i]);
                let sine = n.sin(a[i]);
                let product = n.mul(cosine, sine);
                let sum = n.add(x[i], product);
                n.scale(sum, 0.5)
            }
            Self::Accumulate => add_sine(n, x[i], a[i]),
            Self::Total => a.iter().fold(x[0], |sum, &a| add_sine(n, sum, a)),
            Self::Wrap | Self::Evens | Self::EvensThenOdds => n.sin(a[i % a.len()]),
            Self::Reverse => n.sin(a[a.len() - 1 - i]),
            Self::AssignFirst => a[0],
            Self::Descend | Self::Sgd => {
                let change = n.scale(a[i], -RATE);
                n.add(x[i], change)
            }
            Self::Scale => n.mul(x[i], float),
            Self::Fill | Self::CopyFromSlice | Self::Set | Self::Poke => float,
        };
        (0..x.len()).map(element).collect()
    }
}

/// Another array that stands for the same value, or for a part of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Clone,
    Flip,
    /// The last elements.
    Tail,
    /// The first element, repeated.
    Broadcast,
}

impl View {
    pub fn run(self, a: &Array<f64>, len: usize) -> Result<Array<f64>> {
        match self {
            Self::Clone => Ok(a.clone()),
            Self::Flip => a.flip(0),
            Self::Tail => a.slice(s![-(len as isize)..]),
            Self::Broadcast => a.slice(s![..1])?.broadcast_to(len),
        }
    }

    pub fn model(self, a: &[Number], len: usize) -> Vec<Number> {
        match self {
            Self::Clone => a.to_vec(),
            Self::Flip => a.iter().rev().copied().collect(),
            Self::Tail => a[a.len() - len..].to_vec(),
            Self::Broadcast => vec![a[0]; len],
        }
    }
}

/// A way for the host to read the first element.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Read {
    Get,
    Item,
    ToVec,
    Iter,
    Index,
    Detached,
}

impl Read {
    pub fn run(self, a: &Array<f64>) -> Result<f64> {
        match self {
            Self::Get => a.get(0),
            Self::Item => a.slice(s![0])?.item(),
            Self::ToVec => Ok(a.to_vec()?[0]),
            Self::Iter => Ok(a.iter().take(1).sum()),
            Self::Index => Ok(a[0]),
            Self::Detached => a.detach().get(0),
        }
    }
}
