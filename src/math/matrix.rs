//! Matrices of any size.

use std::ops::{Index, IndexMut, Mul, MulAssign};

use super::componentwise::componentwise;
use super::{Quaternion, Vector};
use crate::{Float, Scalar, Signed, bf16, f16, func};

/// `R` rows of `C` numbers, packed in row-major order.
///
/// `m[[r, c]]` is an entry and `m[r]` a row. `*` with a matrix or a vector is the matrix product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Matrix<T, const R: usize, const C: usize>(pub(crate) [Vector<T, C>; R]);

componentwise!(Matrix<T, R, C> of [Vector<T, C>; R]);

#[func]
impl<T: Scalar, const R: usize, const C: usize> Matrix<T, R, C> {
    /// Every entry is zero.
    pub const ZERO: Self = Self([Vector::ZERO; R]);

    /// The matrix with these rows.
    pub const fn from_rows(rows: [Vector<T, C>; R]) -> Self {
        Self(rows)
    }

    /// The matrix with these columns.
    pub fn from_cols(cols: [Vector<T, R>; C]) -> Self {
        Matrix(cols).transpose()
    }

    /// The matrix whose entry `[r, c]` is `entry(r, c)`.
    pub fn from_fn(mut entry: impl FnMut(usize, usize) -> T) -> Self {
        Self(std::array::from_fn(|r| Vector::from_fn(|c| entry(r, c))))
    }

    /// `change` of each entry.
    pub fn map<U: Scalar>(self, mut change: impl FnMut(T) -> U) -> Matrix<U, R, C> {
        Matrix::from_fn(|r, c| change(self[[r, c]]))
    }

    /// Each entry `as U`.
    pub fn cast<U: Scalar>(self) -> Matrix<U, R, C> {
        self.map(|entry| entry.cast_to())
    }

    /// The top left corner of the matrix, or the matrix in that corner of one of zeros.
    pub fn resize<const ROWS: usize, const COLS: usize>(self) -> Matrix<T, ROWS, COLS> {
        Matrix::from_fn(|r, c| if r < R && c < C { self[[r, c]] } else { T::ZERO })
    }

    /// The products of matching entries.
    pub fn mul_entries(self, other: Self) -> Self {
        Self::from_fn(|r, c| self[[r, c]] * other[[r, c]])
    }

    /// The quotients of matching entries.
    pub fn div_entries(self, other: Self) -> Self {
        Self::from_fn(|r, c| self[[r, c]] / other[[r, c]])
    }

    /// Replaces column `c`.
    pub fn set_col(&mut self, c: usize, col: Vector<T, R>) {
        for r in 0..R {
            self[[r, c]] = col[r];
        }
    }

    /// Row `r`.
    pub fn row(self, r: usize) -> Vector<T, C> {
        self.0[r]
    }

    /// Column `c`.
    pub fn col(self, c: usize) -> Vector<T, R> {
        let mut col = Vector::<T, R>::ZERO;
        for r in 0..R {
            col[r] = self[[r, c]];
        }
        col
    }

    /// The matrix whose rows are this one's columns.
    pub fn transpose(self) -> Matrix<T, C, R> {
        let mut transposed = Matrix::<T, C, R>::ZERO;
        for c in 0..C {
            transposed[c] = self.col(c);
        }
        transposed
    }

    /// The sum of the products of matching entries.
    pub fn ddot(self, other: Self) -> T {
        let mut sum = self[0].dot(other[0]);
        for r in 1..R {
            sum += self[r].dot(other[r]);
        }
        sum
    }
}

#[func]
impl<T: Scalar, const N: usize> Matrix<T, N, N> {
    /// Ones on the diagonal, and zeros elsewhere.
    pub const IDENTITY: Self = {
        let (mut identity, mut k) = (Self::ZERO, 0);
        while k < N {
            identity.0[k].0[k] = T::ONE;
            k += 1;
        }
        identity
    };

    /// The matrix with this diagonal, and zeros elsewhere.
    pub fn from_diagonal(diagonal: Vector<T, N>) -> Self {
        let mut matrix = Self::ZERO;
        for k in 0..N {
            matrix[[k, k]] = diagonal[k];
        }
        matrix
    }

    /// The entries on the diagonal.
    pub fn diagonal(self) -> Vector<T, N> {
        let mut diagonal = Vector::<T, N>::ZERO;
        for k in 0..N {
            diagonal[k] = self[[k, k]];
        }
        diagonal
    }

