//! The operations that the compiler provides, and comparisons.

use super::elaborate::{Elaborator, Flow, Stop};
use super::place::address;
use super::syntax::Comparison;
use super::typing::MISTYPED;
use super::value::{Place, Val};
use super::{Intrinsic, RecordKind};
use crate::Error;
use crate::ir::{Args, Fault, MathFn, Prim, Scalar, Update, Value};

impl Elaborator {
    pub fn intrinsic(&mut self, intrinsic: Intrinsic, mut args: Vec<Val>) -> Flow<Val> {
        let result = match intrinsic {
            Intrinsic::Prim(prim) => {
                let args = args.into_iter().map(|arg| self.scalar_of(arg)).collect::<Flow<_>>()?;
                self.arithmetic(prim, args)?
            }
            Intrinsic::Rounded(prim, half) => {
                let args = args.into_iter().map(|arg| self.scalar_of(arg)).collect::<Flow<_>>()?;
                let exact = self.arithmetic(prim, args)?;
                self.build.prim(Prim::RoundTo(half), &[exact])
            }
            Intrinsic::Identity | Intrinsic::BorrowMut => return Ok(args.remove(0)),
            Intrinsic::Detach => return Ok(self.detached(&args[0])),
            Intrinsic::WithSlopes => return self.with_slopes(&args[0], &args[1]),
            Intrinsic::Atomic(update) => return self.atomic(update, args),
            Intrinsic::FromFn(len) => {
                self.make_room(len)?;
                let function = Place::cell(self.new_cell(args.remove(0), true));
                let item = |k| {
                    let position = Val::Scalar(self.build.index(k));
                    self.invoke(function.clone(), vec![position])
                };
                return Ok(Val::group(None, (0..len).map(item).collect::<Flow<_>>()?));
            }
            Intrinsic::ThreadIndex(rank) => return self.thread_index(rank),
            Intrinsic::ThreadIndices => {
                return Ok(Val::group(
                    None,
                    self.build.thread().into_iter().map(Val::Scalar).collect(),
                ));
            }
            Intrinsic::Len => {
                let (dims, one) = (self.dims(args.remove(0))?, self.build.index(1));
                dims.into_iter().fold(one, |len, dim| self.build.prim(Prim::Mul, &[len, dim]))
            }
            Intrinsic::Rank => {
                let dims = self.dims(args.remove(0))?;
                self.build.index(dims.len())
            }
            Intrinsic::Dim => {
                let (dims, axis) = (self.dims(args.remove(0))?, self.scalar_of(args.remove(0))?);
                let (rank, zero) = (self.build.index(dims.len()), self.build.index(0));
                let exists = self.build.prim(Prim::Lt, &[axis, rank]);
                self.require(
                    exists,
                    &format!(
                        "`dim` is asked for an axis that an array of rank {} lacks",
                        dims.len()
                    ),
                );
                dims.into_iter().enumerate().fold(zero, |other, (k, dim)| {
                    let k = self.build.index(k);
                    let matches = self.build.prim(Prim::Eq, &[axis, k]);
                    self.build.select(matches, dim, other)
                })
            }
        };
        Ok(Val::Scalar(result))
    }

    fn atomic(&mut self, update: Update, mut args: Vec<Val>) -> Flow<Val> {
        let Val::Array(array) = self.referent(args.remove(0))? else {
            return self.fail(MISTYPED);
        };
        let (indices, given) = (self.indices(args.remove(0))?, self.given(array).clone());
        if !given.is_writable {
            return self.fail("an atomic needs an array that the kernel borrows mutably");
        }
        let element = self.element(array, indices.clone())?;
        args.iter().try_for_each(|operand| self.check_fit(&element, operand))?;
        let [mut expected, mut values] = [Vec::new(), Vec::new()];
        args[0].collect_scalars(&mut expected);
        args[args.len() - 1].collect_scalars(&mut values);
        let mut operands = values.into_iter().zip(expected);
        Ok(given.element.map(&mut |leaf| {
            let (value, expected) = operands.next().expect("the operands fit the element");
            Val::Scalar(self.build.atomic(update, address(array, &indices, leaf), value, expected))
        }))
    }

    pub fn dims(&mut self, array: Val) -> Flow<Vec<Value>> {
        let Val::Array(array) = self.referent(array)? else {
            return self.fail(MISTYPED);
        };
        let dims = self.build.signature.arrays[array].dims.clone();
        Ok(dims.into_iter().map(|dim| self.build.param(dim)).collect())
    }

