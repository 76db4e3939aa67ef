//! The IR's text form: what is printed parses to the same function, and no text panics.

use std::sync::Arc;

use wp_codegen::autodiff::{LoopState, differentiate, dual};
use wp_codegen::ir::{
    Builder, Const, Element, Fault, Function, Op, ParamDecl, Prim, Scalar, Signature,
};
use wp_codegen::lower::{Features, Products, lower};
use wp_codegen::passes::optimise;

use crate::{SCALARS, at, parsed, primitives};

/// Every kind of declaration and instruction, as it prints.
const EVERYTHING: &str = r#"kernel "every<f32>" rank 2 at "dir\\a \"b\".rs":3 {
  param grid0: u64
  param grid1: u64
  param n: u64
  param len: u64
  param offset: u64
  param stride: u64
  param "v1": f32
  array x[n, grid1]: (u8, f32 at 4, f16) in 16 bytes
  array x#2[n]: (f64 at 8, i32 at 0) in 16 bytes gradient view of len from offset by [stride] last -1 overlapping
  array total[]: (u32)
  local scratch[40]: (f32) gradient
  table primes[2_u8, 3_u8]: (u8)
  trail0 = growing
  trail1 = 16 steps
  format0 = closure
  site1 = "a.rs":7
  site2 = "b.rs":20 from site1
  v0: bool = lt thread0, n @site2
  check v0 else index of x axis 1 (thread0, n) @site1
  check v0 else component (thread0, 2_u64)
  check v0 else division (-1_i32, 0_i32)
  check v0 else "tab\t, // and \u{200b}" ()
  check v0 else format0 ("v1", true)
  v1: f32 = load x[thread0, thread1].2
  v2: f32 = roundto(bf16) v1
  v3: u8 = load primes[thread0].0
  v4: f64 = cast v3
  accumulate x#2[thread0].0, v4
  v5: u32 = atomic max total[].0, 1_u32
  v6: u32 = atomic exchange total[].0, v5
  v7: u32 = atomic compare_exchange total[].0, v6 expecting v5
  v8: f32 = if v0 @site1 {
    v9: f32, v10: u64 = loop v11 up to n (v12 = v2) @site2 {
      save trail0.1, v11, v12
      v13: f32 = atan2 v12, "v1"
      v14: bool = lt v13, inf_f32
      yield v13
    } while v14
    v15: u64 = loop v16 down from v10 () {
      v17: f32 = restore trail0.1, v16
      store scratch[v16].0, v17
    }
    yield v9
  } else {
    yield -0.0_f32
  }
  journal_write 0_u64, v8
  v18: i16 = journal_read 1_u64
  print format0 (v18, v7)
}
"#;

/// Parses the text of `function`, and checks that the result prints alike and declares the same.
#[track_caller]
fn round_trip(function: &Function) -> Function {
    let text = function.to_string();
    let copy: Function = text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(copy.to_string(), text);
    let described = |function: &Function| {
        let Signature { name, rank, params, arrays, trails, is_lowered, .. } = &*function.signature;
        let mut places = Vec::new();
        let locate = |site| function.signature.locate(site).to_string();
        function.body.walk_insts(&mut |inst| places.push(locate(inst.site)));
        format!("{name} {rank} {params:?} {arrays:?} {trails:?} {is_lowered} {places:?}")
    };
    assert_eq!(described(&copy), described(function));
    copy
}

#[test]
fn every_construct_prints_as_it_was_written() {
    let function: Function = EVERYTHING.parse().unwrap();
    assert_eq!(function.to_string(), EVERYTHING);
    let [padded, view, ..] = function.signature.arrays.as_values_slice() else { panic!() };
    let offsets: Vec<_> = padded.element.leaves.iter().map(|leaf| leaf.offset).collect();
    assert_eq!((padded.element.size, offsets), (16, vec![0, 4, 8]));
    assert_eq!((&*view.name, view.is_gradient, view.overlaps()), ("x", true, true));
    let place = function.signature.locate(function.body.insts[0].site);
    assert_eq!(place.to_string(), "b.rs:20 (called from a.rs:7)");
    let values = [Const::float(Scalar::F32, 0.5), Const::bool(true)];
    assert_eq!(function.signature.formats[0](&values), "0.5, true");
}

