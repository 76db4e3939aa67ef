//! Every primitive and every shape of memory access compiles for other processors.

use wp_codegen::cpu::{CpuKernel, Target};
use wp_codegen::ir::{Address, Element, Function, Leaf, Prim, Scalar};
use wp_codegen::lower::Products;
use wp_codegen::simd::Version;

use crate::{SCALARS, at, function, primitives};

fn compile_everywhere(function: &Function) {
    for (triple, last) in [("aarch64-unknown-linux-gnu", "ret"), ("x86_64-pc-windows-msvc", "retq")]
    {
        let kernel = CpuKernel::new(function, Products::Exact, Target::named(triple).unwrap());
        for version in [Version::Interior, Version::Edge] {
            assert!(
                kernel
                    .assembly(version)
                    .unwrap_or_else(|error| panic!("{triple}: {error}"))
                    .contains(last)
            );
        }
    }
}

#[test]
fn every_primitive_compiles() {
    let leaves = SCALARS.iter().enumerate().map(|(k, &ty)| Leaf { offset: 8 * k, ty }).collect();
    let element = Element { size: 8 * SCALARS.len(), leaves };
    let leaf = |ty| SCALARS.iter().position(|&other| other == ty).unwrap();
    for batch in primitives().chunks(40) {
        compile_everywhere(&function(&element, |build, i, [x, y]| {
            let zero = build.index(0);
            for ((prim, types), index) in batch.iter().flat_map(|case| [(case, i), (case, zero)]) {
                let args: Vec<_> = types
                    .iter()
                    .map(|&ty| build.load(Address { leaf: leaf(ty), ..at(x, index) }))
                    .collect();
                let result = build.prim(*prim, &args);
                build.store(Address { leaf: leaf(build.ty(result)), ..at(y, index) }, result);
            }
        }));
    }
}

#[test]
fn every_access_compiles() {
    for (ty, width) in [Scalar::F32, Scalar::F64, Scalar::I16]
        .into_iter()
        .flat_map(|ty| (1..6).map(move |width| (ty, width)))
    {
        let leaves = (0..width).map(|k| Leaf { offset: k * ty.bytes(), ty }).collect();
        compile_everywhere(&function(
            &Element { size: width * ty.bytes(), leaves },
            |build, i, [x, y]| {
                let (zero, scattered) = (build.index(0), build.prim(Prim::Mul, &[i, i]));
                for index in [i, zero, scattered] {
                    for leaf in 0..width {
                        let value = build.load(Address { leaf, ..at(x, index) });
                        build.accumulate(Address { leaf, ..at(y, index) }, value);
                    }
                }
            },
        ));
    }
}
