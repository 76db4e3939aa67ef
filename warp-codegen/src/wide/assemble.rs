//! Gives machine code its registers, lays out its blocks and encodes it.
//!
//! ```text
//! constants | the stub that calls a job | entry, hot blocks, cold blocks
//! ```

use std::mem::offset_of;

use cranelift_entity::SecondaryMap;
use iced_x86::Register::{
    self, R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI,
};
use iced_x86::{Code, Encoder, FastFormatter, IcedError, Instruction, MemoryOperand};
use regalloc2::{Allocation, Edit, Function, InstOrEdit, Output, PReg};
use smallvec::SmallVec;

use super::allocate::{Numbered, SLOT};
use super::frame::Header;
use super::machine::{Arg, Base, End, GENERAL, Inst, Label, Machine, VECTOR, View};
use super::{Isa, jobs, opcodes};

const FRAME: Register = RBP;
/// By the System V calling convention.
const KEPT_BY_CALLEE: [Register; 6] = [RBX, RBP, R12, R13, R14, R15];
const KEPT_BY_CALLER: [Register; 9] = [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11];

pub struct Assembled {
    pub bytes: Vec<u8>,
    pub entry: usize,
    pub frame_bytes: usize,
    pub text: String,
}

#[derive(Clone, Copy)]
enum Operand {
    Reg(Register),
    Mem(MemoryOperand),
    Imm(i64),
}

fn instruction(code: Code, operands: &[Operand]) -> Result<Instruction, IcedError> {
    use Operand::{Imm, Mem, Reg};
    // Only a move has an immediate of more than 32 bits.
    let short = |value: i64| value as i32;
    match *operands {
        [] => Ok(Instruction::with(code)),
        [Reg(a)] => Instruction::with1(code, a),
        [Mem(a)] => Instruction::with1(code, a),
        [Reg(a), Reg(b)] => Instruction::with2(code, a, b),
        [Reg(a), Mem(b)] => Instruction::with2(code, a, b),
        [Reg(a), Imm(b)] => Instruction::with2(code, a, b),
        [Mem(a), Reg(b)] => Instruction::with2(code, a, b),
        [Mem(a), Imm(b)] => Instruction::with2(code, a, short(b)),
        [Reg(a), Reg(b), Reg(c)] => Instruction::with3(code, a, b, c),
        [Reg(a), Reg(b), Mem(c)] => Instruction::with3(code, a, b, c),
        [Reg(a), Reg(b), Imm(c)] => Instruction::with3(code, a, b, short(c)),
        [Reg(a), Mem(b), Reg(c)] => Instruction::with3(code, a, b, c),
        [Reg(a), Mem(b), Imm(c)] => Instruction::with3(code, a, b, short(c)),
        [Mem(a), Reg(b), Reg(c)] => Instruction::with3(code, a, b, c),
        [Mem(a), Reg(b), Imm(c)] => Instruction::with3(code, a, b, short(c)),
        [Reg(a), Reg(b), Reg(c), Reg(d)] => Instruction::with4(code, a, b, c, d),
        [Reg(a), Reg(b), Mem(c), Reg(d)] => Instruction::with4(code, a, b, c, d),
        [Reg(a), Reg(b), Reg(c), Imm(d)] => Instruction::with4(code, a, b, c, short(d)),
        [Reg(a), Reg(b), Mem(c), Imm(d)] => Instruction::with4(code, a, b, c, short(d)),
        _ => unreachable!("{code:?} has operands of no known form"),
    }
}

fn in_frame(offset: usize) -> Operand {
    Operand::Mem(MemoryOperand::with_base_displ(FRAME, offset as i64))
}

struct Assembler {
    isa: Isa,
    encoder: Encoder,
    /// Where the next instruction goes. Addresses count from the start of the constants.
    position: usize,
    spills: usize,
    /// The jumps, whose targets are known only at the end. They all have one length.
    jumps: Vec<(usize, Code, Label)>,
    listing: Option<(FastFormatter, String)>,
}

pub fn assemble(mut machine: Machine, wants_text: bool) -> Result<Assembled, String> {
    machine.remove_dead_code();
    let numbered = Numbered::new(&machine);
    let output = numbered.allocate()?;
    let mut assembler = Assembler {
        isa: machine.isa,
        encoder: Encoder::new(64),
        position: machine.constants.len(),
        spills: machine.exchange_end.next_multiple_of(64),
        jumps: Vec::new(),
        listing: wants_text.then(Default::default),
    };
    assembler.encoder.set_buffer(machine.constants.clone());
    assembler.function(&machine, &numbered, &output).map_err(|error| error.to_string())
}

impl Assembler {
    fn encode(&mut self, instruction: &Instruction) -> Result<(), IcedError> {
        if let Some((formatter, text)) = &mut self.listing {
            formatter.format(instruction, text);
            text.push('\n');
        }
        self.position += self.encoder.encode(instruction, self.position as u64)?;
        Ok(())
    }

    fn emit(&mut self, code: Code, operands: &[Operand]) -> Result<(), IcedError> {
        self.encode(&instruction(code, operands)?)
    }

