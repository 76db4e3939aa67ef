//! Folding never changes a result.

use wp_codegen::ir::{Builder, Const, Def, Prim, Scalar, Value};

use crate::{SCALARS, awkward, of_floats, primitives};

fn evaluate(build: &Builder, value: Value, unknowns: &[(Value, Const)]) -> Const {
    match build.values().def(value) {
        Def::Const(constant) => *constant,
        Def::Prim(prim, args) => {
            prim.eval(&args.iter().map(|&arg| evaluate(build, arg, unknowns)).collect::<Vec<_>>())
        }
        _ => unknowns.iter().find(|(unknown, _)| *unknown == value).unwrap().1,
    }
}

#[test]
fn folded_expressions_keep_their_values() {
    // These may differ in the sign of a zero, or expose the sign or payload of a NaN.
    let is_exact = |prim| {
        !matches!(prim, Prim::AbsorbingMul | Prim::Bitcast(_) | Prim::Copysign | Prim::Math(_))
    };
    let primitives: Vec<_> = primitives().into_iter().filter(|&(prim, _)| is_exact(prim)).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        of_floats(|build, _, _| {
            let focus = rng.choice(SCALARS).unwrap();
            let unknowns = SCALARS
                .map(|ty| (build.journal_read(ty, Value::from_u32(0)), awkward(ty, &mut rng)));
            let mut known = unknowns.to_vec();
            known.extend(
                [focus, focus, Scalar::Bool]
                    .map(|ty| awkward(ty, &mut rng))
                    .map(|c| (build.constant(c), c)),
            );
            let relevant: Vec<_> = primitives
                .iter()
                .filter(|(prim, types)| types.contains(&focus) || *prim == Prim::Cast(focus))
                .collect();
            for _ in 0..30 {
                let (prim, types) = rng.choice(&relevant).unwrap();
                let pick = |ty: &Scalar| {
                    **rng
                        .choice(&known.iter().filter(|(_, c)| c.ty() == *ty).collect::<Vec<_>>())
                        .unwrap()
                };
                let (args, constants): (Vec<_>, Vec<_>) = types.iter().map(pick).unzip();
                let (value, want) = (build.prim(*prim, &args), prim.eval(&constants));
                let got = evaluate(build, value, &unknowns);
                assert_eq!(got.to_string(), want.to_string(), "{prim} of {constants:?}");
                known.push((value, want));
            }
        });
    }
}
