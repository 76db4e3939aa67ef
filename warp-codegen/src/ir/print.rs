//! The text form of the IR.

use std::fmt::{self, Display, Formatter};

use super::{Address, Block, Def, Fault, Function, Loop, Op, Order, Value};

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let signature = &self.signature;
        writeln!(f, "kernel {} {{", signature.name)?;
        for param in signature.params.values() {
            writeln!(f, "  param {}: {}", param.name, param.ty)?;
        }
        for array in signature.arrays.values() {
            let dims = list(array.dims.iter().map(|&dim| &signature.params[dim].name));
            let dims = array.fixed_len().map_or(dims, |len| len.to_string());
            let leaves = list(array.element.leaves.iter().map(|leaf| leaf.ty));
            writeln!(f, "  array {}[{dims}]: ({leaves})", array.name)?;
        }
        self.write_block(f, &self.body, 1)?;
        writeln!(f, "}}")
    }
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Function {
    fn operand(&self, value: Value) -> String {
        match self.values.def(value) {
            Def::Const(constant) => constant.to_string(),
            Def::Param(param) => self.signature.params[*param].name.clone(),
            Def::Thread(axis) => format!("thread{axis}"),
            Def::Prim(..) | Def::Opaque => value.to_string(),
        }
    }

    fn operands(&self, values: &[Value]) -> String {
        list(values.iter().map(|&value| self.operand(value)))
    }

    fn address(&self, address: &Address) -> String {
        let name = &self.signature.arrays[address.array].name;
        format!("{name}[{}].{}", self.operands(&address.indices), address.leaf)
    }

    fn write_block(&self, f: &mut Formatter, block: &Block, depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for inst in &block.insts {
            let typed = |&result: &Value| format!("{result}: {}", self.values.ty(result));
            let results = list(inst.op.results().iter().map(typed));
            let equals = if results.is_empty() { "" } else { " = " };
            write!(f, "{indent}{results}{equals}{}", self.heading(&inst.op))?;
            for (k, inner) in inst.op.blocks().iter().enumerate() {
                if k == 0 || !inner.insts.is_empty() || !inner.yields.is_empty() {
                    writeln!(f, "{} {{", if k == 0 { "" } else { " else" })?;
                    self.write_block(f, inner, depth + 1)?;
                    write!(f, "{indent}}}")?;
                }
            }
            match &inst.op {
                Op::Loop(repeat)
                    if self.values.constant(repeat.proceed).is_none_or(|c| !c.is_true()) =>
                {
                    writeln!(f, " while {}", self.operand(repeat.proceed))?;
                }
                _ => writeln!(f)?,
            }
        }
        if !block.yields.is_empty() {
            writeln!(f, "{indent}yield {}", self.operands(&block.yields))?;
        }
        Ok(())
    }

    fn heading(&self, op: &Op) -> String {
        let operands = op.operands(&self.values);
        let all = self.operands(&operands);
        match op {
            Op::Compute(value) => format!("{} {all}", self.values.prim(*value).unwrap().0),
            Op::Load { address, .. } => format!("load {}", self.address(address)),
            Op::Store { address, value } => {
                format!("store {}, {}", self.address(address), self.operand(*value))
            }
            Op::Accumulate { address, value } => {
                format!("accumulate {}, {}", self.address(address), self.operand(*value))
            }
            Op::Check { holds, fault, details } => {
                let fault = match fault {
                    Fault::Index { array, .. } => {
                        format!("index of {}", self.signature.arrays[*array].name)
                    }
                    Fault::Component => "component".to_owned(),
                    Fault::Division => "division".to_owned(),
                    Fault::Formatted(format) => format!("format{format}"),
                    Fault::Message(text) => format!("{text:?}"),
                };
                format!("check {} else {fault} ({})", self.operand(*holds), self.operands(details))
            }
            Op::Atomic { update, address, .. } => {
                let given = self.operands(&operands[address.indices.len()..]);
                format!("atomic {update:?} {}, {given}", self.address(address))
            }
            Op::Print { format, .. } => format!("print format{format} ({all})"),
            Op::If(_) => format!("if {all}"),
            Op::Loop(repeat) => self.loop_heading(repeat),
            Op::Save { slot, .. } => format!("save {}.{}, {all}", slot.trail, slot.column),
            Op::Restore { slot, .. } => format!("restore {}.{}, {all}", slot.trail, slot.column),
            Op::JournalWrite { .. } => format!("journal_write {all}"),
            Op::JournalRead { .. } => format!("journal_read {all}"),
        }
    }

    fn loop_heading(&self, repeat: &Loop) -> String {
        let direction = if repeat.order == Order::Ascending { "up to" } else { "down from" };
        let state =
            repeat.carried.iter().map(|c| format!("{} = {}", c.current, self.operand(c.init)));
        format!(
            "loop {} {direction} {} ({})",
            repeat.counter,
            self.operand(repeat.limit),
            list(state)
        )
    }
}