    fn thread_index(&mut self, rank: usize) -> Flow<Val> {
        let mut indices: Vec<_> = self.build.thread().into_iter().map(Val::Scalar).collect();
        if indices.len() != rank {
            let signature = &self.build.signature;
            let (kernel, location) =
                (signature.name.clone(), signature.locate(self.build.site).to_string());
            return Err(Stop::Failed(Error::GridRank {
                kernel,
                location,
                needed: rank,
                given: indices.len(),
            }));
        }
        Ok(if rank == 1 { indices.remove(0) } else { Val::group(None, indices) })
    }

    fn arithmetic(&mut self, prim: Prim, mut args: Args) -> Flow<Value> {
        let ty = self.build.ty(args[0]);
        if matches!(prim, Prim::Shl | Prim::Shr) {
            args[1] = self.build.cast(args[1], ty);
        }
        if args.iter().any(|&arg| self.build.ty(arg) != ty) {
            return self.fail(MISTYPED);
        }
        match prim {
            Prim::Rem if ty.is_float() => {
                return Ok(self.build.prim(Prim::Math(MathFn::Mod), &args));
            }
            Prim::Div | Prim::Rem if ty.is_int() => self.check_division(args[0], args[1]),
            Prim::CountOnes | Prim::LeadingZeros | Prim::TrailingZeros => {
                let count = self.build.prim(prim, &args);
                return Ok(self.build.cast(count, Scalar::U32));
            }
            _ => {}
        }
        Ok(self.build.prim(prim, &args))
    }

    fn check_division(&mut self, dividend: Value, divisor: Value) {
        let (ty, build) = (self.build.ty(divisor), &mut self.build);
        let mut differs = |value, number: i128| {
            let number = build.int(ty, number);
            build.prim(Prim::Ne, &[value, number])
        };
        let is_nonzero = differs(divisor, 0);
        let fits = ty.is_signed().then(|| [differs(dividend, ty.range().0), differs(divisor, -1)]);
        build.check(is_nonzero, Fault::Division, [dividend, divisor]);
        if let Some(fits) = fits {
            let fits = build.prim(Prim::Or, &fits);
            build.check(fits, Fault::Division, [dividend, divisor]);
        }
    }

    pub fn compare(&mut self, comparison: Comparison, a: Val, b: Val) -> Flow<Value> {
        self.compare_fields(comparison, a, b, false)
    }

    /// A pattern compares the fields of any type, whatever its `PartialEq` does.
    pub fn compare_fields(
        &mut self,
        comparison: Comparison,
        a: Val,
        b: Val,
        is_pattern: bool,
    ) -> Flow<Value> {
        let is_plain = |kind| match kind {
            RecordKind::Opaque => is_pattern,
            RecordKind::Tried(is_plain) => is_pattern || is_plain(),
            RecordKind::Plain | RecordKind::Components => true,
        };
        let (a, b) = match (self.referent(a)?, self.referent(b)?) {
            (Val::Scalar(a), Val::Scalar(b)) if self.build.ty(a) == self.build.ty(b) => {
                return Ok(self.compare_scalars(comparison, a, b));
            }
            (Val::Group(a), Val::Group(b))
                if matches!(comparison, Comparison::Eq | Comparison::Ne) && a.is_like(&b) && is_plain(a.kind()) => (a, b),
            _ => return self.fail("kernels do not call a type's own `PartialEq` or `PartialOrd`; compare its fields, or if `==` is derived, give the type `#[wp(compares_fields)]`"),
        };
        let mut equal = self.build.bool(true);
        for (k, pair) in a.items.iter().zip(&b.items).enumerate() {
            // Of an enum's fields, only those of the variant that it is count.
            if matches!(pair, (Val::Unset, _) | (_, Val::Unset)) {
                continue;
            }
            let mut item =
                self.compare_fields(Comparison::Eq, pair.0.clone(), pair.1.clone(), is_pattern)?;
            if k > 0 && a.variants().is_some() {
                let (counts, always) = (self.is_variant(&a, k - 1), self.build.bool(true));
                item = self.build.select(counts, item, always);
            }
            equal = self.and(equal, item);
        }
        Ok(if comparison == Comparison::Eq { equal } else { self.build.prim(Prim::Not, &[equal]) })
    }

    fn compare_scalars(&mut self, comparison: Comparison, a: Value, b: Value) -> Value {
        let as_number = |value| match self.build.ty(value) {
            Scalar::Bool => self.build.cast(value, Scalar::U32),
            _ => value,
        };
        let [a, b] = [a, b].map(as_number);
        let (prim, operands) = match comparison {
            Comparison::Eq => (Prim::Eq, [a, b]),
            Comparison::Ne => (Prim::Ne, [a, b]),
            Comparison::Lt => (Prim::Lt, [a, b]),
            Comparison::Le => (Prim::Le, [a, b]),
            Comparison::Gt => (Prim::Lt, [b, a]),
            Comparison::Ge => (Prim::Le, [b, a]),
        };
        self.build.prim(prim, &operands)
    }
}
