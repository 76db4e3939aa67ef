//! Random programs, with nested loops, early exits, in-place writes, scatters and odd sizes, go
//! through the whole compiler, the tape and forward mode. The default device and the IR's
//! interpreter are both compared with an independent interpreter of dual numbers, and that with
//! finite differences.
//!
//! `WP_SEEDS=1000..2000` runs other programs than the default ones.

mod generate;
mod oracle;
mod program;
mod text;

use std::mem::MaybeUninit;
use std::sync::Arc;

use fastrand::Rng;
use wp_codegen::frontend::{self, Body, Type};
use wp_codegen::ir::{Form, Scalar};
use wp_runtime::{Arguments, Device, OwnedKernel, RawArray, RawTape, Result, Session, Shape};

use crate::oracle::{Dual, Machine};
use crate::program::{ARRAYS, Array, Program};

fn element_type(program: &Program) -> Type {
    Type::List(Arc::new(Type::Scalar(text::float_type(program))), program.width)
}

/// The kernel of `program`, whose float arrays have these `shapes`.
fn compile(program: &Program, shapes: &[Vec<usize>]) -> Result<OwnedKernel> {
    let ranks = [1].into_iter().chain(shapes.iter().map(Vec::len)).chain([1]);
    let forms: Vec<_> = ranks.map(|rank| Form::new(rank, None)).collect();
    let function = wp_codegen::with_deep_stack(|| {
        let arguments =
            frontend::Arguments { types: &describe(program), forms: &forms, functions: &[] };
        frontend::elaborate(Body::Source(text::definition(program)), arguments)
    })?;
    Ok(OwnedKernel::new(function))
}

fn describe(program: &Program) -> Vec<Type> {
    let element = element_type(program);
    let array = |element: Type, is_writable| {
        let borrow = if is_writable { Type::Mutable } else { Type::Shared };
        borrow(Arc::new(Type::Array(Arc::new(element))))
    };
    let floats =
        ARRAYS.map(|it| array(element.clone(), !matches!(it, Array::Points | Array::Table)));
    [&floats[..], &[array(Type::Scalar(Scalar::I32), false), Type::Scalar(Scalar::U64)]].concat()
}

/// Makes and reads the arrays of one program.
struct Arrays<'a>(&'a Program);

impl Arrays<'_> {
    fn upload(&self, values: &[f64], shape: &[usize]) -> Result<RawArray> {
        fn typed<T: Copy, const WIDTH: usize>(values: &[T]) -> Result<RawArray> {
            RawArray::from_slice(Device::current()?, values.as_chunks::<WIDTH>().0)
        }
        fn sized<T: Copy>(values: &[T], width: usize) -> Result<RawArray> {
            [typed::<T, 1>, typed::<T, 2>, typed::<T, 3>, typed::<T, 4>, typed::<T, 5>][width - 1](
                values,
            )
        }
        let singles: Vec<_> = values.iter().map(|&value| value as f32).collect();
        let mut array = if self.0.is_single {
            sized(&singles, self.0.width)
        } else {
            sized(values, self.0.width)
        }?;
        array.reshape(shape.into())?;
        Ok(array)
    }

    fn download(&self, array: &RawArray) -> Result<Vec<f64>> {
        fn typed<T: Copy + Into<f64>>(array: &RawArray, len: usize) -> Result<Vec<f64>> {
            let mut values = vec![MaybeUninit::<T>::uninit(); len];
            array.read(0, &mut values)?;
            // SAFETY: `read` has initialised them.
            Ok(values.into_iter().map(|value| unsafe { value.assume_init() }.into()).collect())
        }
        let len = array.count() * self.0.width;
        if self.0.is_single { typed::<f32>(array, len) } else { typed::<f64>(array, len) }
    }
}

fn dot(a: &[f64], b: impl IntoIterator<Item = f64>) -> (f64, f64) {
    a.iter().zip(b).fold((0.0, 0.0), |(sum, size), (a, b)| (sum + a * b, size + (a * b).abs()))
}

