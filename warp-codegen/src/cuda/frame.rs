//! What surrounds the program of one thread: types, arguments and the loop over the grid.

use std::collections::{BTreeMap, BTreeSet};

use wp_native::cuda::{BLOCK_THREADS, PRELUDE};

use super::plan::{Input, LIGHT_UNROLL};
use super::statements::slot_name;
use super::{CudaKernel, Indexing, Printer, identifier, list};
use crate::ir::{ArrayId, Op, Scalar, Storage};

impl CudaKernel {
    /// The self-contained source of one form of the kernel.
    pub fn source(&self, indexing: Indexing) -> String {
        let text = format!("{PRELUDE}\n");
        let mut printer = Printer {
            kernel: self,
            function: &self.function,
            indexing,
            text,
            depth: 0,
            checks: 0,
            prints: 0,
        };
        printer.kernel();
        printer.text
    }
}

impl Printer<'_> {
    fn kernel(&mut self) {
        let index = if self.indexing == Indexing::Narrow { "u32" } else { "u64" };
        self.line(format!("typedef {index} Index;"));
        let mut touched: BTreeMap<ArrayId, BTreeSet<usize>> = BTreeMap::new();
        self.function.body.walk(&mut |op| {
            if let Some(address) = op.address() {
                touched.entry(address.array).or_default().insert(address.leaf);
            }
        });
        for (array, decl) in self
            .function
            .signature
            .arrays
            .iter()
            .filter(|&(array, _)| self.kernel.accesses[array].is_used())
        {
            self.element_type(array, &touched.remove(&array).unwrap_or_default());
            if let Storage::Table(constants) = &decl.storage {
                // An initialiser cannot call a function, as a float that is not finite would need.
                let bits = constants.iter().map(|constant| format!("{}ull", constant.bits()));
                let ty = decl.element.leaves[0].ty.unsigned();
                self.line(format!("__device__ const {ty} {array}_bits[] = {{{}}};", list(bits)));
                self.line(format!("#define {array} ((const {array}_t*){array}_bits)"));
            }
        }

        let entry = self.kernel.entry();
        self.line(format!(
            "\nextern \"C\" __global__ void __launch_bounds__({BLOCK_THREADS}, 1) {entry}("
        ));
        self.line("    const wp::Origin origin");
        let inputs: Vec<_> =
            self.kernel.inputs.iter().map(|&input| self.declaration(input)).collect();
        let from_memory = self.kernel.takes_words_from_memory();
        if from_memory {
            self.line("    , const u64* __restrict__ words");
        } else {
            inputs.iter().for_each(|(ty, name)| self.line(format!("    , {ty} {name}")));
        }
        self.nested(")", "}", |this| {
            for (k, (ty, name)) in inputs.iter().enumerate().filter(|_| from_memory) {
                let ty = ty.trim_end_matches(" __restrict__");
                this.line(format!("{ty} const {name} = ({ty})words[{k}];"));
            }
            this.unpack_inputs();
            this.start_sums();
            this.nested(
                "const auto run = [&](const Index thread) __attribute__((always_inline))",
                "};",
                Self::thread,
            );
            this.grid_loop();
            this.finish_sums();
        });
    }

    /// A struct with the leaves that are touched. Its alignment lets neighbours move as a vector.
    fn element_type(&mut self, array: ArrayId, touched: &BTreeSet<usize>) {
        let decl = &self.function.signature.arrays[array];
        let element = &decl.element;
        let mut leaves: Vec<_> = touched.iter().map(|&leaf| (leaf, element.leaves[leaf])).collect();
        leaves.sort_by_key(|(_, leaf)| leaf.offset);
        let (mut fields, mut end) = (String::new(), 0);
        let gap = |from, to| match to - from {
            0 => String::new(),
            bytes => format!(" u8 gap{from}[{bytes}];"),
        };
        for (number, leaf) in leaves {
            let ty = if leaf.ty == Scalar::Bool || leaf.ty.is_half() {
                leaf.ty.unsigned()
            } else {
                leaf.ty
            };
            fields += &format!("{} {ty} leaf{number};", gap(end, leaf.offset));
            end = leaf.offset + ty.bytes();
        }
        let (alignment, rest) = (1 << element.size.trailing_zeros().min(4), gap(end, element.size));
        let name = identifier(&decl.name);
        self.line(format!(
            "struct __align__({alignment}) {array}_t {{{fields}{rest} }}; // {name}"
        ));
    }

    /// The type and name of an argument.
    fn declaration(&self, input: Input) -> (String, String) {
        let word = |name: String| ("u64".to_owned(), name);
        match input {
            Input::Threads => word("threads".to_owned()),
            Input::Divider(axis) => word(format!("divider{axis}")),
            Input::Param(param) => word(format!("{param}_bits")),
            Input::Array(array) => {
                let constness =
                    if self.kernel.accesses[array].is_written() { "" } else { "const " };
                (format!("{constness}{array}_t* __restrict__"), array.to_string())
            }
            Input::PrivateEnd(array) => word(format!("{array}_end")),
            Input::Journal => ("u64*".to_owned(), "journal_start".to_owned()),
            Input::JournalWords => word("journal_words".to_owned()),
        }
    }

    fn unpack_inputs(&mut self) {
        for &input in &self.kernel.inputs {
            match input {
                Input::Param(param) => {
                    let decl = &self.function.signature.params[param];
                    let value = match self.kernel.extents.contains(param) {
                        true => format!("Index({param}_bits)"),
                        false => format!("wp::bitcast<{}>({param}_bits)", decl.ty),
                    };
                    self.line(format!(
                        "const {} {param} = {value}; // {}",
                        decl.ty,
                        identifier(&decl.name)
                    ));
                }
                Input::Journal => {
                    self.line("const wp::Journal journal{journal_start, journal_words, threads};");
                }
                _ => {}
            }
        }
    }

    fn thread(&mut self) {
        let signature = &self.function.signature;
        let mut outer = "thread".to_owned();
        for (axis, extent) in signature.grid().into_iter().enumerate().skip(1).rev() {
            let quotient = match self.indexing {
                Indexing::Narrow => format!("wp::quotient({outer}, divider{axis})"),
                Indexing::Wide => format!("{outer} / {extent}"),
            };
            self.line(format!("const Index outer{axis} = {quotient};"));
            self.line(format!("const u64 thread{axis} = {outer} - outer{axis} * Index({extent});"));
            outer = format!("outer{axis}");
        }
        self.line(format!("const u64 thread0 = {outer};"));
        for (array, decl) in
            signature.arrays.iter().filter(|&(array, _)| self.kernel.accesses[array].is_used())
        {
            if let Storage::Local(len) = decl.storage {
                self.line(format!("{array}_t {array}[{len}];"));
            }
        }

        let mut slots = BTreeMap::new();
        self.function.body.walk(&mut |op| {
            if let Op::Save { slot, value, .. } = op {
                let steps = signature.trails[slot.trail].expect("trails are bounded");
                slots.insert(slot_name(*slot), (self.function.values.ty(*value), steps));
            }
        });
        for (name, (ty, steps)) in slots {
            self.line(format!("{ty} {name}[{steps}];"));
        }
        self.block(&self.function.body);
    }

    fn grid_loop(&mut self) {
        self.line("const Index stride = Index(gridDim.x) * blockDim.x;");
        self.line("Index next = Index(blockIdx.x) * blockDim.x + threadIdx.x;");
        if self.kernel.is_light && self.indexing == Indexing::Narrow {
            let last = LIGHT_UNROLL - 1;
            let heading = format!(
                "for (; next + {last}ull * stride < threads; next += {LIGHT_UNROLL} * stride)"
            );
            self.nested(&heading, "}", |this| {
                (0..LIGHT_UNROLL).for_each(|k| this.line(format!("run(next + {k} * stride);")));
            });
        }
        self.line("#pragma unroll 1");
        self.line("for (; next < Index(threads); next += stride) run(next);");
    }
}
