//! Blocks and instructions.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{Parsed, Parser};
use crate::ir::names::{is_plain, number_after};
use crate::ir::verify::Culprit;
use crate::ir::{
    Address, Block, Carried, Const, Def, Fault, If, Inst, Loop, MathFn, Op, Order, Prim, Scalar,
    Site, Slot, Trail, Update, Value,
};

/// Whatever takes a function recurses over its blocks. This leaves room for the adjoint of the
/// deepest kernel that the front end accepts.
const MAX_NESTING: usize = 3000;

/// The primitives that have no type in them, by name.
static PRIMS: LazyLock<FxHashMap<String, Prim>> = LazyLock::new(|| {
    let all = Prim::PLAIN.iter().copied().chain(MathFn::ALL.iter().copied().map(Prim::Math));
    all.map(|prim| (prim.to_string(), prim)).collect()
});

/// A value that is written as `v3: f32`.
#[derive(Clone, Copy)]
struct Declared {
    number: u32,
    ty: Scalar,
}

impl Parser<'_> {
    /// Starts at the first line inside a block, and stops after its `}`.
    pub(super) fn block(&mut self, depth: usize) -> Parsed<Block> {
        if depth > MAX_NESTING {
            return Err(format!("blocks nest more than {MAX_NESTING} deep"));
        }
        let mut block = Block::default();
        while !["yield", "}"].contains(&self.line.peek()) {
            block.insts.push(self.inst(depth)?);
            self.next_line()?;
        }
        if self.line.take("yield") {
            block.yields = self.items(Self::operand)?;
            self.next_line()?;
        }
        self.line.expect("}")?;
        Ok(block)
    }

    fn inner_block(&mut self, depth: usize) -> Parsed<Block> {
        self.line.expect("{")?;
        self.next_line()?;
        self.block(depth + 1)
    }

    fn global(&mut self, ty: Scalar, def: Def) -> Value {
        *self.globals.entry(def).or_insert_with_key(|def| self.values.push(ty, def.clone()))
    }

    fn operand(&mut self) -> Parsed<Value> {
        if let Some(number) = self.line.take_with(|word| number_after("v", word)) {
            let value = self.numbered.get(&number).copied();
            return value.ok_or_else(|| format!("v{number} is used where it is not defined"));
        }
        if let Some(axis) = self.line.take_with(|word| number_after("thread", word)) {
            return Ok(self.global(Scalar::U64, Def::Thread(axis as usize)));
        }
        if self.line.peek() == "\"" || is_plain(self.line.peek()) {
            let param = self.param()?;
            return Ok(self.global(self.signature.params[param].ty, Def::Param(param)));
        }
        let constant = self.line.constant()?;
        Ok(self.global(constant.ty(), Def::Const(constant)))
    }

    fn operand_after_comma(&mut self) -> Parsed<Value> {
        self.line.expect(",")?;
        self.operand()
    }

    fn define(&mut self, Declared { number, ty }: Declared, def: Def) -> Parsed<Value> {
        let value = self.values.push(ty, def);
        match self.numbered.insert(number, value) {
            Some(_) => Err(format!("v{number} is defined twice")),
            None => Ok(value),
        }
    }

    fn declared(&mut self) -> Parsed<Declared> {
        let number = self.line.symbol("v")?;
        self.line.expect(":")?;
        Ok(Declared { number, ty: self.line.scalar()? })
    }

    fn site(&mut self) -> Parsed<Site> {
        Ok(Site::from_u32(if self.line.take("@") { self.line.symbol("site")? } else { 0 }))
    }

    fn inst(&mut self, depth: usize) -> Parsed<Inst> {
        self.note(Culprit::Inst(self.inst_count));
        self.inst_count += 1;
        let mut results = Vec::new();
        if number_after("v", self.line.peek()).is_some() {
            results = self.items(Self::declared)?;
            self.line.expect("=")?;
        }
        let name = self.line.read("an instruction", |word| is_plain(word).then_some(word))?;
        let op = match (name, &results[..]) {
            ("if", _) => return self.branch(&results, depth),
            ("loop", _) => return self.repeat(&results, depth),
            (_, []) => self.effect(name)?,
            (_, &[result]) => self.producer(name, result)?,
            _ => return Err("only `if` and `loop` have several results".to_owned()),
        };
        Ok(Inst { op, site: self.site()? })
    }

    /// An operation that has no result.
    fn effect(&mut self, name: &str) -> Parsed<Op> {
        Ok(match name {
            "store" => Op::Store { address: self.address()?, value: self.operand_after_comma()? },
            "accumulate" => {
                Op::Accumulate { address: self.address()?, value: self.operand_after_comma()? }
            }
            "print" => Op::Print {
                format: self.line.symbol("format")? as usize,
                values: self.enclosed("(", Self::operand, ")")?,
            },
            "check" => Op::Check {
                holds: self.operand()?,
                fault: self.fault()?,
                details: self.enclosed("(", Self::operand, ")")?.into_iter().collect(),
            },
            "save" => Op::Save {
                slot: self.slot()?,
                step: self.operand_after_comma()?,
                value: self.operand_after_comma()?,
            },
            "journal_write" => {
                Op::JournalWrite { position: self.operand()?, value: self.operand_after_comma()? }
            }
            _ => return Err(format!("`{name}` is not an instruction without a result")),
        })
    }

    /// An operation that has one result. That is defined last, so that it is not its own operand.
    fn producer(&mut self, name: &str, result: Declared) -> Parsed<Op> {
        Ok(match name {
            "load" => {
                Op::Load { address: self.address()?, result: self.define(result, Def::Opaque)? }
            }
            "atomic" => {
                let update = self.line.read("an update", |word| match word {
                    "exchange" => Some(Update::Exchange),
                    "compare_exchange" => Some(Update::CompareExchange),
                    _ => PRIMS.get(word).copied().map(Update::Combine),
                })?;
                let address = self.address()?;
                let value = self.operand_after_comma()?;
                let expected = if self.line.take("expecting") { self.operand()? } else { value };
                let result = self.define(result, Def::Opaque)?;
                Op::Atomic { result, update, address, value, expected }
            }
            "restore" => Op::Restore {
                slot: self.slot()?,
                step: self.operand_after_comma()?,
                result: self.define(result, Def::Opaque)?,
            },
            "journal_read" => Op::JournalRead {
                position: self.operand()?,
                result: self.define(result, Def::Opaque)?,
            },
            _ => {
                let prim = self.prim(name, result.ty)?;
                let args = self.items(Self::operand)?.into_iter().collect();
                Op::Compute(self.define(result, Def::Prim(prim, args))?)
            }
        })
    }

    fn prim(&mut self, name: &str, result: Scalar) -> Parsed<Prim> {
        let of_half = match name {
            "cast" => return Ok(Prim::Cast(result)),
            "bitcast" => return Ok(Prim::Bitcast(result)),
            // The remainder of floats is a math function of the same name.
            "rem" if result.is_int() => return Ok(Prim::Rem),
            "roundto" => Prim::RoundTo,
            "tohalf" => Prim::ToHalf,
            "fromhalf" => Prim::FromHalf,
            _ => {
                let prim = PRIMS.get(name).copied();
                return prim.ok_or_else(|| format!("`{name}` is not an instruction with a result"));
            }
        };
        self.line.expect("(")?;
        let half = self.line.scalar()?;
        self.line.expect(")")?;
        Ok(of_half(half))
    }

    fn address(&mut self) -> Parsed<Address> {
        let array = self.array()?;
        let indices = self.enclosed("[", Self::operand, "]")?.into_iter().collect();
        let leaf = self.line.read("a leaf, such as `.0`", |word| number_after(".", word))?;
        Ok(Address { array, indices, leaf: leaf as usize })
    }

    fn slot(&mut self) -> Parsed<Slot> {
        self.line.read("a slot, such as `trail0.1`", |word| {
            let (trail, column) = word.split_once('.')?;
            let trail = Trail::from_u32(number_after("trail", trail)?);
            Some(Slot { trail, column: column.parse().ok()? })
        })
    }

    fn fault(&mut self) -> Parsed<Fault> {
        self.line.expect("else")?;
        if self.line.peek() == "\"" {
            return Ok(Fault::Message(self.line.quoted()?.into()));
        }
        if self.line.take("index") {
            self.line.expect("of")?;
            let array = self.array()?;
            self.line.expect("axis")?;
            return Ok(Fault::Index { array, axis: self.line.number()? });
        }
        self.line.read("a fault", |word| match word {
            "component" => Some(Fault::Component),
            "division" => Some(Fault::Division),
            _ => number_after("format", word).map(|format| Fault::Formatted(format as usize)),
        })
    }

    fn define_all(&mut self, results: &[Declared]) -> Parsed<Vec<Value>> {
        results.iter().map(|&result| self.define(result, Def::Opaque)).collect()
    }

    fn branch(&mut self, results: &[Declared], depth: usize) -> Parsed<Inst> {
        let cond = self.operand()?;
        let results = self.define_all(results)?;
        let site = self.site()?;
        let taken = self.inner_block(depth)?;
        let other =
            if self.line.take("else") { self.inner_block(depth)? } else { Block::default() };
        Ok(Inst { op: Op::If(Box::new(If { cond, branches: [taken, other], results })), site })
    }

    /// The results are the final state, and then the number of iterations.
    fn repeat(&mut self, results: &[Declared], depth: usize) -> Parsed<Inst> {
        let counter = Declared { number: self.line.symbol("v")?, ty: Scalar::U64 };
        let order = self.line.read("`up to` or `down from`", |word| match word {
            "up" => Some(Order::Ascending),
            "down" => Some(Order::Descending),
            _ => None,
        })?;
        self.line.expect(if order == Order::Ascending { "to" } else { "from" })?;
        let limit = self.operand()?;
        let start = |this: &mut Self| {
            let number = this.line.symbol("v")?;
            this.line.expect("=")?;
            let init = this.operand()?;
            Ok((init, this.define(Declared { number, ty: this.values.ty(init) }, Def::Opaque)?))
        };
        let state = self.enclosed("(", start, ")")?;
        if results.len() != state.len() + 1 {
            return Err(format!(
                "this loop has {} results, not {}",
                state.len() + 1,
                results.len()
            ));
        }
        let counter = self.define(counter, Def::Opaque)?;
        let results = self.define_all(results)?;
        let trips = results[state.len()];
        let carry = |((init, current), result)| Carried { init, current, result };
        let carried = state.into_iter().zip(results).map(carry).collect();
        let site = self.site()?;
        let body = self.inner_block(depth)?;
        let proceed = match self.line.take("while") {
            true => self.operand()?,
            false => self.global(Scalar::Bool, Def::Const(Const::bool(true))),
        };
        let repeat = Loop { limit, order, counter, carried, body, proceed, trips };
        Ok(Inst { op: Op::Loop(Box::new(repeat)), site })
    }
}
