//! Presents machine code to regalloc2. Each block's end counts as one more instruction.

use cranelift_entity::SecondaryMap;
use regalloc2::{
    Block, Function, Inst, InstRange, MachineEnv, Operand, Output, PReg, PRegSet, RegClass,
    RegallocOptions, VReg,
};
use smallvec::SmallVec;

use super::machine::{End, GENERAL, Label, MASK, Machine, VECTOR};

/// The unit in which spill slots are counted, in bytes.
pub const SLOT: usize = 8;

/// The numbers of the general registers, without the stack pointer and the frame's.
const ALLOCATABLE: [usize; 14] = [0, 1, 2, 3, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// Machine code whose blocks are numbered in their order.
pub struct Numbered<'a> {
    machine: &'a Machine,
    /// The first instruction of each block, and then their number.
    starts: Vec<usize>,
    successors: Vec<SmallVec<Block, 2>>,
    predecessors: Vec<SmallVec<Block, 2>>,
    operands: Vec<Operand>,
    /// The first operand of each instruction, and then their number.
    operand_starts: Vec<usize>,
    /// The end of a block, for each instruction that is one.
    ends: Vec<Option<&'a End>>,
}

impl<'a> Numbered<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        let mut numbers = SecondaryMap::<Label, usize>::new();
        machine.order.iter().enumerate().for_each(|(k, &label)| numbers[label] = k);
        let mut this = Self {
            machine,
            starts: vec![0],
            successors: Vec::new(),
            predecessors: vec![SmallVec::new(); machine.order.len()],
            operands: Vec::new(),
            operand_starts: vec![0],
            ends: Vec::new(),
        };
        for (k, block) in machine.order.iter().map(|&label| &machine.blocks[label]).enumerate() {
            for inst in &block.insts {
                inst.operands(&mut this.operands);
                this.operand_starts.push(this.operands.len());
                this.ends.push(None);
            }
            this.operand_starts.push(this.operands.len());
            this.ends.push(Some(&block.end));
            this.starts.push(this.ends.len());
            let successors = block.end.successors().iter().map(|&label| numbers[label]);
            successors.clone().for_each(|next| this.predecessors[next].push(Block::new(k)));
            this.successors.push(successors.map(Block::new).collect());
        }
        this
    }

    pub fn allocate(&self) -> Result<Output, String> {
        let environment = MachineEnv {
            preferred_regs_by_class: [
                ALLOCATABLE.into_iter().map(|k| PReg::new(k, GENERAL)).collect(),
                (0..self.machine.isa.registers()).map(|k| PReg::new(k, VECTOR)).collect(),
                // The first cannot mask an instruction.
                (1..8).map(|k| PReg::new(k, MASK)).collect(),
            ],
            non_preferred_regs_by_class: [PRegSet::empty(); 3],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        };
        let options =
            RegallocOptions { validate_ssa: cfg!(debug_assertions), ..Default::default() };
        regalloc2::run(self, &environment, &options).map_err(|error| error.to_string())
    }

    fn block(&self, block: Block) -> &super::machine::Block {
        &self.machine.blocks[self.machine.order[block.index()]]
    }
}

impl Function for Numbered<'_> {
    fn num_insts(&self) -> usize {
        self.ends.len()
    }

    fn num_blocks(&self) -> usize {
        self.machine.order.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let [from, to] = [0, 1].map(|k| Inst::new(self.starts[block.index() + k]));
        InstRange::new(from, to)
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.successors[block.index()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.block(block).params
    }

    fn is_ret(&self, inst: Inst) -> bool {
        matches!(self.ends[inst.index()], Some(End::Return(_)))
    }

    fn is_branch(&self, inst: Inst) -> bool {
        matches!(self.ends[inst.index()], Some(End::Jump(..) | End::Branch(..)))
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        if let End::Jump(_, values) = &self.block(block).end { values } else { &[] }
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.operands[self.operand_starts[inst.index()]..self.operand_starts[inst.index() + 1]]
    }

    fn inst_clobbers(&self, _: Inst) -> PRegSet {
        PRegSet::empty()
    }

    fn num_vregs(&self) -> usize {
        self.machine.registers
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == VECTOR { self.machine.isa.bytes() / SLOT } else { 1 }
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.block(block).is_cold
    }
}
