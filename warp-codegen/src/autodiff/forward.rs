//! Forward mode: a kernel's *dual* computes the *tangent* of each active value beside the value.
//!
//! ```text
//! v = load x[i]            v = load x[i];   dv = load t_x[i]
//! w = sin v          =>    w = sin v;       dw = dv * cos v
//! store y[i], w            store y[i], w;   store t_y[i], dw
//! ```
//!
//! A dual is an ordinary kernel, so its adjoint gives second derivatives. Logs, journals and trails
//! then need no tangents of their own, as they would in the dual of an adjoint.

use std::sync::Arc;

use cranelift_entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};

use super::activity::Activity;
use super::rules::{has_slope, times_slope};
use crate::Error;
use crate::ir::{
    Address, Args, ArrayDecl, ArrayId, Function, If, Loop, Op, Prim, Site, Update, Value,
};
use crate::passes::{Copier, Rewrite, checked, optimise};

/// A kernel that also computes tangents. It takes the kernel's given arrays, then their tangents.
pub struct Dual {
    /// The optimised function.
    pub function: Function,
    /// The given arrays that have tangents, in order.
    pub active: Vec<ArrayId>,
    /// Why differentiating it again would not give the second derivative, if it would not.
    pub first_order_only: Option<Error>,
}

/// The dual of an optimised kernel, for tangents of the arrays that are `tracked` on entry.
/// `has_ordered_atomics` says that no other thread comes between two atomics of one statement.
pub fn dual(kernel: &Function, tracked: &[bool], has_ordered_atomics: bool) -> Result<Dual, Error> {
    let (declared, given) = (&kernel.signature.arrays, tracked.len());
    let mut tracked = tracked.to_vec();
    tracked.resize(declared.len(), false);
    let activity = Activity::of(kernel, &tracked)?;

    let mut signature = (*kernel.signature).clone();
    signature.arrays = PrimaryMap::new();
    let mut arrays = SecondaryMap::<ArrayId, [Option<ArrayId>; 2]>::new();
    for is_given in [true, false] {
        let group = || declared.iter().filter(|(array, _)| (array.index() < given) == is_given);
        group()
            .for_each(|(array, decl)| arrays[array][0] = Some(signature.arrays.push(decl.clone())));
        for (array, decl) in group()
            .filter(|(array, decl)| activity.arrays.contains(*array) && decl.element.has_floats())
        {
            let name = format!("t_{}", decl.name);
            arrays[array][1] = Some(signature.arrays.push(ArrayDecl { name, ..decl.clone() }));
        }
    }
    let mut pass = Forward {
        copier: Copier::with_signature(kernel, Arc::new(signature)),
        activity: &activity,
        arrays,
        tangents: SecondaryMap::new(),
        old_values: EntitySet::new(),
        has_ordered_atomics,
        model: None,
        detaches: false,
        refusal: None,
        first_order_only: None,
    };
    pass.block(&kernel.body);
    // A model that is built on detached values is right to first order only.
    let modelled = pass.model.filter(|_| pass.detaches).map(|site| {
        Error::at(&kernel.signature, site, "a custom derivative cannot be differentiated again")
    });
    let active =
        declared.keys().take(given).filter(|&array| pass.arrays[array][1].is_some()).collect();
    pass.refusal.map_or(Ok(()), Err)?;
    let function = optimise(&checked(pass.copier.build.finish()), &[]);
    Ok(Dual { function, active, first_order_only: pass.first_order_only.or(modelled) })
}

struct Forward<'a> {
    copier: Copier<'a>,
    activity: &'a Activity,
    /// What each array is in the dual, and its tangent.
    arrays: SecondaryMap<ArrayId, [Option<ArrayId>; 2]>,
    /// `None` is a zero that is never computed.
    tangents: SecondaryMap<Value, Option<Value>>,
    /// The results of atomics on active arrays.
    old_values: EntitySet<Value>,
    has_ordered_atomics: bool,
    /// Where a value takes the derivative of an active model.
    model: Option<Site>,
    /// Whether an active value is made a constant.
    detaches: bool,
    refusal: Option<Error>,
    first_order_only: Option<Error>,
}

impl<'a> Forward<'a> {
    fn error(&self, cause: &str) -> Option<Error> {
        Some(Error::at(&self.copier.build.signature, self.copier.build.site, cause))
    }

    fn is_active(&self, value: Value) -> bool {
        self.activity.values.contains(value)
    }

    fn tangent(&mut self, value: Value) -> Option<Value> {
        if self.old_values.contains(value) {
            self.refusal = self.refusal.take().or(self.error(super::OLD_VALUE_OF_ATOMIC));
        }
        self.tangents[value]
    }

    fn tangent_or_zero(&mut self, value: Value) -> Value {
        let ty = self.copier.source.values.ty(value);
        self.tangent(value).unwrap_or_else(|| self.copier.build.float(ty, 0.0))
    }

    /// The tangents of those of `values` whose match in `like` is active.
    fn tangents_for(&mut self, values: &[Value], like: &[Value]) -> Vec<Value> {
        let wanted: Vec<_> =
            values.iter().zip(like).filter(|(_, like)| self.is_active(**like)).collect();
        wanted.into_iter().map(|(&value, _)| self.tangent_or_zero(value)).collect()
    }