    /// The sum of the diagonal.
    pub fn trace(self) -> T {
        self.diagonal().element_sum()
    }
}

#[func]
impl<T: Signed> Matrix<T, 2, 2> {
    /// The transpose of the matrix of cofactors: the inverse times the determinant.
    pub fn adjugate(self) -> Self {
        let [a, b] = self.0;
        Self([Vector([b.y, -a.y]), Vector([-b.x, a.x])])
    }
}

#[func]
impl<T: Signed> Matrix<T, 3, 3> {
    /// The transpose of the matrix of cofactors: the inverse times the determinant.
    pub fn adjugate(self) -> Self {
        let [a, b, c] = self.0;
        Self::from_cols([b.cross(c), c.cross(a), a.cross(b)])
    }

    /// The matrix that multiplies a vector as `v.cross(..)` does.
    pub fn skew(v: Vector<T, 3>) -> Self {
        let zero = T::ZERO;
        Self([Vector([zero, -v.z, v.y]), Vector([v.z, zero, -v.x]), Vector([-v.y, v.x, zero])])
    }
}

#[func]
impl<T: Signed> Matrix<T, 4, 4> {
    /// The transpose of the matrix of cofactors: the inverse times the determinant.
    pub fn adjugate(self) -> Self {
        let [a, b, c, d] = self.0;
        Self::from_cols([cross4(b, c, d), -cross4(a, c, d), cross4(d, a, b), -cross4(c, a, b)])
    }
}

/// The vector whose dot product with any `v` is the determinant of the rows `v`, `a`, `b`, `c`.
#[func]
fn cross4<T: Signed>(a: Vector<T, 4>, b: Vector<T, 4>, c: Vector<T, 4>) -> Vector<T, 4> {
    let (a3, b3, c3) = (a.truncate(), b.truncate(), c.truncate());
    let (normal, moment) = (b3.cross(c3), b3 * c.w - c3 * b.w);
    (a3.cross(moment) + normal * a.w).extend(-a3.dot(normal))
}

#[func]
impl<T: Float> Matrix<T, 3, 3> {
    /// The matrix of the rotation by a unit quaternion.
    pub fn from_quat(rotation: Quaternion<T>) -> Self {
        let [x, y, z] = Self::IDENTITY.0;
        Self::from_cols([rotation.rotate(x), rotation.rotate(y), rotation.rotate(z)])
    }
}

#[func]
impl<T: Scalar, const R: usize, const C: usize> Mul<Vector<T, C>> for Matrix<T, R, C> {
    type Output = Vector<T, R>;

    fn mul(self, vector: Vector<T, C>) -> Vector<T, R> {
        let mut product = Vector::<T, R>::ZERO;
        for r in 0..R {
            product[r] = self[r].dot(vector);
        }
        product
    }
}

/// A vector on the left is a row.
#[func]
impl<T: Scalar, const R: usize, const C: usize> Mul<Matrix<T, R, C>> for Vector<T, R> {
    type Output = Vector<T, C>;

    fn mul(self, matrix: Matrix<T, R, C>) -> Vector<T, C> {
        matrix.transpose() * self
    }
}

#[func]
impl<T: Scalar, const R: usize, const K: usize, const C: usize> Mul<Matrix<T, K, C>>
    for Matrix<T, R, K>
{
    type Output = Matrix<T, R, C>;

    fn mul(self, other: Matrix<T, K, C>) -> Matrix<T, R, C> {
        let (mut product, transposed) = (Matrix::<T, R, C>::ZERO, other.transpose());
        for r in 0..R {
            product[r] = transposed * self[r];
        }
        product
    }
}

#[func]
impl<T: Scalar, const R: usize, const C: usize> MulAssign<Matrix<T, C, C>> for Matrix<T, R, C> {
    fn mul_assign(&mut self, other: Matrix<T, C, C>) {
        *self = *self * other;
    }
}

impl<T, const R: usize, const C: usize> Index<[usize; 2]> for Matrix<T, R, C> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, [r, c]: [usize; 2]) -> &T {
        &self.0[r][c]
    }
}

impl<T, const R: usize, const C: usize> IndexMut<[usize; 2]> for Matrix<T, R, C> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, [r, c]: [usize; 2]) -> &mut T {
        &mut self.0[r][c]
    }
}
