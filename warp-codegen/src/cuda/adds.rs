//! Keeps the adds of different threads apart, with as few atomics as it can.
//!
//! | the element                     | the add                                                     |
//! |---------------------------------|-------------------------------------------------------------|
//! | is the thread's own             | is plain                                                    |
//! | is the same for the launch      | goes to a *total* in a register, which the block sums       |
//! | differs from lane to lane       | is atomic                                                   |
//! | may be the same in several      | is *contended*: the warp combines its adds before the atomic |
//!
//! A block sends contended adds to a private copy in shared memory, if the launch finds the array
//! small enough. Totals and copies reach the array late, so it must not be read.

use std::collections::BTreeSet;

use cranelift_entity::EntitySet;

use super::{Printer, list};
use crate::analysis::{Accesses, Bundle, LaneShapes, Lanes, Sharing, Speculate, fixed_values};
use crate::ir::{Address, ArrayId, Function, Op, Scalar, Value};

/// Totals live in registers throughout a kernel.
const MAX_TOTALS: usize = 32;

pub(super) struct Adds {
    pub totals: Vec<Address>,
    /// The arrays that could have a private copy, and the leaves that are added to.
    pub contended: Vec<(ArrayId, BTreeSet<usize>)>,
    /// The indices that are likely to differ from lane to lane.
    distinct: EntitySet<Value>,
}

impl Adds {
    pub fn of(function: &Function, accesses: &Accesses) -> Self {
        let mut adds =
            Self { totals: Vec::new(), contended: Vec::new(), distinct: EntitySet::new() };
        let (shapes, fixed) =
            (LaneShapes::of(function, Speculate::Yes), fixed_values(&function.values));
        function.body.walk(&mut |op| {
            let Op::Accumulate { address, .. } = op else { return };
            let (array, index) = (address.array, address.indices[0]);
            let only_adds = accesses[array].sharing() == Sharing::AddOnly;
            let is_half =
                function.signature.arrays[array].element.leaves[address.leaf].ty.is_half();
            if matches!(shapes.shape(index), Lanes::Linear(_)) {
                adds.distinct.insert(index);
            }
            if !only_adds || adds.distinct.contains(index) || adds.totals.contains(address) {
                return;
            }
            if fixed.contains(index) && adds.totals.len() < MAX_TOTALS {
                return adds.totals.push(address.clone());
            }
            match adds.contended.iter_mut().find(|it| it.0 == array) {
                _ if is_half => {}
                Some((_, leaves)) => _ = leaves.insert(address.leaf),
                None => adds.contended.push((array, [address.leaf].into())),
            }
        });
        adds
    }
}

