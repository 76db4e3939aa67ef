//! Determinants, inverses and linear solves of small matrices.

use super::{Matrix, Vector};
use crate::{Float, Signed, func};

#[func]
impl<T: Signed, const N: usize> Matrix<T, N, N> {
    /// The determinant.
    pub fn determinant(self) -> T {
        if N <= 4 {
            return self[0].dot(self.small_adjugate().col(0));
        }
        let (determinant, is_integer) =
            (determinant(self.cast::<f64>()), T::from_f64(0.5) == T::ZERO);
        T::from_f64(if is_integer { determinant.round() } else { determinant })
    }

    fn small_adjugate(self) -> Self {
        match N {
            2 => self.resize::<2, 2>().adjugate().resize(),
            3 => self.resize::<3, 3>().adjugate().resize(),
            4 => self.resize::<4, 4>().adjugate().resize(),
            _ => Self::IDENTITY,
        }
    }
}

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    /// The inverse. That of a singular matrix is not finite.
    pub fn inverse(self) -> Self {
        if N <= 4 {
            self.small_adjugate() * self.determinant().recip()
        } else {
            self.solve_many(Self::IDENTITY)
        }
    }

    /// The `x` for which `self * x` is `b`, by LU decomposition with partial pivoting.
    pub fn solve(self, b: Vector<T, N>) -> Vector<T, N> {
        self.solve_many(Matrix::from_cols([b])).col(0)
    }

    /// The same for each column of `b`.
    pub fn solve_many<const C: usize>(self, b: Matrix<T, N, C>) -> Matrix<T, N, C> {
        let (mut a, mut b) = (self, b);
        eliminate(&mut a, &mut b);
        substitute(a, b)
    }

    /// The lower triangular `l` for which `l * l.transpose()` is this symmetric matrix. It is not
    /// finite unless the matrix is positive definite.
    pub fn cholesky(self) -> Self {
        let mut lower = Self::ZERO;
        for c in 0..N {
            for r in c..N {
                let mut rest = (self[[r, c]] + self[[c, r]]) * T::from_f64(0.5);
                for k in 0..c {
                    rest -= lower[[r, k]] * lower[[c, k]];
                }
                lower[[r, c]] = if r == c { rest.sqrt() } else { rest * lower[[c, c]].recip() };
            }
        }
        lower
    }

    /// The `x` for which `self * x` is `b`, where the matrix is symmetric and positive definite.
    pub fn cholesky_solve(self, mut b: Vector<T, N>) -> Vector<T, N> {
        let lower = self.cholesky();
        for r in 0..N {
            for k in 0..r {
                b[r] -= lower[[r, k]] * b[k];
            }
            b[r] *= lower[[r, r]].recip();
        }
        substitute(lower.transpose(), Matrix::from_cols([b])).col(0)
    }
}

/// Solves with an upper triangular matrix.
#[func]
pub(super) fn substitute<T: Float, const N: usize, const C: usize>(
    upper: Matrix<T, N, N>,
    mut b: Matrix<T, N, C>,
) -> Matrix<T, N, C> {
    for r in (0..N).rev() {
        for k in r + 1..N {
            b[r] -= b[k] * upper[[r, k]];
        }
        b[r] *= upper[[r, r]].recip();
    }
    b
}

/// Makes `a` upper triangular, doing the same to `b`. Returns the sign of the exchanges of rows.
#[func]
fn eliminate<T: Float, const N: usize, const C: usize>(
    a: &mut Matrix<T, N, N>,
    b: &mut Matrix<T, N, C>,
) -> T {
    let mut sign = T::ONE;
    for k in 0..N {
        for r in k + 1..N {
            if a[[r, k]].abs() > a[[k, k]].abs() {
                (a[k], a[r], b[k], b[r], sign) = (a[r], a[k], b[r], b[k], -sign);
            }
        }
        let inverse = if a[[k, k]] == T::ZERO { T::ZERO } else { a[[k, k]].recip() };
        for r in k + 1..N {
            let factor = a[[r, k]] * inverse;
            a[r] -= a[k] * factor;
            b[r] -= b[k] * factor;
        }
    }
    sign
}

#[func(derivative = determinant_slope)]
fn determinant<const N: usize>(mut a: Matrix<f64, N, N>) -> f64 {
    let mut nothing = Matrix::<f64, N, 0>::ZERO;
    eliminate(&mut a, &mut nothing) * a.diagonal().element_product()
}

/// Singular values give the cofactors of a singular matrix too, which elimination does not.
#[func]
fn determinant_slope<const N: usize>(a: Matrix<f64, N, N>, _: f64, da: Matrix<f64, N, N>) -> f64 {
    let (u, values, v) = a.signed_svd();
    let others = Vector::from_fn(|k| {
        Vector::<f64, N>::from_fn(|j| if j == k { 1.0 } else { values[j] }).element_product()
    });
    (u * Matrix::from_diagonal(others) * v.transpose()).ddot(da)
}
