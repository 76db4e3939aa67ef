//! Every tier that this machine has computes the bits that define each primitive, and moves
//! memory as the interpreter does.

use fastrand::Rng;
use wp_codegen::cpu::{CpuKernel, Inputs, READ_AHEAD, Target};
use wp_codegen::interpreter::interpret;
use wp_codegen::ir::{Address, Builder, Const, Element, Function, Leaf, Prim, Scalar, Value};
use wp_codegen::lower::Products;

use crate::{SCALARS, at, awkward, function, kernel_text, primitives};

const THREADS: usize = 139;
const LEN: usize = 5 * THREADS;

/// Numbers of every size, and those at which conversions change their ways.
fn number(ty: Scalar, rng: &mut Rng, is_tame: bool) -> Const {
    let sign = if rng.bool() { 1 } else { -1 };
    let power = 1_i128 << rng.choice([7, 8, 15, 16, 24, 31, 32, 51, 53, 63, 64]).unwrap();
    match rng.usize(..4) {
        _ if is_tame && ty.is_float() => Const::float(ty, f64::from(rng.i32(-4000..4000)) / 8.0),
        _ if is_tame => Const::int(ty, rng.i128(0..1000)),
        0 => awkward(ty, rng),
        1 => Const::int(ty, sign * power + rng.i128(-2..3)),
        2 if ty.is_float() => Const::float(ty, rng.f64() * (sign * power) as f64),
        _ => Const::from_bits(ty, rng.u64(..) >> rng.u32(..3).pow(5)),
    }
}

/// The bytes of `x` and `y`. They start `tame`, so that some groups take every quick path.
fn memory(element: &Element, tame: usize) -> [Vec<u8>; 2] {
    let mut rng = Rng::with_seed(1);
    [(); 2].map(|()| {
        let mut bytes = vec![0; LEN * element.size + READ_AHEAD];
        for (k, leaf) in (0..LEN).flat_map(|k| element.leaves.iter().map(move |leaf| (k, leaf))) {
            let bits =
                number(leaf.ty.computed(), &mut rng, k < tame).to_memory(leaf.ty).to_le_bytes();
            let size = leaf.ty.bytes();
            bytes[k * element.size + leaf.offset..][..size].copy_from_slice(&bits[..size]);
        }
        bytes
    })
}

fn leaves_in(bytes: &[u8], element: &Element) -> Vec<Const> {
    let read = |(k, leaf): (usize, &Leaf)| {
        let bytes = &bytes[k * element.size + leaf.offset..][..leaf.ty.bytes()];
        Const::from_memory(
            leaf.ty,
            bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        )
    };
    (0..LEN).flat_map(|k| element.leaves.iter().map(move |leaf| (k, leaf))).map(read).collect()
}

/// What `tier`, or else the interpreter, leaves in `y`.
fn outcome(function: &Function, tier: Option<Target>, mut memory: [Vec<u8>; 2]) -> Vec<Const> {
    let (params, arrays) =
        ([THREADS, LEN, LEN].map(|n| n as u64), memory.each_mut().map(|it| it.as_mut_ptr()));
    let inputs = Inputs { params: &params, arrays: &arrays, journal: None };
    // SAFETY: both arrays have the extents given and room to read ahead, and nothing else has them.
    unsafe {
        match tier {
            Some(tier) => CpuKernel::new(function, Products::Exact, tier).run(inputs, 0..THREADS),
            None => interpret(function, inputs),
        }
    }
    .unwrap();
    leaves_in(&memory[1], &function.signature.arrays.as_values_slice()[1].element)
}

fn assert_tiers_give(
    want: &[Const],
    function: &Function,
    tiers: &[&str],
    memory: &[Vec<u8>; 2],
    name: impl Fn(usize) -> String,
) {
    for (tier, target) in tiers.iter().filter_map(|&tier| Some((tier, Target::tier(tier).ok()?))) {
        let got = outcome(function, Some(target), memory.clone());
        let are_nan = |k: usize| got[k].as_float().is_nan() && want[k].as_float().is_nan();
        if let Some(k) = (0..want.len()).find(|&k| got[k] != want[k] && !are_nan(k)) {
            panic!("{tier}: {} is {}, not {}", name(k), got[k], want[k]);
        }
    }
}

