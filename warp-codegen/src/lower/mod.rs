//! Prepares a function for a back end.
//!
//! Afterwards each address is a position in memory, and a check of each of its indices comes
//! before it. That is what keeps generated code inside its arrays, whatever earlier passes did.
//! Absorbing products, remainders, float minima and maxima and the primitives of half types are
//! gone, and most transcendentals are polynomials.

mod arcs;
mod compensated;
mod compound;
mod halves;
mod polynomials;
mod powers;

use cranelift_entity::EntitySet;

use crate::analysis::Accesses;
use crate::ir::{Address, Def, Fault, Function, Op, Param, Prim, Scalar, Value};
use crate::passes::{Copier, Rewrite, checked, remove_dead_code};

/// How absorbing products are computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Products {
    /// As the IR defines them.
    Exact,
    /// As plain products, which is several times cheaper. A NaN survives every later step of an
    /// adjoint, so a result that is not NaN has the same bits as the exact one. The code reports
    /// whether it wrote a NaN, and then its caller must start again with exact products.
    Optimistic,
}

/// What a back end does in one instruction.
#[derive(Clone, Copy, Default)]
pub struct Features {
    /// A fused multiply-add.
    pub has_fma: bool,
    /// The conversions to and from `f16`, so that their primitives stay.
    pub converts_f16: bool,
    /// [`Prim::Scale`].
    pub has_scale: bool,
}

/// A function that a back end can take.
pub struct Lowered {
    /// The function.
    pub function: Function,
    /// Whether an optimistic product could give NaN where the exact one gives zero.
    pub must_watch_for_nan: bool,
}

/// See the module.
pub fn lower(function: &Function, mut products: Products, features: Features) -> Lowered {
    // A half is stored as bits, in which nothing watches for a NaN.
    let mut leaves = function.signature.arrays.values().flat_map(|array| &array.element.leaves);
    if leaves.any(|leaf| leaf.ty.is_half()) {
        products = Products::Exact;
    }
    let mut extents = EntitySet::new();
    extents.extend(function.signature.arrays.values().flat_map(|array| array.dims.clone()));
    let mut pass = Lower {
        copier: Copier::new(function),
        products,
        features,
        extents,
        accesses: Accesses::of(function),
        must_watch_for_nan: false,
    };
    std::sync::Arc::make_mut(&mut pass.copier.build.signature).is_lowered = true;
    pass.copier.build.pin_calls();
    pass.block(&function.body);
    let mut function = pass.copier.build.finish();
    remove_dead_code(&mut function);
    Lowered { function: checked(function), must_watch_for_nan: pass.must_watch_for_nan }
}

struct Lower<'a> {
    copier: Copier<'a>,
    products: Products,
    features: Features,
    /// The parameters that are extents of arrays, and so at most `isize::MAX`.
    extents: EntitySet<Param>,
    accesses: Accesses,
    must_watch_for_nan: bool,
}