#[test]
fn derivatives_and_lowered_functions_round_trip() {
    let kernel = parsed(
        "v0: f32, v1: u64 = loop v2 up to x.dim0 (v3 = 1.0_f32) {
           v4: f32, v5: u64 = loop v6 up to v2 (v7 = v3) {
             v8: f32 = load x[v6].0
             v9: f32 = mul v7, v8
             v10: f32 = sin v9
             v11: bool = lt v10, 0.9_f32
             yield v10
           } while v11
           v12: f32 = load y[thread0].0
           v13: f32 = mul v12, v4
           store y[thread0].0, v13
           yield v4
         }
         accumulate y[thread0].0, v0",
    );
    let kernel = optimise(&kernel, &[]);
    round_trip(&kernel);
    round_trip(&dual(&kernel, &[true, false], true).unwrap().function);
    for state in [LoopState::Growing, LoopState::Bounded] {
        let derivative = differentiate(&kernel, &[true, false], state).unwrap();
        assert!(derivative.adjoint.body.any(&|op| matches!(op, Op::Restore { .. })));
        for function in [derivative.recorded, derivative.adjoint] {
            let copy = round_trip(&function);
            round_trip(&lower(&copy, Products::Exact, Features::default()).function);
        }
    }
}

/// A builder for a kernel whose parameters have these names and types.
fn with_params(params: impl IntoIterator<Item = (String, Scalar)>) -> Builder {
    let mut signature = Signature::new("test", 0, "test.rs", 1);
    signature.params.extend(params.into_iter().map(|(name, ty)| ParamDecl { name, ty }));
    signature.formats.push(Arc::new(|_| String::new()));
    Builder::new(Arc::new(signature))
}

#[test]
fn every_primitive_round_trips() {
    let mut all = primitives();
    all.extend([Prim::Scale, Prim::WithSlope].map(|prim| (prim, vec![Scalar::F64; 2])));
    for half in [Scalar::F16, Scalar::BF16] {
        all.extend([Prim::RoundTo(half), Prim::ToHalf(half)].map(|prim| (prim, vec![Scalar::F32])));
        all.push((Prim::FromHalf(half), vec![Scalar::U16]));
    }
    let prims = |function: &Function| -> Vec<_> {
        function.values.iter().filter_map(|value| Some(function.values.prim(value)?.0)).collect()
    };
    for (prim, types) in all {
        let mut build = with_params(types.into_iter().map(|ty| ("a".to_owned(), ty)));
        let args: Vec<_> = build.signature.params.keys().map(|param| build.param(param)).collect();
        build.prim(prim, &args);
        let function = build.finish();
        assert_eq!(prims(&round_trip(&function)), prims(&function));
    }
}

#[test]
fn constants_keep_their_types_and_bits() {
    let mut rng = fastrand::Rng::with_seed(1);
    let specials = [0x7f80_0000, 0x7f80_0001, 0x7fc0_0000, 0xffc0_0000, 0x7ff8 << 48, 0xfff << 52];
    let mut patterns = [&specials[..], &[0, 1, 1 << 31, 1 << 63, u64::MAX]].concat();
    patterns.extend((0..200).map(|_| rng.u64(..)));
    let typed = |ty| patterns.iter().map(move |&bits| Const::from_bits(ty, bits));
    let constants: Vec<_> = SCALARS.into_iter().flat_map(typed).collect();
    let mut build = with_params([]);
    let values = constants.iter().map(|&constant| build.constant(constant)).collect();
    build.print(0, values);
    let copy = round_trip(&build.finish());
    let operands = copy.body.insts[0].op.operands(&copy.values);
    let found: Vec<_> = operands.iter().map(|&it| copy.values.constant(it).unwrap()).collect();
    assert_eq!(found, constants);
}