    fn jump(&mut self, code: Code, target: Label) -> Result<(), IcedError> {
        self.jumps.push((self.position, code, target));
        self.encode(&Instruction::with_branch(code, target.as_u32().into())?)
    }

    fn name(&self, reg: PReg, view: View) -> Register {
        let number = reg.hw_enc() as u32;
        let first = match (reg.class(), view) {
            // The names of the high bytes come between.
            (GENERAL, View::Byte) if number >= 4 => Register::SPL - 4,
            (GENERAL, View::Byte) => Register::AL,
            (GENERAL, View::Word) => Register::AX,
            (GENERAL, View::Dword) => Register::EAX,
            (GENERAL, _) => RAX,
            (VECTOR, View::Full) if self.isa == Isa::Avx512 => Register::ZMM0,
            (VECTOR, View::Half) if self.isa == Isa::Avx512 => Register::YMM0,
            (VECTOR, View::Full) => Register::YMM0,
            (VECTOR, _) => Register::XMM0,
            _ => Register::K0,
        };
        first + number
    }

    fn located(&self, allocation: Allocation, view: View) -> Operand {
        match allocation.as_reg() {
            Some(reg) => Operand::Reg(self.name(reg, view)),
            None => in_frame(self.spills + SLOT * allocation.index()),
        }
    }

    /// Copies between `reg` and another register of its class or memory.
    fn copy(&mut self, reg: PReg, other: Operand, is_load: bool) -> Result<(), IcedError> {
        let [load, store] = match reg.class() {
            GENERAL => [Code::Mov_r64_rm64, Code::Mov_rm64_r64],
            VECTOR => [opcodes::LOAD, opcodes::STORE].map(|op| op.code(self.isa)),
            _ => [Code::VEX_Kmovw_kr_km16, Code::VEX_Kmovw_m16_kr],
        };
        let reg = Operand::Reg(self.name(reg, View::Full));
        if is_load { self.emit(load, &[reg, other]) } else { self.emit(store, &[other, reg]) }
    }

    /// Calls [`jobs::perform`], and keeps every register in the frame from `area` on. Returns where
    /// they end.
    fn job_stub(&mut self, area: usize) -> Result<usize, IcedError> {
        let masks = if self.isa == Isa::Avx512 { 1..8 } else { 0..0 };
        let vectors = (0..self.isa.registers()).map(|k| PReg::new(k, VECTOR));
        let generals = KEPT_BY_CALLER.map(|reg| PReg::new(reg as usize - RAX as usize, GENERAL));
        let regs = vectors.chain(generals).chain(masks.map(|k| PReg::new(k, super::machine::MASK)));
        let places: Vec<_> = regs.zip((area..).step_by(self.isa.bytes())).collect();
        places.iter().try_for_each(|&(reg, at)| self.copy(reg, in_frame(at), false))?;
        self.emit(Code::VEX_Vzeroupper, &[])?;
        self.emit(Code::Mov_r64_rm64, &[RDI, FRAME].map(Operand::Reg))?;
        let perform = (jobs::perform as *const ()).expose_provenance() as i64;
        self.emit(Code::Mov_r64_imm64, &[Operand::Reg(RAX), Operand::Imm(perform)])?;
        // Two return addresses and an even number of pushes leave the stack aligned.
        self.emit(Code::Call_rm64, &[Operand::Reg(RAX)])?;
        places.iter().try_for_each(|&(reg, at)| self.copy(reg, in_frame(at), true))?;
        self.emit(Code::Retnq, &[])?;
        Ok(area + places.len() * self.isa.bytes())
    }

    fn inst(
        &mut self,
        inst: &Inst,
        allocations: &[Allocation],
        stub: usize,
    ) -> Result<(), IcedError> {
        if let (Code::Call_rel32_64, [Arg::Imm(job)]) = (inst.code, &inst.args[..]) {
            self.emit(
                Code::Mov_rm32_imm32,
                &[in_frame(offset_of!(Header, job)), Operand::Imm(*job)],
            )?;
            return self.encode(&Instruction::with_branch(inst.code, stub as u64)?);
        }
        let mut allocations = allocations.iter().copied();
        let mut next = || allocations.next().expect("each operand has a place");
        let reg = |at: Allocation| self.name(at.as_reg().expect("it is in a register"), View::Full);
        let (mut operands, mut masking) = (SmallVec::<Operand, 4>::new(), None);
        for arg in &inst.args {
            match *arg {
                Arg::Def(_, view) | Arg::Use(_, view) | Arg::Any(_, view) => {
                    operands.push(self.located(next(), view));
                }
                Arg::Tied { view, .. } => operands.push(self.located([next(), next()][0], view)),
                Arg::Mem(mem) => {
                    let base = match mem.base {
                        Base::Reg(_) => reg(next()),
                        Base::Frame => FRAME,
                        Base::Constants => Register::RIP,
                    };
                    let (index, scale) =
                        mem.index.map_or((Register::None, 1), |(_, scale)| (reg(next()), scale));
                    operands.push(Operand::Mem(MemoryOperand::with_base_index_scale_displ_size(
                        base,
                        index,
                        scale.into(),
                        mem.distance.into(),
                        (mem.distance != 0).into(),
                    )));
                }
                Arg::Imm(value) => operands.push(Operand::Imm(value)),
                Arg::Implied(_) => _ = next(),
                Arg::Masked { zeroes, .. } => masking = Some((reg(next()), zeroes)),
            }
        }
        let mut instruction = instruction(inst.code, &operands)?;
        if let Some((mask, zeroes)) = masking {
            instruction.set_op_mask(mask);
            instruction.set_zeroing_masking(zeroes);
        }
        self.encode(&instruction)
    }

