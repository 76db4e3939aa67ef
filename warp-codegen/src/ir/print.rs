//! Writes the text form of the IR, which [the parent module](super) describes.

use std::fmt::{self, Display, Formatter};

use super::names::{Names, literal, spelled};
use super::{
    Address, ArrayDecl, Block, Element, Fault, Function, Inst, Loop, Op, Order, Param, Site,
    Storage, Update, Value,
};

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let printer = Printer { function: self, names: Names::of(self) };
        printer.signature(f)?;
        printer.block(f, &self.body, 1)?;
        writeln!(f, "}}")
    }
}

struct Printer<'a> {
    function: &'a Function,
    names: Names<'a>,
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Offsets and the size are left out where a leaf, or the end, follows the previous leaf directly.
fn element(element: &Element) -> String {
    let mut end = 0;
    let leaves = list(element.leaves.iter().map(|leaf| {
        let follows = leaf.offset == std::mem::replace(&mut end, leaf.offset + leaf.ty.bytes());
        if follows { leaf.ty.to_string() } else { format!("{} at {}", leaf.ty, leaf.offset) }
    }));
    match element.size {
        size if size == end => format!("({leaves})"),
        size => format!("({leaves}) in {size} bytes"),
    }
}

impl Printer<'_> {
    fn signature(&self, f: &mut Formatter) -> fmt::Result {
        let signature = &self.function.signature;
        let position =
            |site: Site| format!("{:?}:{}", signature.sites[site].file, signature.sites[site].line);
        let name = spelled(&signature.name);
        let lowered = if signature.is_lowered { " lowered" } else { "" };
        let own = position(Site::default());
        writeln!(f, "kernel {name} rank {}{lowered} at {own} {{", signature.rank)?;
        for (param, decl) in &signature.params {
            writeln!(f, "  param {}: {}", self.names.params[param], decl.ty)?;
        }
        for (array, decl) in &signature.arrays {
            self.array(f, &self.names.arrays[array], decl)?;
        }
        for (trail, steps) in &signature.trails {
            match steps {
                Some(steps) => writeln!(f, "  {trail} = {steps} steps")?,
                None => writeln!(f, "  {trail} = growing")?,
            }
        }
        for format in 0..signature.formats.len() {
            writeln!(f, "  format{format} = closure")?;
        }
        for &site in &self.names.sites[1..] {
            write!(f, "  {} = {}", self.names.site(site), position(site))?;
            if let Some(caller) = signature.sites[site].caller {
                write!(f, " from {}", self.names.site(caller))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    fn params(&self, params: &[Param]) -> String {
        list(params.iter().map(|&param| &self.names.params[param]))
    }

    fn array(&self, f: &mut Formatter, name: &str, decl: &ArrayDecl) -> fmt::Result {
        let element = element(&decl.element);
        match &decl.storage {
            Storage::Given => write!(f, "  array {name}[{}]: {element}", self.params(&decl.dims)),
            Storage::Local(len) => write!(f, "  local {name}[{len}]: {element}"),
            Storage::Table(constants) => {
                let constants = list(constants.iter().copied().map(literal));
                write!(f, "  table {name}[{constants}]: {element}")
            }
        }?;
        if decl.is_gradient {
            write!(f, " gradient")?;
        }
        if let Some(view) = &decl.view {
            let len = &self.names.params[view.len];
            let offset = &self.names.params[view.offset];
            write!(f, " view of {len} from {offset} by [{}]", self.params(&view.strides))?;
            if let Some(stride) = view.form.last_stride {
                write!(f, " last {stride}")?;
            }
            if view.form.overlaps {
                write!(f, " overlapping")?;
            }
        }
        writeln!(f)
    }

    fn operands(&self, values: &[Value]) -> String {
        list(values.iter().map(|&value| self.names.value(value)))
    }

    fn address(&self, address: &Address) -> String {
        let name = &self.names.arrays[address.array];
        format!("{name}[{}].{}", self.operands(&address.indices), address.leaf)
    }

    fn block(&self, f: &mut Formatter, block: &Block, depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for inst in &block.insts {
            write!(f, "{indent}{}", self.heading(inst))?;
            for (k, inner) in inst.op.blocks().iter().enumerate() {
                if k == 0 || !inner.insts.is_empty() || !inner.yields.is_empty() {
                    f.write_str(if k == 0 { " {\n" } else { " else {\n" })?;
                    self.block(f, inner, depth + 1)?;
                    write!(f, "{indent}}}")?;
                }
            }
            if let Op::Loop(repeat) = &inst.op
                && self.function.values.constant(repeat.proceed).is_none_or(|c| !c.is_true())
            {
                write!(f, " while {}", self.names.value(repeat.proceed))?;
            }
            writeln!(f)?;
        }
        if !block.yields.is_empty() {
            writeln!(f, "{indent}yield {}", self.operands(&block.yields))?;
        }
        Ok(())
    }

    /// An instruction without its blocks. Inlining this would deepen the stack of nested blocks.
    #[inline(never)]
    fn heading(&self, inst: &Inst) -> String {
        let typed = |&result: &Value| {
            format!("{}: {}", self.names.value(result), self.function.values.ty(result))
        };
        let results = list(inst.op.results().iter().map(typed));
        let equals = if results.is_empty() { "" } else { " = " };
        let text = format!("{results}{equals}{}", self.op(&inst.op));
        match inst.site {
            site if site == Site::default() => text,
            site => format!("{text} @{}", self.names.site(site)),
        }
    }

    fn op(&self, op: &Op) -> String {
        let values = &self.function.values;
        let all = self.operands(&op.operands(values));
        match op {
            Op::Compute(value) => {
                format!("{} {all}", values.prim(*value).expect("it has operands").0)
            }
            Op::Load { address, .. } => format!("load {}", self.address(address)),
            Op::Store { address, value } => {
                format!("store {}, {}", self.address(address), self.names.value(*value))
            }
            Op::Accumulate { address, value } => {
                format!("accumulate {}, {}", self.address(address), self.names.value(*value))
            }
            Op::Check { holds, fault, details } => {
                let holds = self.names.value(*holds);
                format!("check {holds} else {} ({})", self.fault(fault), self.operands(details))
            }
            &Op::Atomic { update, ref address, value, expected, .. } => {
                let name = match update {
                    Update::Combine(prim) => prim.to_string(),
                    Update::Exchange => "exchange".to_owned(),
                    Update::CompareExchange => "compare_exchange".to_owned(),
                };
                let text =
                    format!("atomic {name} {}, {}", self.address(address), self.names.value(value));
                match expected == value {
                    true => text,
                    false => format!("{text} expecting {}", self.names.value(expected)),
                }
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

    fn fault(&self, fault: &Fault) -> String {
        match fault {
            Fault::Index { array, axis } => {
                format!("index of {} axis {axis}", self.names.arrays[*array])
            }
            Fault::Component => "component".to_owned(),
            Fault::Division => "division".to_owned(),
            Fault::Formatted(format) => format!("format{format}"),
            Fault::Message(text) => format!("{text:?}"),
        }
    }

    fn loop_heading(&self, repeat: &Loop) -> String {
        let name = |value| self.names.value(value);
        let direction = if repeat.order == Order::Ascending { "up to" } else { "down from" };
        let state =
            repeat.carried.iter().map(|c| format!("{} = {}", name(c.current), name(c.init)));
        format!(
            "loop {} {direction} {} ({})",
            name(repeat.counter),
            name(repeat.limit),
            list(state)
        )
    }
}