#[test]
fn any_name_round_trips() {
    let names =
        ["x", "x", "x#2", "", "v0", "thread0", "true", "inf_f32", "1", "é\u{301}", "a\"\n\\", "}"];
    let mut signature = Signature::new("a b", 1, "test.rs", 1);
    let arrays = names.map(|name| signature.add_array(name, Element::scalar(Scalar::U8), 1));
    let params =
        names.map(|name| signature.params.push(ParamDecl { name: name.into(), ty: Scalar::U8 }));
    let mut build = Builder::new(Arc::new(signature));
    let thread = build.thread()[0];
    for (array, param) in arrays.into_iter().zip(params) {
        let value = build.param(param);
        build.store(at(array, thread), value);
    }
    let never = build.bool(false);
    build.check(never, Fault::Message(names.concat().into()), []);
    let copy = round_trip(&build.finish());
    let written = copy.body.insts.iter().filter_map(|inst| Some(inst.op.written()?.array));
    assert_eq!(written.collect::<Vec<_>>(), arrays);
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let error = |from: &str, to: &str| {
        assert!(EVERYTHING.contains(from), "{from}");
        EVERYTHING.replacen(from, to, 1).parse::<Function>().err().unwrap().to_string()
    };
    assert_eq!(
        error("rank 2", "rank two"),
        "line 1: expected a whole number in range, found `two`"
    );
    assert_eq!(error("param len", "param n"), "line 5: the parameter n is declared twice");
    assert_eq!(error("x[n, grid1]", "x[n, m]"), "line 9: there is no parameter m");
    assert_eq!(error("trail1 =", "trail2 ="), "line 15: expected `trail1`, found `trail2`");
    assert_eq!(error("\"a.rs\"", "\"a.rs"), "line 17: a quote is not closed");
    assert_eq!(error("= lt", "= less"), "line 19: `less` is not an instruction with a result");
    assert_eq!(error("v2: f32", "v1: f32"), "line 26: v1 is defined twice");
    assert_eq!(error("cast v3", "cast v3 v3"), "line 28: expected the end of the line, found `v3`");
    assert_eq!(error("accumulate x#2", "accumulate x#3"), "line 29: there is no array x#3");
    assert!(error("2_u8", "256_u8").starts_with("line 13: expected a constant that fits its type"));
    assert_eq!(error("v7)\n}", "v7)"), "line 50: the text ends too early");
    assert_eq!(error("v7)\n}", "v7)\n}\n}"), "line 52: expected the end of the text, found `}`");
}

#[test]
fn damaged_text_is_an_error_or_a_function_that_prints() {
    let mut rng = fastrand::Rng::with_seed(1);
    let is_break = |c: char| !c.is_ascii_alphabetic();
    let pieces: Vec<_> = EVERYTHING.split_inclusive(is_break).collect();
    let extremes = ["4294967295", "18446744073709551615", "é", "\\", "f16", "bool", "-", ""];
    let mut accepted = 0;
    for _ in 0..5000 {
        let mut damaged = pieces.clone();
        let position = rng.usize(..pieces.len());
        match rng.usize(..8) {
            0 => damaged.truncate(position),
            1..4 => damaged[position] = rng.choice(extremes).unwrap(),
            _ => damaged[position] = rng.choice(&pieces).unwrap(),
        }
        let text = damaged.concat();
        match text.parse::<Function>() {
            Ok(function) => {
                round_trip(&function);
                accepted += 1;
            }
            Err(error) => assert!((1..=text.lines().count().max(1)).contains(&error.line)),
        }
    }
    assert!(accepted > 50, "{accepted}");
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| {
        let body = "if true {\n".repeat(depth) + &"}\n".repeat(depth);
        format!("kernel deep rank 0 at \"a.rs\":1 {{\n{body}}}").parse::<Function>()
    };
    assert_eq!(nested(3000).unwrap().to_string().lines().count(), 6002);
    let error = nested(100_000).err().unwrap();
    assert_eq!(error.to_string(), "line 3003: blocks nest more than 3000 deep");
}