/// Launches a program twice in a row. Returns false if rounding leaves its result in doubt.
fn check(seed: u64) -> Result<bool> {
    let mut rng = Rng::with_seed(seed);
    let program = generate::program(&mut rng);
    // Enough threads for several workers come near some tie, which only `f64` can stand.
    let threads = if !program.is_single && rng.usize(..4) == 0 {
        rng.usize(3000..9000)
    } else {
        rng.usize(1..100)
    };
    let (param, links): (_, Vec<_>) =
        (rng.usize(1..=6), (0..threads).map(|_| rng.i32(0..threads as i32)).collect());
    let tracked = ARRAYS.map(|_| rng.usize(..4) > 0);
    let shapes = ARRAYS.map(|array| array.shape(threads));
    let mut numbers = || {
        shapes.each_ref().map(|shape| {
            (0..shape.iter().product::<usize>() * program.width)
                .map(|_| f64::from(2.0 * rng.f32() - 1.0))
                .collect::<Vec<_>>()
        })
    };
    let (values, directions, seeds) = (numbers(), numbers(), numbers());

    let dual = |k: usize| -> Vec<_> {
        values[k]
            .iter()
            .zip(&directions[k])
            .map(|(&v, &d)| Dual(v, if tracked[k] { d } else { 0.0 }))
            .collect()
    };
    let (width, arrays) = (program.width, std::array::from_fn(dual));
    let mut oracle = Machine {
        width,
        threads,
        param,
        links: &links,
        arrays,
        closest_call: 1.0,
        steepest: 1.0,
        rounds: false,
    };
    // Rounding is amplified along untracked arrays too, so a run with every direction measures it.
    let every =
        |k: usize| values[k].iter().zip(&directions[k]).map(|(&v, &d)| Dual(v, d)).collect();
    let mut probe = Machine { arrays: std::array::from_fn(every), ..oracle };
    // No slope shows the growth of an error that arises midway, as in a long sum or the sine of pi.
    let mut rough =
        Machine { arrays: std::array::from_fn(dual), rounds: program.is_single, ..oracle };
    for machine in [&mut oracle, &mut probe, &mut rough] {
        (0..2).for_each(|_| machine.run(&program));
    }
    oracle.steepest = oracle.steepest.max(probe.steepest);
    let tolerance = oracle.steepest * if program.is_single { 1e-5 } else { 1e-11 };
    // Another order of the same sums errs by about as much, so this needs a margin.
    let strays = |(rough, exact): (Dual, Dual)| {
        let is_far =
            |rough: f64, exact: f64| 2.0 * (rough - exact).abs() > tolerance * (1.0 + exact.abs());
        is_far(rough.0, exact.0) || is_far(rough.1, exact.1)
    };
    let is_unstable = std::iter::zip(rough.arrays.concat(), oracle.arrays.concat()).any(strays);
    if oracle.closest_call < tolerance || tolerance > 2e-3 || is_unstable {
        return Ok(false);
    }

    if oracle.closest_call > 1e-4 * oracle.steepest {
        const STEP: f64 = 1e-7;
        let [ahead, behind] = [STEP, -STEP].map(|step| {
            let arrays = std::array::from_fn(|k| {
                dual(k).into_iter().map(|Dual(v, d)| Dual(v + step * d, 0.0)).collect()
            });
            let mut moved = Machine { arrays, ..oracle };
            (0..2).for_each(|_| moved.run(&program));
            moved.arrays.concat()
        });
        for ((ahead, behind), want) in ahead.iter().zip(behind).zip(oracle.arrays.concat()) {
            let (slope, size) =
                ((ahead.0 - behind.0) / (2.0 * STEP), 1.0 + want.0.abs() + want.1.abs());
            assert!(
                (slope - want.1).abs() < 1e-4 * oracle.steepest * size,
                "seed {seed}: a difference is {slope}, not {}",
                want.1
            );
        }
    }

    let element = element_type(&program).element();
    let compare = || -> Result<()> {
        let kernel = compile(&program, &shapes)?;
        let (io, links, grid) = (
            Arrays(&program),
            RawArray::from_slice(Device::current()?, &links)?,
            Shape::from(threads),
        );
        let mut inputs = (0..ARRAYS.len())
            .map(|k| io.upload(&values[k], &shapes[k]))
            .collect::<Result<Vec<_>>>()?;
        inputs
            .iter_mut()
            .zip(tracked)
            .filter(|&(_, is_tracked)| is_tracked)
            .for_each(|(input, _)| input.require_grad(false));
        let run = |mut arrays: Vec<RawArray>| {
            for _ in 0..2 {
                let mut args = Arguments::new(&grid);
                arrays.iter_mut().for_each(|array| args.push_array_mut(array));
                args.push_array(&links);
                args.push_bits(param as u64);
                // SAFETY: these are the arguments that `describe` lists.
                unsafe { wp_runtime::launch_owned(&kernel, &mut args) }?;
            }
            Result::<_>::Ok(arrays)
        };
        let mut tape = RawTape::default();
        let (plain, recorded) = (run(inputs.clone())?, tape.record(|| run(inputs.clone()))?);

        let (session, mut duals) = (Arc::<Session>::default(), inputs.clone());
        for k in (0..ARRAYS.len()).filter(|&k| tracked[k]) {
            // SAFETY: all the float arrays have one element type.
            unsafe { duals[k].set_tangent(&session, io.upload(&directions[k], &shapes[k])?) }?;
        }
        let tangents: Vec<_> =
            session.run(|| Ok(run(duals)?.iter().map(RawArray::tangent).collect()))?;

        for k in Array::Own as usize..ARRAYS.len() {
            let (array, want) = (ARRAYS[k], &oracle.arrays[k]);
            let (slope, size) = dot(&seeds[k], want.iter().map(|dual| dual.1));
            let tangent = tangents[k].as_ref().map(|it| io.download(it)).transpose()?;
            let forward = dot(&seeds[k], tangent.unwrap_or_default()).0;
            assert!(
                (forward - slope).abs() <= tolerance * (1.0 + size),
                "seed {seed}: the tangent of {array:?} is {forward}, not {slope}\n{program:?}"
            );
            for got in [io.download(&plain[k])?, io.download(&recorded[k])?] {
                for (position, (got, want)) in got.iter().zip(want).enumerate() {
                    let bound = tolerance
                        * (1.0 + want.0.abs())
                        * if array == Array::Sums { 10.0 } else { 1.0 };
                    assert!(
                        (got - want.0).abs() <= bound,
                        "seed {seed}: {array:?}[{position}] is {got}, not {}\n{program:?}",
                        want.0
                    );
                }
            }
            let seed_array = io.upload(&seeds[k], &shapes[k])?;
            // SAFETY: all the float arrays have one element type.
            let gradients = match unsafe { tape.backward(&recorded[k], &seed_array, &element) } {
                Err(error) if error.to_string().contains("was not computed") => continue,
                other => other?,
            };
            let mut got = 0.0;
            for input in (0..ARRAYS.len()).filter(|&input| tracked[input]) {
                // SAFETY: as above.
                let gradient = unsafe { gradients.wrt(&inputs[input], &element) }?;
                got += dot(&directions[input], io.download(&gradient)?).0;
            }
            assert!(
                (got - slope).abs() <= tolerance * (1.0 + size),
                "seed {seed}: the slope of {array:?} is {got}, not {slope}\n{program:?}"
            );
        }
        Ok(())
    };
    compare()?;
    if threads < 100 {
        wp_runtime::with_device(Device::debug(), compare)?;
    }
    Ok(true)
}

#[test]
fn random_programs_match_the_interpreter() {
    let range = std::env::var("WP_SEEDS").unwrap_or_else(|_| "0..150".to_owned());
    let (start, end) = range.split_once("..").expect("WP_SEEDS is like 0..100");
    let seeds = start.parse().unwrap()..end.parse::<u64>().unwrap();
    let checked = seeds
        .clone()
        .filter(|&seed| check(seed).unwrap_or_else(|error| panic!("seed {seed}: {error}")))
        .count();
    println!("checked {checked} of {} programs", seeds.clone().count());
    assert!(
        checked * 10 >= seeds.count() * 8,
        "only {checked} programs were well enough conditioned"
    );
}