impl Printer<'_> {
    /// The type in which a leaf is summed. Integers are unsigned, so that they wrap.
    fn sum_type(&self, array: ArrayId, leaf: usize) -> Scalar {
        let ty = self.function.signature.arrays[array].element.leaves[leaf].ty;
        if ty.is_int() { ty.unsigned() } else { ty.computed() }
    }

    /// The address of a leaf of `element`, as `wp::add` takes it.
    fn target(&self, array: ArrayId, element: &str, leaf: usize) -> String {
        match self.function.signature.arrays[array].element.leaves[leaf].ty {
            half if half.is_half() => format!("(wp::{half}*)&{element}.leaf{leaf}"),
            _ => format!("({}*)&{element}.leaf{leaf}", self.sum_type(array, leaf)),
        }
    }

    pub(super) fn add(&mut self, &Bundle { array, index, ref leaves, .. }: &Bundle) {
        let (adds, element) = (&self.kernel.adds, self.position(index));
        let mut shared = Vec::new();
        for &(leaf, value) in leaves {
            let (ty, term) = (self.sum_type(array, leaf), self.operand(value));
            let address = Address { array, indices: [index].into_iter().collect(), leaf };
            if self.kernel.accesses[array].sharing() == Sharing::Exclusive {
                let place = format!("{array}[{element}].leaf{leaf}");
                self.line(format!("{place} = {ty}({place}) + {ty}({term});"));
            } else if let Some(total) = adds.totals.iter().position(|total| *total == address) {
                self.line(format!("total{total} += {ty}({term});"));
            } else {
                shared.push((leaf, ty, term));
            }
        }
        if shared.is_empty() {
            return;
        }

        let add_to = |this: &mut Self, target: &str| {
            for &(leaf, ..) in &shared {
                let target = this.target(array, &format!("{target}[{element}]"), leaf);
                this.line(format!("wp::add({target}, term{leaf});"));
            }
        };
        let has_copy = adds.contended.iter().any(|(contended, added)| {
            *contended == array && shared.iter().all(|(leaf, ..)| added.contains(leaf))
        });
        self.nested("", "}", |this| {
            for (leaf, ty, term) in &shared {
                this.line(format!("{ty} term{leaf} = {term};"));
            }
            if adds.distinct.contains(index) {
                return add_to(this, &array.to_string());
            }
            let terms = list(shared.iter().map(|(leaf, ..)| format!("term{leaf}")));
            this.nested(&format!("if (wp::combine({element}, {terms}))"), "}", |this| {
                if has_copy {
                    let copy = format!("{array}_copy");
                    this.nested(&format!("if ({array}_end != 0)"), "}", |this| add_to(this, &copy));
                }
                let heading = if has_copy { "else" } else { "" };
                this.nested(heading, "}", |this| add_to(this, &array.to_string()));
            });
        });
    }

    /// Declares the totals and the private copies, as empty sums.
    pub(super) fn start_sums(&mut self) {
        let adds = &self.kernel.adds;
        for (k, total) in adds.totals.iter().enumerate() {
            let ty = self.sum_type(total.array, total.leaf);
            self.line(format!("{ty} total{k} = wp::empty_sum<{ty}>();"));
        }
        for &(array, ref leaves) in &adds.contended {
            let dims = self.function.signature.arrays[array].factors().iter();
            let len: String = dims.map(|dim| format!(" * {dim}")).collect();
            self.line(format!("const u32 {array}_len = {array}_end == 0 ? 0 : 1{len};"));
            self.line(format!(
                "{array}_t* const {array}_copy = ({array}_t*)((u8*)wp_shared + {array}_end) - {array}_len;"
            ));
            self.for_each_copied(array, leaves, |ty, sum, _| {
                format!("{sum} = wp::empty_sum<{ty}>();")
            });
        }
        if !adds.contended.is_empty() {
            self.line("__syncthreads();");
        }
    }

    /// Adds the totals and the private copies to their arrays.
    pub(super) fn finish_sums(&mut self) {
        let (adds, mut computed) = (&self.kernel.adds, EntitySet::new());
        for (k, &Address { array, ref indices, leaf }) in adds.totals.iter().enumerate() {
            self.compute_fixed(indices[0], &mut computed);
            // An index that is out of range has failed every thread's check, and left an empty sum.
            let target =
                self.target(array, &format!("{array}[{}]", self.position(indices[0])), leaf);
            self.line(format!("wp::add_total({target}, total{k});"));
        }
        if !adds.contended.is_empty() {
            self.line("__syncthreads();");
        }
        for &(array, ref leaves) in &adds.contended {
            // The sign of a zero means nothing in a gradient, so no zero needs an atomic.
            let is_gradient = self.function.signature.arrays[array].is_gradient;
            self.for_each_copied(array, leaves, |ty, sum, leaf| {
                let matters = match is_gradient {
                    true => format!("{sum} != 0"),
                    false => format!("!wp::is_empty_sum({sum})"),
                };
                format!("if ({matters}) wp::add(({ty}*)&{array}[k].leaf{leaf}, {ty}({sum}));")
            });
        }
    }

    /// Shares the elements `k` of a private copy among the block. `statement` gets the type of each
    /// sum in one, its place and its leaf.
    fn for_each_copied(
        &mut self,
        array: ArrayId,
        leaves: &BTreeSet<usize>,
        statement: impl Fn(Scalar, &str, usize) -> String,
    ) {
        let heading = format!("for (u32 k = threadIdx.x; k < {array}_len; k += blockDim.x)");
        self.nested(&heading, "}", |this| {
            for &leaf in leaves {
                let sum = format!("{array}_copy[k].leaf{leaf}");
                this.line(statement(this.sum_type(array, leaf), &sum, leaf));
            }
        });
    }

    /// Computes a function of the parameters, outside any thread.
    fn compute_fixed(&mut self, value: Value, computed: &mut EntitySet<Value>) {
        if let Some((_, args)) = self.function.values.prim(value)
            && computed.insert(value)
        {
            args.iter().for_each(|&arg| self.compute_fixed(arg, computed));
            self.compute(value);
        }
    }
}