#[test]
fn primitives_agree() {
    let types: Vec<_> = SCALARS.into_iter().flat_map(|ty| [ty; 3]).collect();
    let leaves = types.iter().enumerate().map(|(k, &ty)| Leaf { offset: 8 * k, ty }).collect();
    let element = Element { size: 8 * types.len(), leaves };
    let leaf = |ty, k: usize| types.iter().position(|&other| other == ty).unwrap() + k;
    let memory = memory(&element, 64);
    let [inputs, untouched] = memory.each_ref().map(|bytes| leaves_in(bytes, &element));
    let halves = [Scalar::F16, Scalar::BF16].map(|half| (Prim::RoundTo(half), vec![Scalar::F32]));
    for (prim, operands) in primitives().into_iter().chain(halves) {
        // Varying operands, then a constant last one, then uniform ones in a loop.
        let apply = |build: &mut Builder, [x, y]: [_; 2], index, form| {
            let load = |(k, &ty): (usize, &Scalar)| {
                build.load(Address { leaf: leaf(ty, k), ..at(x, index) })
            };
            let mut args: Vec<_> = operands.iter().enumerate().map(load).collect();
            if let (1, [_, .., last]) = (form, &mut args[..]) {
                *last = build.int(build.ty(*last), 3);
            }
            let result = build.prim(prim, &args);
            build.store(Address { leaf: leaf(build.ty(result), form), ..at(y, index) }, result);
        };
        let function = function(&element, |build, i, arrays| {
            (0..2).for_each(|form| apply(build, arrays, i, form));
            let (zero, limit) = (build.index(0), build.index(THREADS));
            let is_first = build.prim(Prim::Eq, &[i, zero]);
            build.when(is_first, Vec::new(), |build| {
                let head = build.open_loop(limit, wp_codegen::ir::Order::Ascending, Vec::new());
                apply(build, arrays, head.counter, 2);
                let always = build.constant(Const::bool(true));
                build.close_loop(head, always, Vec::new());
                Vec::new()
            });
        });
        let mut want = untouched.clone();
        for (start, form) in
            (0..THREADS).flat_map(|i| [0, 1, 2].map(|form| (i * types.len(), form)))
        {
            let operand =
                |(k, &ty): (usize, &Scalar)| match k + 1 == operands.len() && k > 0 && form == 1 {
                    true => Const::int(ty, 3),
                    false => inputs[start + leaf(ty, k)],
                };
            let result = prim.eval(&operands.iter().enumerate().map(operand).collect::<Vec<_>>());
            want[start + leaf(result.ty(), form)] = result;
        }
        let mut tiers = &Target::TIERS[..];
        // Transcendentals are polynomials, and without a fused multiply-add other ones.
        if let Prim::Math(_) = prim {
            (want, tiers) =
                (outcome(&function, Target::tier("cranelift").ok(), memory.clone()), &tiers[..2]);
        }
        let name =
            |k| format!("{prim:?} of {operands:?}, element {} form {}", k / types.len(), k % 3);
        assert_tiers_give(&want, &function, tiers, &memory, name);
    }
}

fn elements() -> Vec<Element> {
    use Scalar::*;
    let plain = [Bool, I8, U16, F16, I32, F32, F64]
        .into_iter()
        .flat_map(|ty| [1, 2, 3, 4, 9].map(|count| vec![ty; count]));
    let mixed = [vec![F32, U32, F32], vec![F64, I32, F32], vec![U8, I16, F32, F64, I8, U8]];
    let element = |types: Vec<Scalar>| {
        let mut end = 0_usize;
        let place = |&ty: &Scalar| {
            end = end.next_multiple_of(ty.bytes()) + ty.bytes();
            Leaf { offset: end - ty.bytes(), ty }
        };
        let leaves = types.iter().map(place).collect();
        Element {
            leaves,
            size: end.next_multiple_of(types.iter().map(|ty| ty.bytes()).max().unwrap()),
        }
    };
    plain.chain(mixed).map(element).collect()
}