    fn leave(&mut self, code: usize) -> Result<(), IcedError> {
        self.emit(Code::Mov_r32_imm32, &[Operand::Reg(Register::EAX), Operand::Imm(code as i64)])?;

        self.emit(Code::VEX_Vzeroupper, &[])?;
        KEPT_BY_CALLEE
            .iter()
            .rev()
            .try_for_each(|&reg| self.emit(Code::Pop_r64, &[Operand::Reg(reg)]))?;
        self.emit(Code::Retnq, &[])
    }

    /// Leaves a block that comes just before `next`. `target` skips the blocks that are left out.
    fn end(
        &mut self,
        end: &End,
        next: Option<Label>,
        target: impl Fn(Label) -> Label,
    ) -> Result<(), IcedError> {
        let otherwise = match *end {
            End::Return(code) => return self.leave(code),
            End::Jump(label, _) => target(label),
            End::Branch(cond, labels) => {
                let [yes, no] = labels.map(target);
                let (cond, taken, otherwise) =
                    if next == Some(yes) { (cond.opposite(), no, yes) } else { (cond, yes, no) };
                self.jump(cond.codes()[0], taken)?;
                otherwise
            }
        };
        if next == Some(otherwise) { Ok(()) } else { self.jump(Code::Jmp_rel32_64, otherwise) }
    }

    fn function(
        mut self,
        machine: &Machine,
        numbered: &Numbered,
        output: &Output,
    ) -> Result<Assembled, IcedError> {
        let stub = self.position;
        let frame_bytes =
            self.job_stub((self.spills + SLOT * output.num_spillslots).next_multiple_of(64))?;
        self.listing.iter_mut().for_each(|(_, text)| text.clear());
        let entry = self.position;
        KEPT_BY_CALLEE
            .iter()
            .try_for_each(|&reg| self.emit(Code::Push_r64, &[Operand::Reg(reg)]))?;
        self.emit(Code::Mov_r64_rm64, &[FRAME, RDI].map(Operand::Reg))?;

        // A block that is nothing but a jump is left out.
        let (mut skips, mut layout) = (SecondaryMap::<Label, Option<Label>>::new(), Vec::new());
        for (k, &label) in machine.order.iter().enumerate() {
            let number = regalloc2::Block::new(k);
            match machine.blocks[label].end {
                End::Jump(to, _)
                    if k > 0 && output.block_insts_and_edits(numbered, number).nth(1).is_none() =>
                {
                    skips[label] = Some(to);
                }
                _ => layout.push((label, number)),
            }
        }
        layout.sort_by_key(|&(label, _)| machine.blocks[label].is_cold);
        let target = |label| {
            std::iter::successors(Some(label), |&label| skips[label]).last().unwrap_or(label)
        };

        let mut positions = SecondaryMap::<Label, usize>::new();
        for (k, &(label, number)) in layout.iter().enumerate() {
            let (block, first) = (&machine.blocks[label], numbered.block_insns(number).first());
            positions[label] = self.position;
            self.listing
                .iter_mut()
                .for_each(|(_, text)| *text += &format!("{:X}:\n", label.as_u32()));
            for step in output.block_insts_and_edits(numbered, number) {
                match step {
                    InstOrEdit::Edit(&Edit::Move { from, to }) => {
                        match (to.as_reg(), from.as_reg()) {
                            (Some(to), _) => self.copy(to, self.located(from, View::Full), true)?,
                            (None, Some(from)) => {
                                self.copy(from, self.located(to, View::Full), false)?
                            }
                            (None, None) => unreachable!("the allocator moves through a register"),
                        }
                    }
                    InstOrEdit::Inst(at) => match block.insts.get(at.index() - first.index()) {
                        Some(inst) => self.inst(inst, output.inst_allocs(at), stub)?,
                        None => {
                            self.end(&block.end, layout.get(k + 1).map(|next| next.0), target)?
                        }
                    },
                }
            }
        }

        let mut bytes = self.encoder.take_buffer();
        for (at, code, label) in self.jumps {
            let length = self
                .encoder
                .encode(&Instruction::with_branch(code, positions[label] as u64)?, at as u64)?;
            bytes[at..at + length].copy_from_slice(&self.encoder.take_buffer());
        }
        let text = self.listing.map(|(_, text)| text).unwrap_or_default();
        Ok(Assembled { bytes, entry, frame_bytes, text })
    }
}