    /// Gives `tangents` to those of `values` that are active.
    fn set_tangents(&mut self, values: &[Value], tangents: &[Value]) {
        let active = values.iter().filter(|&&value| self.activity.values.contains(value));
        active.zip(tangents).for_each(|(&value, &tangent)| self.tangents[value] = Some(tangent));
    }

    /// The copy of `address`, and where its tangent is if it has one.
    fn addresses(&mut self, address: &Address) -> (Address, Option<Address>) {
        let is_float = self.copier.source.signature.arrays[address.array].element.leaves
            [address.leaf]
            .ty
            .is_float();
        let copy = self.copier.address(address);
        let [own, tangent] =
            self.arrays[address.array].map(|array| Some(Address { array: array?, ..copy.clone() }));
        (own.expect("every array is copied"), tangent.filter(|_| is_float))
    }

    fn compute(&mut self, value: Value) {
        let (prim, args) = self.copier.source.values.prim(value).expect("it is a primitive");
        if prim == Prim::WithSlope {
            self.detaches |= self.is_active(args[0]) && !self.is_active(value);
            self.model = self.model.or(self.is_active(value).then_some(self.copier.build.site));
        }
        if !self.is_active(value) {
            return;
        }
        let (copies, result): (Args, _) = (self.copier.get_all(args), self.copier.get(value));
        for (position, &arg) in
            args.iter().enumerate().filter(|&(position, _)| has_slope(prim, position))
        {
            if let Some(seed) = self.tangent(arg) {
                let build = &mut self.copier.build;
                let share = times_slope(build, (prim, &copies, result), position, seed);
                self.tangents[value] = Some(
                    self.tangents[value].map_or(share, |sum| build.prim(Prim::Add, &[sum, share])),
                );
            }
        }
    }

    /// An update other than an add leaves its operand's tangent whenever it leaves its operand.
    fn atomic(&mut self, update: Update, address: &Address, [result, value, expected]: [Value; 3]) {
        let (address, of_tangent) = self.addresses(address);
        let [operand, expected] = [value, expected].map(|value| self.copier.get(value));
        let old = self.copier.build.atomic(update, address, operand, expected);
        self.copier.set(result, old);
        let Some(of_tangent) = of_tangent else { return };
        self.old_values.insert(result);
        let tangent = self.tangent_or_zero(value);
        if update == Update::Combine(Prim::Add) {
            return self.copier.build.accumulate(of_tangent, tangent);
        }
        self.first_order_only = self.error("this atomic has no second derivative");
        if !self.has_ordered_atomics {
            self.refusal = self.error("on a GPU this atomic has no forward derivative; use a tape");
        }
        let build = &mut self.copier.build;
        let replaces = build.replaces(update, old, operand, expected).expect("it does not combine");
        build.when(replaces, Vec::new(), |build| {
            build.atomic(Update::Exchange, of_tangent, tangent, tangent);
            Vec::new()
        });
    }

    fn branch(&mut self, branch: &'a If) {
        let cond = self.copier.get(branch.cond);
        let blocks = [0, 1].map(|k| {
            self.copier.build.open_branch(cond, k == 0);
            self.block(&branch.branches[k]);
            let mut yields: Vec<_> = self.copier.get_all(&branch.branches[k].yields);
            yields.extend(self.tangents_for(&branch.branches[k].yields, &branch.results));
            self.copier.build.close_block(yields)
        });
        let results = self.copier.build.finish_if(cond, blocks);
        self.copier.set_all(branch.results.iter().copied(), &results);
        self.set_tangents(&branch.results, &results[branch.results.len()..]);
    }

    fn repeat(&mut self, repeat: &'a Loop) {
        let column = |pick: fn(&crate::ir::Carried) -> Value| {
            repeat.carried.iter().map(pick).collect::<Vec<_>>()
        };
        let state = column(|carried| carried.current);
        let inits = self.tangents_for(&column(|carried| carried.init), &state);
        let head = self.copier.open_loop(repeat, &inits);
        self.set_tangents(&state, &head.current[state.len()..]);
        self.block(&repeat.body);
        let next = self.tangents_for(&repeat.body.yields, &state);
        let last = self.copier.close_loop(repeat, head, &next);
        self.set_tangents(&column(|carried| carried.result), &last);
    }
}

impl<'a> Rewrite<'a> for Forward<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn op(&mut self, op: &'a Op) {
        match *op {
            Op::Compute(value) => {
                self.copy(op);
                self.compute(value);
            }
            Op::Load { result, ref address } => {
                let (address, of_tangent) = self.addresses(address);
                let value = self.copier.build.load(address);
                self.copier.set(result, value);
                self.tangents[result] = of_tangent.map(|address| self.copier.build.load(address));
            }
            Op::Store { ref address, value } | Op::Accumulate { ref address, value } => {
                let write = if matches!(op, Op::Store { .. }) {
                    crate::ir::Builder::store
                } else {
                    crate::ir::Builder::accumulate
                };
                let ((address, of_tangent), copy) =
                    (self.addresses(address), self.copier.get(value));
                write(&mut self.copier.build, address, copy);
                if let Some(address) = of_tangent {
                    let tangent = self.tangent_or_zero(value);
                    write(&mut self.copier.build, address, tangent);
                }
            }
            Op::Atomic { result, update, ref address, value, expected } => {
                self.atomic(update, address, [result, value, expected])
            }
            Op::If(ref branch) => self.branch(branch),
            Op::Loop(ref repeat) => self.repeat(repeat),
            _ => self.copy(op),
        }
    }
}