/// `first + stride * i`, or with a stride of zero a scramble in which threads meet.
fn index(build: &mut Builder, i: Value, stride: i64) -> Value {
    let (factor, first) = (build.int(Scalar::U64, stride), build.index(2 * THREADS));
    if stride == 0 {
        let (square, most) = (build.prim(Prim::Mul, &[i, i]), build.index(127));
        return build.prim(Prim::And, &[square, most]);
    }
    let step = build.prim(Prim::Mul, &[i, factor]);
    build.prim(Prim::Add, &[step, first])
}

#[test]
fn accesses_agree() {
    let mut rng = Rng::with_seed(1);
    for (element, stride) in
        elements().iter().flat_map(|it| [1, 1, -1, 2, -2, 3, 0].map(|stride| (it, stride)))
    {
        let (is_masked, is_whole) = (rng.bool(), rng.bool());
        let mut leaves: Vec<_> = (0..element.leaves.len()).collect();
        rng.shuffle(&mut leaves);
        leaves.truncate(if is_whole { leaves.len() } else { rng.usize(1..=leaves.len()) });
        let adds = (stride == 0 || rng.bool()) && element.leaves[0].ty != Scalar::Bool;
        if stride == 0 && !adds {
            continue;
        }
        let function = function(element, |build, i, [x, y]| {
            let (index, bits) =
                (index(build, i, stride), build.index(if is_masked { 0b100101 } else { 0 }));
            let (chosen, zero) = (build.prim(Prim::And, &[i, bits]), build.index(0));
            let runs = build.prim(Prim::Eq, &[chosen, zero]);
            build.when(runs, Vec::new(), |build| {
                let values: Vec<_> = leaves
                    .iter()
                    .map(|&leaf| build.load(Address { leaf, ..at(x, index) }))
                    .collect();
                for (&leaf, value) in leaves.iter().zip(values) {
                    let write = if adds { Builder::accumulate } else { Builder::store };
                    write(build, Address { leaf, ..at(y, index) }, value);
                }
                Vec::new()
            });
        });
        let name = |k| format!("leaf {k} of\n{function}\nwith {element:?}");
        let memory = memory(element, LEN);
        assert_tiers_give(
            &outcome(&function, None, memory.clone()),
            &function,
            &Target::TIERS,
            &memory,
            name,
        );
    }
}

#[test]
fn adds_leave_a_negative_zero_unless_they_add_something_else() {
    // One element for the launch, one for each iteration, a run, and a scramble.
    let indices = ["cast 7_u64", "cast v5", "cast thread0", "and v1, 127_u64"];
    for ty in [Scalar::F16, Scalar::F32, Scalar::F64] {
        let element = Element::scalar(ty);
        let zero = Const::float(ty.computed(), -0.0);
        let zeros = zero.to_memory(ty).to_le_bytes()[..ty.bytes()].repeat(LEN + READ_AHEAD);
        let memory = [zeros.clone(), zeros];
        let cases = indices.iter().flat_map(|index| ["true", "v2"].map(|runs| (index, runs)));
        for ((index, runs), term) in cases.flat_map(|case| [(case, "-0.0"), (case, "0.0")]) {
            let body = format!(
                "v0: u64 = and thread0, 5_u64
                 v1: u64 = mul thread0, thread0
                 v2: bool = eq v0, 0_u64
                 v4: u64 = loop v5 up to 3_u64 () {{
                   v6: u64 = {index}
                   if {runs} {{
                     accumulate y[v6].0, {term}_{}
                   }}
                 }}",
                ty.computed()
            );
            let text = kernel_text(&body).replace("(f32)", &format!("({ty})"));
            let function: Function = text.parse().unwrap();
            let want = outcome(&function, None, memory.clone());
            assert_eq!(want == leaves_in(&memory[1], &element), term == "-0.0");
            let name = |k| format!("element {k} of\n{text}");
            assert_tiers_give(&want, &function, &Target::TIERS, &memory, name);
        }
    }
}
