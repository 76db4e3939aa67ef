//! The program of one thread, as C++ statements.

use super::expressions::expression;
use super::{Indexing, Printer};
use crate::analysis::{Action, Bundle, Bundles};
use crate::ir::{Block, If, Loop, Op, Order, Prim, Scalar, Slot, Update, Value};

pub(super) fn slot_name(Slot { trail, column }: Slot) -> String {
    format!("{trail}_{column}")
}

/// An atomic as one instruction where there is one, and otherwise as a loop.
fn atomic(update: Update, ty: Scalar, place: &str, [value, expected]: [String; 2]) -> String {
    let (word, is_word) = (ty.unsigned(), ty.is_int() && ty.bytes() >= 4);
    let changed = match update {
        Update::Combine(Prim::Add) if ty.is_float() => return format!("wp::add({place}, {value})"),
        Update::Combine(Prim::Add) => return format!("wp::add(({word}*){place}, {word}({value}))"),
        Update::Combine(prim @ (Prim::Min | Prim::Max)) if is_word => {
            return format!("atomic{prim:?}({place}, {value})");
        }
        Update::Combine(prim) if is_word => {
            return format!("atomic{prim:?}(({word}*){place}, {word}({value}))");
        }
        Update::Combine(Prim::Min) => format!("{value} < old || old != old ? {value} : old"),
        Update::Combine(Prim::Max) => format!("old < {value} || old != old ? {value} : old"),
        Update::Combine(prim) => expression(prim, ty, &["old".to_owned(), value]),
        Update::Exchange => value,
        Update::CompareExchange => format!("wp::bits(old) == wp::bits({expected}) ? {value} : old"),
    };
    format!("wp::update({place}, [&]({ty} old) {{ return {ty}({changed}); }})")
}

impl<'a> Printer<'a> {
    pub(super) fn block(&mut self, block: &'a Block) {
        let mut bundles = Bundles::of(block);
        for (position, inst) in block.insts.iter().enumerate() {
            match &inst.op {
                Op::Compute(value) => self.compute(*value),
                Op::Load { .. } | Op::Store { .. } | Op::Accumulate { .. } => {
                    if let Some(bundle) = bundles.take(position) {
                        self.transfer(&bundle);
                    }
                }
                Op::Check { holds, details, .. } => self.check(*holds, details),
                Op::Print { values, .. } => {
                    self.line(format!("wp::print(origin, {}{});", self.prints, self.words(values)));
                    self.prints += 1;
                }
                Op::Atomic { result, update, address, value, expected } => {
                    let place = format!(
                        "&{}[{}].leaf{}",
                        address.array,
                        self.position(address.indices[0]),
                        address.leaf
                    );
                    let operands = [*value, *expected].map(|operand| self.operand(operand));
                    self.define(
                        *result,
                        atomic(*update, self.function.values.ty(*result), &place, operands),
                    );
                }
                Op::If(branch) => self.branch(branch),
                Op::Loop(repeat) => self.repeat(repeat),
                Op::Save { slot, step, value } => {
                    let (step, value) = (self.operand(*step), self.operand(*value));
                    self.line(format!("{}[{step}] = {value};", slot_name(*slot)));
                }
                Op::Restore { result, slot, step } => {
                    self.define(*result, format!("{}[{}]", slot_name(*slot), self.operand(*step)));
                }
                Op::JournalWrite { position, value } => {
                    let (position, value) = (self.operand(*position), self.operand(*value));
                    self.line(format!("journal.write(thread, {position}, wp::bits({value}));"));
                }
                Op::JournalRead { result, position } => {
                    let (ty, position) =
                        (self.function.values.ty(*result), self.operand(*position));
                    self.define(
                        *result,
                        format!("wp::bitcast<{ty}>(journal.read(thread, {position}))"),
                    );
                }
            }
        }
    }

    pub(super) fn define(&mut self, value: Value, expression: String) {
        self.line(format!("const {} {value} = {expression};", self.function.values.ty(value)));
    }

    fn assign(&mut self, variables: impl IntoIterator<Item = Value>, values: &[Value]) {
        for (variable, &value) in variables.into_iter().zip(values) {
            self.line(format!("{variable} = {};", self.operand(value)));
        }
    }

    fn transfer(&mut self, bundle: &Bundle) {
        let element = format!("{}[{}]", bundle.array, self.position(bundle.index));
        for &(leaf, value) in &bundle.leaves {
            match bundle.action {
                Action::Load => self.define(value, format!("{element}.leaf{leaf}")),
                Action::Store => {
                    self.line(format!("{element}.leaf{leaf} = {};", self.operand(value)))
                }
                Action::Add => return self.add(bundle),
            }
        }
    }

    fn check(&mut self, holds: Value, details: &[Value]) {
        let check = self.checks;
        self.checks += 1;
        let is_covered = self.kernel.covered.iter().any(|covered| covered.0 == holds);
        if self.indexing == Indexing::Wide || !is_covered {
            let rank = self.function.signature.rank;
            let indices: String = (0..rank).map(|axis| format!(", thread{axis}")).collect();
            let (holds, details) = (self.operand(holds), self.words(details));
            self.line(format!(
                "if (!{holds}) return wp::fault<{rank}>(origin, {check}, thread{indices}{details});"
            ));
        }
    }

    /// The bits of each value, as further arguments.
    fn words(&self, values: &[Value]) -> String {
        values.iter().map(|&value| format!(", wp::bits({})", self.operand(value))).collect()
    }

    fn branch(&mut self, branch: &'a If) {
        for &result in &branch.results {
            self.line(format!("{} {result};", self.function.values.ty(result)));
        }
        let headings = [format!("if ({})", self.operand(branch.cond)), "else".to_owned()];
        for (heading, block) in headings.iter().zip(&branch.branches) {
            if heading != "else" || !block.insts.is_empty() || !block.yields.is_empty() {
                self.nested(heading, "}", |this| {
                    this.block(block);
                    this.assign(branch.results.iter().copied(), &block.yields);
                });
            }
        }
    }

    /// The loop's results are its variables, and each iteration starts by copying them.
    fn repeat(&mut self, repeat: &'a Loop) {
        let values = &self.function.values;
        for carried in &repeat.carried {
            let (ty, init) = (values.ty(carried.init), self.operand(carried.init));
            self.line(format!("{ty} {} = {init};", carried.result));
        }
        let (count, limit) = (format!("count_{}", repeat.trips), self.operand(repeat.limit));
        let ty = if self.is_small(repeat.limit) { "u32" } else { "u64" };
        self.line(format!("{ty} {count} = 0;"));
        self.nested(&format!("while ({count} < {ty}({limit}))"), "}", |this| {
            let counter = match repeat.order {
                Order::Ascending => format!("{count}++"),
                Order::Descending => format!("{ty}({limit}) - ++{count}"),
            };
            this.define(repeat.counter, counter);
            for carried in &repeat.carried {
                this.define(carried.current, carried.result.to_string());
            }
            this.block(&repeat.body);
            this.assign(repeat.carried.iter().map(|carried| carried.result), &repeat.body.yields);
            if values.constant(repeat.proceed).is_none_or(|proceed| !proceed.is_true()) {
                this.line(format!("if (!{}) break;", this.operand(repeat.proceed)));
            }
        });
        self.define(repeat.trips, count);
    }
}