impl Lower<'_> {
    fn checked_address(&mut self, address: &Address) -> Address {
        let Address { array, indices, leaf } = self.copier.address(address);
        let decl = &self.copier.source.signature.arrays[array];
        if let Some(len) = decl.fixed_len() {
            let len = self.copier.build.index(len);
            let holds = self.copier.build.prim(Prim::Lt, &[indices[0], len]);
            self.copier.build.check(holds, Fault::Component, [indices[0], len]);
            return Address { array, indices, leaf };
        }
        let dims = &decl.dims;
        for (axis, (&index, &dim)) in indices.iter().zip(dims).enumerate() {
            let extent = self.copier.build.param(dim);
            let holds = self.less(index, extent);
            self.copier.build.check(holds, Fault::Index { array, axis }, [index, extent]);
        }
        let build = &mut self.copier.build;
        let position = match &decl.view {
            None => build.flat_index(&indices, dims),
            Some(view) => (0..dims.len()).fold(build.param(view.offset), |position, axis| {
                let stride = match view.form.last_stride.filter(|_| axis + 1 == dims.len()) {
                    Some(stride) => build.int(Scalar::U64, stride),
                    None => build.param(view.strides[axis]),
                };
                let distance = build.prim(Prim::Mul, &[indices[axis], stride]);
                build.prim(Prim::Add, &[position, distance])
            }),
        };
        Address { array, indices: [position].into_iter().collect(), leaf }
    }

    fn half_at(&self, address: &Address) -> Option<Scalar> {
        Some(self.copier.source.signature.arrays[address.array].element.leaves[address.leaf].ty)
            .filter(|ty| ty.is_half())
    }

    fn load(&mut self, address: Address) -> Value {
        let (half, value) = (self.half_at(&address), self.copier.build.load(address));
        half.map_or(value, |half| self.prim(Prim::FromHalf(half), &[value]))
    }

    fn store(&mut self, address: Address, value: Value) {
        let half = self.half_at(&address);
        let value = half.map_or(value, |half| self.prim(Prim::ToHalf(half), &[value]));
        self.copier.build.store(address, value);
    }

    /// `a < b`, in 32 bits if `a` is a widened index and `b` an extent.
    fn less(&mut self, a: Value, b: Value) -> Value {
        let build = &mut self.copier.build;
        let narrow = match (build.values().prim(a), build.values().def(b)) {
            (Some((Prim::Cast(_), &[narrow])), &Def::Param(param))
                if self.extents.contains(param)
                    && build.ty(narrow).unsigned() == Scalar::U32
                    && build.ty(narrow).is_int() =>
            {
                narrow
            }
            _ => return build.prim(Prim::Lt, &[a, b]),
        };
        // As a `u32`, a negative index is past every extent that is capped at 2^31.
        let is_signed = build.ty(narrow).is_signed();
        let cap = build.index(if is_signed { 1 << 31 } else { u32::MAX as usize });
        let capped = build.prim(Prim::Min, &[b, cap]);
        let narrowed = [narrow, capped].map(|value| build.cast(value, Scalar::U32));
        let is_less = build.prim(Prim::Lt, &narrowed);
        if is_signed {
            return is_less;
        }
        let is_past_every_index = build.prim(Prim::Lt, &[cap, b]);
        build.prim(Prim::Or, &[is_less, is_past_every_index])
    }

    fn absorbing(&mut self, args: &[Value]) -> Value {
        let build = &mut self.copier.build;
        let plain = build.prim(if args.len() == 2 { Prim::Mul } else { Prim::Fma }, args);
        let is_ordinary =
            |&factor| build.values().constant(factor).is_some_and(|c| c.as_float().is_normal());
        if args[..2].iter().any(is_ordinary) {
            return plain;
        }
        if self.products == Products::Optimistic {
            self.must_watch_for_nan = true;
            return plain;
        }
        let zero = build.float(build.ty(plain), 0.0);
        let zeros = [args[0], args[1]].map(|factor| build.prim(Prim::Eq, &[factor, zero]));
        let (has_zero, is_nan) =
            (build.prim(Prim::Or, &zeros), build.prim(Prim::Ne, &[plain, plain]));
        let absorbs = build.prim(Prim::And, &[has_zero, is_nan]);
        build.select(absorbs, args.get(2).copied().unwrap_or(zero), plain)
    }

    /// The minimum or maximum of floats, which ignores a NaN.
    fn extreme(&mut self, prim: Prim, a: Value, b: Value) -> Value {
        let build = &mut self.copier.build;
        let is_number =
            |value| build.values().constant(value).is_some_and(|c| !c.as_float().is_nan());
        // Falling back on a constant needs no test for NaN. A tie with one can differ from the
        // definition only in the sign of a zero, which Rust leaves open.
        let (a, b) = if is_number(b) { (b, a) } else { (a, b) };
        let b_wins = build.prim(Prim::Lt, &if prim == Prim::Min { [b, a] } else { [a, b] });
        let a_is_nan = build.prim(Prim::Ne, &[a, a]);
        let picks_b = build.prim(Prim::Or, &[b_wins, a_is_nan]);
        build.select(picks_b, b, a)
    }

    fn prim(&mut self, prim: Prim, args: &[Value]) -> Value {
        let build = &mut self.copier.build;
        match (prim, args) {
            (Prim::Lt, &[a, b]) => self.less(a, b),
            (Prim::AbsorbingMul | Prim::AbsorbingFma, _) => self.absorbing(args),
            (Prim::Min | Prim::Max, &[a, b]) if build.ty(a).is_float() => self.extreme(prim, a, b),
            (Prim::Rem, &[a, b]) => {
                let quotient = build.prim(Prim::Div, args);
                let multiple = build.prim(Prim::Mul, &[quotient, b]);
                build.prim(Prim::Sub, &[a, multiple])
            }
            (Prim::Cast(to), &[a]) if build.ty(a).is_float() && to.is_int() && to.bits() < 32 => {
                let wide = build.cast(a, Scalar::I32);
                let (least, greatest) =
                    (build.int(Scalar::I32, to.range().0), build.int(Scalar::I32, to.range().1));
                let above = build.prim(Prim::Max, &[wide, least]);
                let within = build.prim(Prim::Min, &[above, greatest]);
                build.cast(within, to)
            }
            (Prim::Math(function), _) => compound::expand(build, function, args, self.features),
            (Prim::WithSlope, _) => args[0],
            (
                Prim::RoundTo(Scalar::F16)
                | Prim::ToHalf(Scalar::F16)
                | Prim::FromHalf(Scalar::F16),
                _,
            ) if self.features.converts_f16 => build.prim(prim, args),
            (Prim::RoundTo(half), &[x]) => halves::round(build, half, x),
            (Prim::ToHalf(half), &[x]) => halves::to_bits(build, half, x),
            (Prim::FromHalf(half), &[bits]) => halves::from_bits(build, half, bits),
            _ => build.prim(prim, args),
        }
    }
}

