//! Machine instructions on virtual registers, in SSA form.

use cranelift_entity::{EntitySet, PrimaryMap, entity_impl};
use iced_x86::Code;
use regalloc2::{Operand, OperandKind, RegClass, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Isa;

/// The classes of registers, by the names that the allocator has for them.
pub const GENERAL: RegClass = RegClass::Int;
pub const VECTOR: RegClass = RegClass::Float;
pub const MASK: RegClass = RegClass::Vector;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct Label(u32);
entity_impl!(Label);

/// Which of the names of a register an instruction takes. A mask register has one name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Byte,
    Word,
    Dword,
    /// The low 16 bytes of a vector.
    Block,
    /// The low half of a vector.
    Half,
    Full,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Reg(VReg),
    Frame,
    Constants,
}

/// The address `base + index * scale + distance`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mem {
    pub base: Base,
    pub index: Option<(VReg, u8)>,
    pub distance: i32,
}

impl Mem {
    pub fn at(base: VReg) -> Self {
        Self { base: Base::Reg(base), index: None, distance: 0 }
    }

    pub fn frame(offset: usize) -> Self {
        Self { base: Base::Frame, index: None, distance: 0 }.plus(offset)
    }

    pub fn plus(self, offset: impl TryInto<i32>) -> Self {
        let distance = offset.try_into().ok().and_then(|offset| self.distance.checked_add(offset));
        Self { distance: distance.expect("the compiler's limits keep offsets small"), ..self }
    }

