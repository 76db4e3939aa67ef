//! Sparse matrices and solvers.

use wp::Result;
use wp::prelude::*;
use wp::sparse::{Solver, SparseMatrix};

use crate::support::{array, assert_array, assert_close, assert_error, random};

type A = Array<f64>;

/// The matrix with these three diagonals.
fn banded(below: &A, diagonal: &A, above: &A) -> Result<SparseMatrix<f64>> {
    let n = diagonal.len();
    let [rows, columns] = [[1..n, 0..n, 0..n - 1], [0..n - 1, 0..n, 1..n]]
        .map(|ranges| array(&ranges.into_iter().flatten().collect::<Vec<_>>()));
    SparseMatrix::from_triplets(
        [n, n],
        &rows,
        &columns,
        &A::concatenate(&[below, diagonal, above], 0)?,
    )
}

fn laplacian(n: usize) -> Result<SparseMatrix<f64>> {
    banded(&A::full(n - 1, -1.0)?, &A::full(n, 2.0)?, &A::full(n - 1, -1.0)?)
}

#[test]
fn triplets_add_up_and_multiply() -> Result<()> {
    let block = Mat22::from_rows([Vec2::new(1.0, 2.0), Vec2::new(3.0, 4.0)]);
    let (rows, columns, x) =
        (array(&[2, 0, 2]), array(&[1, 0, 1]), array(&[Vec2::new(1.0, 0.0), Vec2::new(0.0, 1.0)]));
    let a = SparseMatrix::from_triplets([3, 2], &rows, &columns, &array(&[block; 3]))?;
    assert_eq!(a.places()?, [[0, 0], [2, 1]]);
    assert_array(a.mul_vector(&x)?.components(), &[3, 2], &[1, 3, 0, 0, 4, 8]);
    assert_array(
        a.transpose()?.matmul(&a)?.mul_vector(&x)?.components(),
        &[2, 2],
        &[10, 14, 56, 80],
    );
    assert_error(a.mul_vector(&Array::<f32>::ones(3)?), &["mul_vector", "4 columns", "3 numbers"]);
    assert_error(
        SparseMatrix::from_triplets([2, 2], &rows, &columns, &A::ones(3)?),
        &["triplet 0", "[2, 1]", "[2, 2]"],
    );
    Ok(())
}

#[test]
fn a_product_is_that_of_the_dense_matrices_and_has_derivatives() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut indices = |extent| array(&[(); 24].map(|()| rng.usize(..extent)));
    let shapes = [[9, 7], [7, 11]];
    let places = shapes.map(|shape| shape.map(&mut indices));
    let factor = |k: usize, values: &A| {
        SparseMatrix::from_triplets(shapes[k], &places[k][0], &places[k][1], values)
    };
    let product = |x: &[A]| factor(0, &x[0])?.matmul(&factor(1, &x[1])?);
    let dense = |matrix: SparseMatrix<f64>| {
        let [rows, columns] = matrix.shape();
        let mut numbers = vec![0.0; rows * columns];
        let places = matrix.places()?;
        assert!(places.is_sorted_by(|a, b| a < b));
        for ([row, column], value) in
            places.into_iter().zip(matrix.blocks().components()?.to_vec()?)
        {
            numbers[row as usize * columns + column as usize] = value;
        }
        array(&numbers).reshape([rows, columns])
    };
    let values = [0, 1].map(|seed| array(&random(24, seed)));
    let want = dense(factor(0, &values[0])?)?.matmul(&dense(factor(1, &values[1])?)?)?;
    assert_close(&dense(product(&values)?)?.to_vec()?, &want.to_vec()?, 1e-14);
    wp::gradcheck(|x| product(x)?.blocks().components(), &values.each_ref(), 2)?;

    let none = array::<u32>(&[]);
    let empty = SparseMatrix::from_triplets([7, 0], &none, &none, &A::zeros(0)?)?;
    assert_eq!(factor(0, &values[0])?.matmul(&empty)?.blocks().len(), 0);
    Ok(())
}

#[test]
fn both_methods_solve_poissons_equation() -> Result<()> {
    let (n, b) = (50, A::ones(50)?);
    let want: Vec<_> = (1..=n).map(|i| (i * (n + 1 - i)) as f64 / 2.0).collect();
    for solver in [Solver::cg(), Solver::bicgstab()] {
        let (matrix, solution) = (laplacian(n)?, solver.solve(laplacian(n)?, &b)?);
        assert_close(&solution.x.to_vec()?, &want, 1e-9);
        assert_close(
            &solver.solve(move |x: &A| matrix.mul_vector(x), &b)?.x.to_vec()?,
            &want,
            1e-9,
        );
        assert_eq!(solver.clone().start(&array(&want)).solve(laplacian(n)?, &b)?.iterations, 0);
        assert_array(Ok(solver.solve(laplacian(n)?, &b.zeros_like()?)?.x), &[n], &[0; 50]);
        assert_error(
            solver.iterations(3).solve(laplacian(n)?, &b),
            &["did not converge", "3 iterations"],
        );
    }
    assert_error(Solver::cg().solve(|x: &A| x.zeros_like(), &b), &["did not converge"]);
    Ok(())
}

#[test]
fn solves_have_implicit_derivatives() -> Result<()> {
    let inputs = [
        array(&random(4, 0)),
        array(&random(5, 1)).add(4.0)?,
        array(&random(4, 2)),
        array(&random(5, 3)),
    ];
    let unsymmetric =
        |x: &[A]| Ok(Solver::bicgstab().solve(banded(&x[0], &x[1], &x[2])?, &x[3])?.x);
    let symmetric = |x: &[A]| {
        let (coupling, diagonal) = (banded(&x[0], &x[1].zeros_like()?, &x[0])?, x[1].clone());
        Ok(Solver::cg().solve(move |v: &A| coupling.mul_vector(v)? + v.mul(&diagonal)?, &x[3])?.x)
    };
    for solve in [&unsymmetric as &dyn Fn(&[A]) -> Result<A>, &symmetric] {
        wp::gradcheck(solve, &inputs.each_ref(), 1)?;
        let f = |x: [A; 4]| solve(&x)?.square()?.sum();
        let gradients = wp::value_and_gradient(f, &inputs)?.1;
        let slope =
            gradients.iter().zip(&inputs).map(|(g, x)| g.dot(x)?.item()).sum::<Result<f64>>()?;
        assert_close(&[wp::jvp(f, &inputs, &inputs)?.1.item()?], &[slope], 1e-10);
        assert_error(wp::hvp(f, &inputs, &inputs), &["solve", "second"]);
    }
    Ok(())
}