impl<'a> Rewrite<'a> for Lower<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn op(&mut self, op: &'a Op) {
        match op {
            Op::Compute(value) => {
                let (prim, args) =
                    self.copier.source.values.prim(*value).expect("it is a primitive");
                let args: crate::ir::Args = self.copier.get_all(args);
                let lowered = self.prim(prim, &args);
                self.copier.set(*value, lowered);
            }
            Op::Load { result, address } => {
                let address = self.checked_address(address);
                let value = self.load(address);
                self.copier.set(*result, value);
            }
            Op::Store { address, value } => {
                // The store rounds by itself.
                let half = self.half_at(address).map(Prim::RoundTo);
                let value = match self.copier.source.values.prim(*value) {
                    Some((prim, &[exact])) if Some(prim) == half => exact,
                    _ => *value,
                };
                let (address, value) = (self.checked_address(address), self.copier.get(value));
                self.store(address, value);
            }
            Op::Accumulate { address, value } => {
                let (address, value) = (self.checked_address(address), self.copier.get(*value));
                if self.half_at(&address).is_some() && self.accesses[address.array].is_owned {
                    let old = self.load(address.clone());
                    let sum = self.copier.build.prim(Prim::Add, &[old, value]);
                    return self.store(address, sum);
                }
                self.copier.build.accumulate(address, value);
            }
            Op::Atomic { result, update, address, value, expected } => {
                let address = self.checked_address(address);
                let [value, expected] = [*value, *expected].map(|operand| self.copier.get(operand));
                let (half, build) = (self.half_at(&address), &mut self.copier.build);
                let old = match half {
                    Some(half) => halves::atomic(build, half, *update, address, [value, expected]),
                    None => build.atomic(*update, address, value, expected),
                };
                self.copier.set(*result, old);
            }
            _ => self.copy(op),
        }
    }
}
