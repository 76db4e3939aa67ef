//! Moves array elements between memory and lanes.
//!
//! Consecutive small elements move as whole vectors and are shuffled. Otherwise each lane moves up
//! to 16 bytes of its own element at a time, and those rows are transposed. A load may read up to
//! 16 bytes past its element, which the runtime pads every buffer for. A store writes its own
//! leaves and nothing else, because the bytes beside them may be another thread's. An idle lane is
//! pointed at a dummy element on the stack, so masks cost no branches.

use cranelift_codegen::ir::{
    self, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Type, types,
};

use wp_native::math::{add_to_bf16, add_to_f16};

use super::held::{Held, Parts, scalar_type, vector_type};
use super::statements::Translator;
use crate::ir::{Element, Leaf, Prim, Scalar, Update};
use crate::simd::{Place, Reg, Transfer, Write};

const VECTOR_BYTES: usize = 16;

/// A base register and a distance from it.
#[derive(Clone, Copy)]
struct Pointer(ir::Value, i64);

/// Addresses are checked, so no access traps. They may be unaligned.
pub fn flags() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

/// Whether lanes of `ty` have the same form in memory as in vectors.
fn moves_packed(ty: Scalar) -> bool {
    ty.bytes() >= 4
}

impl<'a> Translator<'a> {
    fn element(&self, transfer: &Transfer) -> &'a Element {
        &self.program.signature.arrays[transfer.array].element
    }

    fn leaves(&self, transfer: &Transfer) -> Vec<(Leaf, Reg)> {
        transfer
            .leaves
            .iter()
            .map(|&(leaf, reg)| (self.element(transfer).leaves[leaf], reg))
            .collect()
    }

    fn displaced(&mut self, Pointer(base, distance): Pointer, offset: usize) -> (ir::Value, i32) {
        let distance = distance + offset as i64;
        match i32::try_from(distance) {
            Ok(distance) => (base, distance),
            Err(_) => (self.builder.ins().iadd_imm_s(base, distance), 0),
        }
    }

    fn read(&mut self, ty: Type, at: Pointer, offset: usize) -> ir::Value {
        let (base, distance) = self.displaced(at, offset);
        self.builder.ins().load(ty, flags(), base, distance)
    }

    /// Stores or adds `value`, a scalar or vector with lanes of `ty`.
    fn put(&mut self, write: Write, ty: Scalar, mut value: ir::Value, at: Pointer, offset: usize) {
        if write == Write::Add && ty.is_half() {
            let routine = if ty == Scalar::F16 { add_to_f16 } else { add_to_bf16 };
            let old = self.read(types::I16, at, offset);
            let old = self.builder.ins().uextend(types::I32, old);
            let sum = self.call(routine as usize, &[old, value], Some(types::I32));
            value = self.builder.ins().ireduce(types::I16, sum.expect("the routine returns bits"));
        } else if write == Write::Add {
            let old = self.read(self.builder.func.dfg.value_type(value), at, offset);
            value = self.lanewise(Prim::Add, ty, &[old, value]).expect("numbers add");
        }
        let (base, distance) = self.displaced(at, offset);
        self.builder.ins().store(flags(), value, base, distance);
    }

    /// `index * size`, ending in a shift that an addressing mode can absorb.
    pub fn scaled(&mut self, index: ir::Value, size: usize) -> ir::Value {
        let shift = size.trailing_zeros().min(3);
        let index = match size >> shift {
            1 => index,
            odd @ (3 | 5 | 9) => {
                let multiple = self.builder.ins().ishl_imm_u(index, i64::from(odd.ilog2()));
                self.builder.ins().iadd(index, multiple)
            }
            factor => self.builder.ins().imul_imm_u(index, factor as i64),
        };
        if shift == 0 { index } else { self.builder.ins().ishl_imm_u(index, i64::from(shift)) }
    }

    fn pointer(&mut self, transfer: &Transfer, index: ir::Value) -> Pointer {
        let distance = self.scaled(index, self.element(transfer).size);
        Pointer(self.builder.ins().iadd(self.arrays[transfer.array.as_u32() as usize], distance), 0)
    }

    /// The element of each lane.
    fn lane_pointers(&mut self, transfer: &Transfer) -> Vec<Pointer> {
        let size = self.element(transfer).size;
        let pointers: Vec<_> = match transfer.place {
            Place::One(index) => vec![self.pointer(transfer, self.uniform(index))],
            Place::Run { first, stride } => {
                let Pointer(base, _) = self.pointer(transfer, self.uniform(first));
                (0..self.program.lanes as i64)
                    .map(|lane| Pointer(base, lane * stride * size as i64))
                    .collect()
            }
            Place::Spaced { first, stride } => {
                let (first, step) = (
                    self.pointer(transfer, self.uniform(first)),
                    self.scaled(self.uniform(stride), size),
                );
                let next = |&Pointer(base, _): &Pointer| {
                    Some(Pointer(self.builder.ins().iadd(base, step), 0))
                };
                std::iter::successors(Some(first), next).take(self.program.lanes).collect()
            }
            Place::Each(index) => {
                self.split(index).into_iter().map(|index| self.pointer(transfer, index)).collect()
            }
        };
        let Some(mask) = transfer.mask else { return pointers };
        let slot = *self.dummies.entry(size).or_insert_with(|| {
            let data =
                StackSlotData::new(StackSlotKind::ExplicitSlot, (size + VECTOR_BYTES) as u32, 4);
            self.builder.create_sized_stack_slot(data)
        });
        let dummy = self.builder.ins().stack_addr(types::I64, slot, 0);
        let runs = self.split(mask);
        let redirect = |(Pointer(base, distance), runs)| {
            let real = self.builder.ins().iadd_imm_s(base, distance);
            Pointer(self.builder.ins().select(runs, real, dummy), 0)
        };
        pointers.into_iter().zip(runs).map(redirect).collect()
    }

    /// If the lanes' elements fill whole vectors that are cheap to shuffle, their width in lanes and
    /// how many vectors that many elements take.
    fn dense_layout(&self, transfer: &Transfer) -> Option<(usize, usize)> {
        let Element { size, leaves } = self.element(transfer);
        let bytes = leaves[0].ty.bytes();
        let is_run =
            matches!(transfer.place, Place::Run { stride: 1, .. }) && transfer.mask.is_none();
        let is_solid =
            leaves.len() * bytes == *size && leaves.iter().all(|leaf| leaf.ty.bytes() == bytes);
        let is_small = matches!((bytes, leaves.len()), (4, 1..=3) | (8, 1));
        (is_run && is_solid && is_small).then(|| (VECTOR_BYTES / bytes, leaves.len()))
    }

    pub fn load(&mut self, transfer: &Transfer) {
        let (pointers, leaves) = (self.lane_pointers(transfer), self.leaves(transfer));
        if let Some((width, count)) = self.dense_layout(transfer) {
            return self.load_vectors(&pointers, width, &leaves, 0, |this, lanes, ty| {
                let memory: Vec<_> =
                    (0..count).map(|k| this.read(ty, lanes[0], k * VECTOR_BYTES)).collect();
                this.deinterleave(&memory)
            });
        }
        let mut rest = &leaves[..];
        while let [(first, reg), ..] = *rest {
            let shares_row = |(leaf, _): &&(Leaf, Reg)| {
                leaf.ty.bytes() == first.ty.bytes() && leaf.offset < first.offset + VECTOR_BYTES
            };
            let is_varying = pointers.len() > 1;
            let count = if is_varying && moves_packed(first.ty) {
                rest.iter().take_while(shares_row).count()
            } else {
                1
            };
            if count > 1 {
                self.load_vectors(
                    &pointers,
                    VECTOR_BYTES / first.ty.bytes(),
                    &rest[..count],
                    first.offset,
                    |this, lanes, ty| {
                        let rows: Vec<_> =
                            lanes.iter().map(|&lane| this.read(ty, lane, first.offset)).collect();
                        this.transpose(&rows)
                    },
                );
            } else {
                let lanes: Parts = pointers
                    .iter()
                    .map(|&at| self.read(scalar_type(first.ty), at, first.offset))
                    .collect();
                self.regs[reg] =
                    Some(if is_varying { Held::Split(lanes) } else { Held::One(lanes[0]) });
            }
            rest = &rest[count..];
        }
    }

    /// Defines `leaves` from `columns`, which gives a vector for each word from `start` on, for the
    /// elements of `width` lanes.
    fn load_vectors(
        &mut self,
        pointers: &[Pointer],
        width: usize,
        leaves: &[(Leaf, Reg)],
        start: usize,
        columns: impl Fn(&mut Self, &[Pointer], Type) -> Vec<ir::Value>,
    ) {
        let vector = |leaf: Leaf| vector_type(leaf.ty).expect("the leaf packs");
        let parts: Vec<_> =
            pointers.chunks(width).map(|lanes| columns(self, lanes, vector(leaves[0].0))).collect();
        for &(leaf, reg) in leaves {
            let column = (leaf.offset - start) / leaf.ty.bytes();
            let parts = parts
                .iter()
                .map(|columns| self.reinterpret(vector(leaf), columns[column]))
                .collect();
            self.regs[reg] = Some(Held::Packed(parts));
        }
    }

    pub fn write(&mut self, write: Write, transfer: &Transfer) {
        let (pointers, leaves) = (self.lane_pointers(transfer), self.leaves(transfer));
        let mut rest = &leaves[..];
        while let [(first, reg), ..] = *rest {
            // The adjacent leaves of one type that fit in a vector.
            let continues = |&(k, (leaf, _)): &(usize, &(Leaf, Reg))| {
                leaf.ty == first.ty && leaf.offset == first.offset + k * leaf.ty.bytes()
            };
            let room = if pointers.len() > 1 && moves_packed(first.ty) {
                VECTOR_BYTES / first.ty.bytes()
            } else {
                1
            };
            let mut count = rest.iter().take(room).enumerate().take_while(continues).count();
            if self.dense_layout(transfer).is_some_and(|(_, vectors)| vectors == count) {
                self.write_dense(write, &pointers, rest);
            } else if count > 1 {
                count &= !1;
                self.write_rows(write, &pointers, &rest[..count]);
            } else if let (Write::Add, &[at]) = (write, &pointers[..]) {
                let sum = self.reduce(Prim::Add, reg);
                self.put(write, first.ty, sum, at, first.offset);
            } else {
                for (&at, lane) in pointers.iter().zip(self.split(reg)) {
                    self.put(write, first.ty, lane, at, first.offset);
                }
            }
            rest = &rest[count..];
        }
    }

    /// No other worker has the array: a kernel with atomics that may meet runs on one.
    pub fn atomic(&mut self, transfer: &Transfer, update: Update, expected: Reg, old: Reg) {
        let ((leaf, operand), ty) = (self.leaves(transfer)[0], self.scalar_of(old));
        let lanes = self.split(operand).into_iter().zip(self.split(expected));
        let mut olds = Parts::new();
        for (at, (value, expected)) in self.lane_pointers(transfer).into_iter().zip(lanes) {
            let old = self.read(scalar_type(ty), at, leaf.offset);
            let new = match update {
                Update::Exchange => value,
                Update::Combine(prim @ (Prim::Min | Prim::Max)) if ty.is_float() => {
                    let wins = self.scalar_prim(
                        Prim::Lt,
                        ty,
                        &if prim == Prim::Min { [value, old] } else { [old, value] },
                    );
                    let is_nan = self.scalar_prim(Prim::Ne, ty, &[old, old]);
                    let replaces = self.builder.ins().bor(wins, is_nan);
                    self.builder.ins().select(replaces, value, old)
                }
                Update::Combine(prim) => self.scalar_prim(prim, ty, &[old, value]),
                Update::CompareExchange => {
                    let bits = [old, expected].map(|number| self.word_of(number, ty));
                    let matches = self.scalar_prim(Prim::Eq, Scalar::U64, &bits);
                    self.builder.ins().select(matches, value, old)
                }
            };
            self.put(Write::Store, ty, new, at, leaf.offset);
            olds.push(old);
        }
        self.regs[old] = Some(Held::Split(olds));
    }

    /// For each vector's worth of lanes, their pointers and one vector for each leaf.
    fn columns<'p>(
        &mut self,
        pointers: &'p [Pointer],
        leaves: &[(Leaf, Reg)],
    ) -> Vec<(&'p [Pointer], Vec<ir::Value>)> {
        let fields: Vec<_> = leaves.iter().map(|&(_, reg)| self.packed(reg)).collect();
        let chunks = pointers.chunks(pointers.len() / fields[0].len()).enumerate();
        chunks.map(|(k, lanes)| (lanes, fields.iter().map(|parts| parts[k]).collect())).collect()
    }

    fn write_dense(&mut self, write: Write, pointers: &[Pointer], leaves: &[(Leaf, Reg)]) {
        let ty = leaves[0].0.ty;
        for (lanes, columns) in self.columns(pointers, leaves) {
            for (k, memory) in self.interleave(&columns).into_iter().enumerate() {
                let memory = self.reinterpret(vector_type(ty).expect("the leaf packs"), memory);
                self.put(write, ty, memory, lanes[0], k * VECTOR_BYTES);
            }
        }
    }

    /// Writes 16 or 8 adjacent bytes of each lane's element.
    fn write_rows(&mut self, write: Write, pointers: &[Pointer], leaves: &[(Leaf, Reg)]) {
        let Leaf { ty, offset } = leaves[0].0;
        let vector = vector_type(ty).expect("the leaf packs");
        for (lanes, columns) in self.columns(pointers, leaves) {
            if columns.len() == lanes.len() {
                for (&at, row) in lanes.iter().zip(self.transpose(&columns)) {
                    let row = self.reinterpret(vector, row);
                    self.put(write, ty, row, at, offset);
                }
                continue;
            }
            let pairs = self.interleave(&columns);
            for (k, &at) in lanes.iter().enumerate() {
                let mut row = pairs[k / 2];
                if k % 2 == 1 {
                    row = self.shuffle(vector, [row; 2], [2, 3, 2, 3]);
                }
                if write == Write::Add {
                    let old = self.read(types::F64, at, offset);
                    let old = self.builder.ins().scalar_to_vector(types::F64X2, old);
                    let terms = [old, row].map(|term| self.reinterpret(vector, term));
                    row = self.lanewise(Prim::Add, ty, &terms).expect("numbers add");
                }
                let row = self.reinterpret(types::F64X2, row);
                let low = self.builder.ins().extractlane(row, 0);
                self.put(Write::Store, Scalar::F64, low, at, offset);
            }
        }
    }
}