    pub fn indexed(self, index: VReg, scale: usize) -> Self {
        Self { index: Some((index, scale as u8)), ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Arg {
    Def(VReg, View),
    /// A destination that is also a source: `def` takes the register of `input`.
    Tied {
        def: VReg,
        input: VReg,
        view: View,
    },
    Use(VReg, View),
    /// A source that the instruction can also read from memory, should it be spilled.
    Any(VReg, View),
    Mem(Mem),
    Imm(i64),
    /// A register that the instruction uses or defines without naming it.
    Implied(Operand),
    /// The lanes to write. A register's other lanes become zero, if `zeroes`.
    Masked {
        mask: VReg,
        zeroes: bool,
    },
}

/// An instruction that defines no register is a store or a call, unless it `compares`. One that
/// compares comes straight before the instruction or branch that reads its flags.
pub struct Inst {
    pub code: Code,
    pub args: SmallVec<Arg, 4>,
    pub compares: bool,
}

impl Inst {
    /// Appends its registers, in the order of its arguments.
    pub fn operands(&self, operands: &mut Vec<Operand>) {
        let start = operands.len();
        for arg in &self.args {
            match *arg {
                Arg::Def(reg, _) => operands.push(Operand::reg_def(reg)),
                Arg::Tied { def, input, .. } => {
                    let position = operands.len() - start + 1;
                    operands
                        .extend([Operand::reg_reuse_def(def, position), Operand::reg_use(input)]);
                }
                Arg::Use(reg, _) | Arg::Masked { mask: reg, .. } => {
                    operands.push(Operand::reg_use(reg))
                }
                Arg::Any(reg, _) => operands.push(Operand::any_use(reg)),
                Arg::Mem(Mem { base, index, .. }) => {
                    if let Base::Reg(base) = base {
                        operands.push(Operand::reg_use(base));
                    }
                    operands.extend(index.map(|(index, _)| Operand::reg_use(index)));
                }
                Arg::Implied(operand) => operands.push(operand),
                Arg::Imm(_) => {}
            }
        }
    }
}

/// What the flags say of a comparison. Each is next to its opposite.
#[derive(Clone, Copy)]
pub enum Cond {
    Equal,
    Unequal,
    Less,
    AtLeast,
    AtMost,
    Greater,
    Below,
    NotBelow,
    NotAbove,
    Above,
}

impl Cond {
    pub fn opposite(self) -> Self {
        use Cond::*;
        [Unequal, Equal, AtLeast, Less, Greater, AtMost, NotBelow, Below, Above, NotAbove]
            [self as usize]
    }

    /// The instructions that jump, set a byte and move on this condition.
    pub fn codes(self) -> [Code; 3] {
        use Code::*;
        match self {
            Self::Equal => [Je_rel32_64, Sete_rm8, Cmove_r64_rm64],
            Self::Unequal => [Jne_rel32_64, Setne_rm8, Cmovne_r64_rm64],
            Self::Less => [Jl_rel32_64, Setl_rm8, Cmovl_r64_rm64],
            Self::AtLeast => [Jge_rel32_64, Setge_rm8, Cmovge_r64_rm64],
            Self::AtMost => [Jle_rel32_64, Setle_rm8, Cmovle_r64_rm64],
            Self::Greater => [Jg_rel32_64, Setg_rm8, Cmovg_r64_rm64],
            Self::Below => [Jb_rel32_64, Setb_rm8, Cmovb_r64_rm64],
            Self::NotBelow => [Jae_rel32_64, Setae_rm8, Cmovae_r64_rm64],
            Self::NotAbove => [Jbe_rel32_64, Setbe_rm8, Cmovbe_r64_rm64],
            Self::Above => [Ja_rel32_64, Seta_rm8, Cmova_r64_rm64],
        }
    }
}

pub enum End {
    /// Gives these values to the block's parameters.
    Jump(Label, Vec<VReg>),
    /// Goes to the first block if the condition holds. Nothing else goes to either.
    Branch(Cond, [Label; 2]),
    Return(usize),
}

impl End {
    pub fn successors(&self) -> &[Label] {
        match self {
            Self::Jump(label, _) => std::slice::from_ref(label),
            Self::Branch(_, labels) => labels,
            Self::Return(_) => &[],
        }
    }
}

pub struct Block {
    pub params: Vec<VReg>,
    pub insts: Vec<Inst>,
    pub end: End,
    pub is_cold: bool,
}

/// A function, which is written one block after another.
pub struct Machine {
    pub isa: Isa,
    pub blocks: PrimaryMap<Label, Block>,
    /// The blocks that have been entered. Only the back edges of loops go against this order.
    pub order: Vec<Label>,
    pub registers: usize,
    /// Whole vectors.
    pub constants: Vec<u8>,
    /// Where the frame's exchange area ends.
    pub exchange_end: usize,
    offsets: FxHashMap<[u32; 16], usize>,
}

impl Machine {
    pub fn new(isa: Isa, exchange_start: usize) -> Self {
        let mut machine = Self {
            isa,
            blocks: PrimaryMap::new(),
            order: Vec::new(),
            registers: 0,
            constants: Vec::new(),
            exchange_end: exchange_start,

            offsets: FxHashMap::default(),
        };
        let entry = machine.label(false);
        machine.enter(entry);
        machine
    }

    pub fn register(&mut self, class: RegClass) -> VReg {
        self.registers += 1;
        VReg::new(self.registers - 1, class)
    }

    pub fn current(&self) -> Label {
        *self.order.last().expect("there is an entry block")
    }

    /// A block to enter later. It is cold if the present one is, or if it `is_rare`.
    pub fn label(&mut self, is_rare: bool) -> Label {
        let is_cold = is_rare || self.order.last().is_some_and(|&last| self.blocks[last].is_cold);
        self.blocks.push(Block {
            params: Vec::new(),
            insts: Vec::new(),
            end: End::Return(0),
            is_cold,
        })
    }

    pub fn enter(&mut self, label: Label) {
        self.order.push(label);
    }

    /// Gives `label` one parameter for each of `values`.
    pub fn params_like(&mut self, label: Label, values: &[VReg]) -> Vec<VReg> {
        let params: Vec<_> = values.iter().map(|value| self.register(value.class())).collect();
        self.blocks[label].params.clone_from(&params);
        params
    }

    pub fn end(&mut self, end: End) {
        let current = self.current();
        self.blocks[current].end = end;
    }

    fn push_inst(&mut self, code: Code, args: SmallVec<Arg, 4>, compares: bool) {
        let current = self.current();
        self.blocks[current].insts.push(Inst { code, args, compares });
    }

    pub fn push(&mut self, code: Code, args: &[Arg]) {
        self.push_inst(code, SmallVec::from(args), false);
    }

    pub fn compare(&mut self, code: Code, args: [Arg; 2]) {
        self.push_inst(code, SmallVec::from(&args[..]), true);
    }

    /// An instruction whose first argument is a new register.
    pub fn define(&mut self, code: Code, class: RegClass, view: View, sources: &[Arg]) -> VReg {
        let def = self.register(class);
        self.push_inst(code, [Arg::Def(def, view)].iter().chain(sources).copied().collect(), false);
        def
    }

    /// An instruction that changes its first argument, which starts as `input`.
    pub fn modify(&mut self, code: Code, input: VReg, sources: &[Arg]) -> VReg {
        let def = self.register(input.class());
        let tied = Arg::Tied { def, input, view: View::Full };
        self.push_inst(code, [tied].iter().chain(sources).copied().collect(), false);
        def
    }

    /// A vector with these words.
    pub fn constant(&mut self, mut word: impl FnMut(usize) -> u32) -> Mem {
        let count = self.isa.words();
        let words = std::array::from_fn(|k| if k < count { word(k) } else { 0 });
        let offset = *self.offsets.entry(words).or_insert_with(|| {
            self.constants.extend(words[..count].iter().flat_map(|word| word.to_le_bytes()));
            self.constants.len() - 4 * count
        });
        Mem { base: Base::Constants, index: None, distance: 0 }.plus(offset)
    }

    /// Selection computes every form of a value that might be wanted, and leaves the rest to this.
    pub fn remove_dead_code(&mut self) {
        #[derive(Clone, Copy, PartialEq, Eq)]
        struct Key(u32);
        entity_impl!(Key);
        let key = |reg: VReg| Key(reg.vreg() as u32);
        let (mut live, mut operands) = (EntitySet::with_capacity(self.registers), Vec::new());
        let mut swept = EntitySet::<Label>::new();
        for &label in self.order.iter().rev() {
            // The head of a loop has yet to be swept, so all its parameters stay.
            if let End::Jump(target, _) = self.blocks[label].end {
                if !swept.contains(target) {
                    live.extend(self.blocks[target].params.iter().copied().map(key));
                }
                let mut is_live = self.blocks[target]
                    .params
                    .iter()
                    .map(|&param| live.contains(key(param)))
                    .collect::<Vec<_>>()
                    .into_iter();
                if let End::Jump(_, values) = &mut self.blocks[label].end {
                    values.retain(|_| is_live.next() == Some(true));
                    live.extend(values.iter().copied().map(key));
                }
            }
            swept.insert(label);
            let block = &mut self.blocks[label];
            let mut is_next_kept = true;
            block.insts.reverse();
            block.insts.retain(|inst| {
                operands.clear();
                inst.operands(&mut operands);
                let of_kind = |kind| {
                    operands.iter().filter(move |it| it.kind() == kind).map(|it| key(it.vreg()))
                };
                is_next_kept = match of_kind(OperandKind::Def).next() {
                    None => !inst.compares || is_next_kept,
                    Some(_) => of_kind(OperandKind::Def).any(|def| live.contains(def)),
                };
                if is_next_kept {
                    live.extend(of_kind(OperandKind::Use));
                }
                is_next_kept
            });
            block.insts.reverse();
        }
        self.blocks
            .values_mut()
            .for_each(|block| block.params.retain(|&param| live.contains(key(param))));
    }
}
