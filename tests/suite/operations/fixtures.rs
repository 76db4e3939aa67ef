//! Values and derivatives against NumPy and JAX. `tests/data/operations.py` writes the cases.

use serde_json::Value as Json;
use wp::prelude::*;
use wp::{Axes, Index, Result};

use crate::support::shaped;

type A = Array<f64>;

fn noise(shape: &[usize], seed: usize) -> A {
    let mix = |x: u64| {
        let x = x.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        x ^ (x >> 32)
    };
    let number = |k: usize| {
        (mix(mix((k + 1_000_003 * (seed + 1)) as u64)) >> 11) as f64 / 2f64.powi(52) - 1.0
    };
    shaped(shape, &(0..shape.iter().product()).map(number).collect::<Vec<_>>())
}

fn digest(arrays: &[A]) -> Vec<f64> {
    let product = |x: &A, seed| {
        std::iter::zip(x.to_vec().unwrap(), noise(x.shape(), seed).to_vec().unwrap())
            .map(|(a, b)| a * b)
            .sum()
    };
    arrays.iter().flat_map(|x| [product(x, 100), product(x, 101)]).collect()
}

fn list<T: Scalar>(json: &Json) -> Vec<T> {
    json.as_array().unwrap().iter().map(|number| T::from_f64(number.as_f64().unwrap())).collect()
}

fn view(x: &A, how: &Json) -> Result<A> {
    let steps: Vec<Index> =
        list::<isize>(&how["steps"]).into_iter().flat_map(|step| s![..;step]).collect();
    x.slice(steps)?.permute(&list::<isize>(&how["order"])[..])
}

fn run(case: &Json, stored: &[A]) -> Result<A> {
    let inputs = stored
        .iter()
        .enumerate()
        .map(|(k, x)| view(x, &case["views"][k]))
        .collect::<Result<Vec<_>>>()?;
    let (x, y) = (&inputs[0], &inputs[inputs.len().min(2) - 1]);
    let (listed, flag) = (list::<isize>(&case["axes"]), case["flag"] == true);
    let (axis, axes) =
        (listed[0], if flag { wp::keepdims(&listed[..]) } else { Axes::from(&listed[..]) });
    let picks = |shape: &[usize], axis: isize| {
        noise(shape, 50)
            .mul(x.dim(axis.rem_euclid(x.rank() as isize) as usize) as f64)?
            .floor_to::<i32>()
    };
    match case["name"].as_str().unwrap() {
        "sum" => x.sum_over(axes),
        "mean" => x.mean_over(axes),
        "min" => x.min_over(axes),
        "max" => x.max_over(axes),
        "var" => x.var_over(axes, 0),
        "std" => x.std_over(axes, 1),
        "prod" => x.div(8.0)?.add(1.0)?.prod_over(axes),
        "argmin" => x.argmin_over(axis)?.cast(),
        "argmax" => x.argmax_over(axis)?.cast(),
        "cumsum" => x.cumsum(axis),
        "cumsum_back" => x.cumsum_with(axis, true, true),
        "sort" => x.sort(axis),
        "argsort" => x.argsort(axis)?.cast(),
        "softmax" => x.softmax(axis),
        "log_softmax" => x.log_softmax(axis),
        "flip" => x.flip(&listed[..]),
        "repeat" => x.repeat(3, axis),
        "flatten" => x.flatten(),
        "functions" => {
            x.tanh()?.mul(x.exp()?)?.add(x.square()?.ln_1p()?)?.sub(x.relu()?)? + x.silu()?
        }
        "take" => x.take(&picks(&[2, 3], axis)?, axis),
        "gather" => x.gather(axis, &picks(x.shape(), axis)?),
        "mask" => x.slice(s![&noise(&x.shape()[..1], 50).greater(-0.5)?]),
        "triu" => x.triu(axis),
        "tril" => x.tril(axis),
        "trace" => x.trace(axis),
        "mixed_index" => x.slice(s![&picks(&[3], 0)?, ..., None, &picks(&[2, 1], -1)?]),
        "assign" => {
            let mut copy = x.clone();
            copy.assign(s![..;-2, ..., -1], x.slice(s![0, ..., 0])?.mul(3.0)?).map(|()| copy)
        }
        "max_pool2d" => x.max_pool2d([2, 3], [2, 1]),
        "concatenate" => A::concatenate(&[x, y, x], axis),
        "stack" => A::stack(&[x, y], axis),
        "scatter_add" => x.scatter_add(axis, &picks(x.shape(), axis)?, y),
        "arithmetic" => ((x + y)? * x)? - (y / (2.0 + x)?)?,
        "select" => x.greater(y)?.select(x, (2.0 * y)?),
        "atan2" => x.atan2(y),
        "matmul" => x.matmul(y),
        "attention" if flag => wp::causal_attention(x, y, &inputs[2]),
        "attention" => wp::attention(x, y, &inputs[2]),
        other => panic!("there is no `{other}`"),
    }
}

fn check(case: &Json) -> Result<Vec<String>> {
    let views = case["views"].as_array().unwrap();
    let arrays = |seed| {
        views
            .iter()
            .enumerate()
            .map(|(k, how)| noise(&list(&how["stored"]), seed + k))
            .collect::<Vec<_>>()
    };
    let (stored, direction, f) = (arrays(0), arrays(10), |stored: Vec<A>| run(case, &stored));
    let y = f(stored.clone())?;
    assert_eq!(y.shape(), list::<usize>(&case["shape"]), "{case}");
    let weights = noise(y.shape(), 20);
    let loss = |stored| f(stored)?.square()?.mul(&weights)?.sum();
    let slope = |stored: Vec<A>| {
        let gradients = wp::value_and_gradient(loss, &stored)?.1;
        gradients
            .iter()
            .zip(&direction)
            .try_fold(A::zeros([])?, |total, (g, v)| total + g.mul(v)?.sum()?)
    };
    let results = [
        ("value", vec![y.clone()]),
        ("tangent", vec![wp::jvp(f, &stored, &direction)?.1]),
        ("gradient", wp::value_and_gradient(loss, &stored)?.1),
        ("hvp", wp::hvp(loss, &stored, &direction)?),
        ("hvp", wp::value_and_gradient(slope, &stored)?.1),
    ];
    let wrong = results.iter().filter_map(|(key, arrays)| {
        let (got, want) = (digest(arrays), list::<f64>(&case[key]));
        let is_close = got
            .iter()
            .zip(&want)
            .all(|(got, want)| (got - want).abs() <= 1e-9 * want.abs().max(1.0));
        (!is_close).then(|| format!("{key}: got {got:?}, want {want:?}"))
    });
    Ok(wrong.collect())
}

#[test]
fn operations_agree_with_numpy_and_jax_up_to_second_order() {
    let cases: Vec<Json> = include_str!("../../data/operations.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(cases.len() > 200);
    // A slow device takes every operation once.
    let count =
        if Device::current().unwrap() == Device::cpu() { cases.len() } else { cases.len() / 6 };
    let failure = |(line, case): (usize, &Json)| {
        let wrong = check(case).unwrap_or_else(|error| vec![error.to_string()]);
        (!wrong.is_empty())
            .then(|| format!("line {}, {}: {}", line + 1, case["name"], wrong.join("; ")))
    };
    let failures: Vec<_> = cases[..count].iter().enumerate().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
