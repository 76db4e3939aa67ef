//! Orthogonal decompositions of small matrices: QR, symmetric eigen, singular value and polar.
//!
//! They are computed by plane rotations, and have their derivatives from perturbation theory. Where
//! two values coincide, the vectors are not unique and have no derivative: the term that divides by
//! their gap is left out, so gradients stay finite. The values, [`Matrix::polar`] and the `map_`
//! methods are smooth there, and their gradients are right.

use super::solve::substitute;
use super::{Matrix, Vector};
use crate::{Float, detach, func, with_derivative_of};

/// Jacobi's method converges quadratically, so only input that is not finite comes near this.
const MOST_SWEEPS: usize = 24;

type Square<T, const N: usize> = Matrix<T, N, N>;
type Qr<T, const R: usize, const C: usize> = (Matrix<T, R, C>, Square<T, C>);
type Eigen<T, const N: usize> = (Vector<T, N>, Square<T, N>);
type Svd<T, const R: usize, const C: usize> = (Matrix<T, R, C>, Vector<T, C>, Square<T, C>);

#[func]
impl<T: Float, const R: usize, const C: usize> Matrix<T, R, C> {
    /// `(q, r)` with `self = q * r`: orthonormal columns, and an upper triangle whose diagonal is
    /// not negative. The matrix has at least as many rows as columns.
    pub fn qr(self) -> Qr<T, R, C> {
        let (mut q, mut r) = rotate_to_triangle(self);
        let sign = T::ONE.copysign(r[[C - 1, C - 1]]);
        q.set_col(C - 1, q.col(C - 1) * sign);
        r[[C - 1, C - 1]] *= sign;
        (q, r)
    }

    /// `(u, s, v)` with `self = u * diag(s) * vᵀ`: orthonormal columns, and values that descend and
    /// are not negative. The matrix has at least as many rows as columns.
    pub fn svd(self) -> Svd<T, R, C> {
        let (mut u, mut values, v) = signed_svd(self);
        let sign = T::ONE.copysign(values[C - 1]);
        u.set_col(C - 1, u.col(C - 1) * sign);
        values[C - 1] *= sign;
        (u, values, v)
    }

    /// `u * diag(change(s)) * vᵀ`, with a gradient that is right at repeated singular values too.
    pub fn map_singular_values(self, change: impl Fn(T) -> T) -> Self {
        map_spectrum(self, detach(self).svd(), change)
    }

    fn largest_entry(self) -> T {
        Vector::<T, R>::from_fn(|r| self[r].abs().max_element()).max_element().max(T::MIN_POSITIVE)
    }

    /// Turns rows `p` and `q` by the angle with this cosine and sine.
    fn turn_rows(&mut self, p: usize, q: usize, (cos, sin): (T, T)) {
        (self[p], self[q]) = (self[p] * cos - self[q] * sin, self[p] * sin + self[q] * cos);
    }

    /// Exchanges two rows by a quarter turn, which keeps the determinant.
    fn exchange_rows(&mut self, p: usize, q: usize) {
        (self[p], self[q]) = (self[q], -self[p]);
    }
}

#[func]
impl<T: Float, const N: usize> Square<T, N> {
    /// [`Self::svd`] with `u` and `v` rotations. The last value has the sign of the determinant.
    pub fn signed_svd(self) -> Svd<T, N, N> {
        signed_svd(self)
    }

    /// `(rotation, stretch)` with `self = rotation * stretch`: the nearest rotation, and a symmetric
    /// matrix, which has a negative eigenvalue if the determinant is negative.
    pub fn polar(self) -> (Self, Self) {
        let rotation = map_spectrum(self, signed_svd(detach(self)), |_| T::ONE);
        (rotation, (rotation.transpose() * self).symmetric_part())
    }

    /// `(values, vectors)` of the symmetric part: descending eigenvalues, and a rotation whose columns
    /// are their eigenvectors.
    pub fn symmetric_eigen(self) -> Eigen<T, N> {
        symmetric_eigen(self.symmetric_part())
    }

    /// The symmetric part with `change` applied to its eigenvalues, such as its logarithm or root.
    /// The gradient is right at repeated eigenvalues too.
    pub fn map_eigenvalues(self, change: impl Fn(T) -> T) -> Self {
        let (values, vectors) = detach(self).symmetric_eigen();
        map_spectrum(self.symmetric_part(), (vectors, values, vectors), change).symmetric_part()
    }

    /// The mean of the matrix and its transpose.
    pub fn symmetric_part(self) -> Self {
        Self::from_fn(|r, c| {
            if r == c { self[[r, c]] } else { (self[[r, c]] + self[[c, r]]) * T::from_f64(0.5) }
        })
    }
}

/// The turn that clears `off` from the symmetric matrix with this diagonal.
#[func]
fn jacobi_turn<T: Float>(first: T, second: T, off: T) -> (T, T) {
    let half_gap = (second - first) * T::from_f64(0.5);
    let run = half_gap.abs() + (half_gap * half_gap + off * off).sqrt();
    unit(run.max(off.abs()), off * T::ONE.copysign(half_gap))
}

/// The cosine and sine of the direction `(x, y)`, or of zero if that is too short to have one.
#[func]
fn unit<T: Float>(x: T, y: T) -> (T, T) {
    let square = x * x + y * y;
    let inverse = square.max(T::MIN_POSITIVE).sqrt().recip();
    if square < T::MIN_POSITIVE { (T::ONE, T::ZERO) } else { (x * inverse, y * inverse) }
}

/// `1 / x`, or zero if `x` is lost in the rounding of numbers of size `scale`.
#[func]
fn recip_or_zero<T: Float>(x: T, scale: T) -> T {
    if x.abs() <= scale * T::EPSILON * T::from_f64(8.0) { T::ZERO } else { x.recip() }
}

/// QR by Givens rotations. Only a square matrix leaves its last diagonal entry negative.
#[func(derivative = qr_slope)]
fn rotate_to_triangle<T: Float, const R: usize, const C: usize>(a: Matrix<T, R, C>) -> Qr<T, R, C> {
    const { assert!(R >= C, "the matrix has more columns than rows; decompose its transpose") };
    let scale = a.largest_entry();
    let (mut upper, mut turns) = (a * scale.recip(), Square::<T, R>::IDENTITY);
    for c in 0..C {
        for r in c + 1..R {
            let turn = unit(upper[[c, c]], -upper[[r, c]]);
            upper.turn_rows(c, r, turn);
            turns.turn_rows(c, r, turn);
        }
    }
    (
        turns.transpose().resize(),
        Matrix::from_fn(|r, c| if r <= c { upper[[r, c]] * scale } else { T::ZERO }),
    )
}

#[func]
fn qr_slope<T: Float, const R: usize, const C: usize>(
    _: Matrix<T, R, C>,
    (q, r): Qr<T, R, C>,
    da: Matrix<T, R, C>,
) -> Qr<T, R, C> {
    let moved = da * substitute(r, Matrix::IDENTITY);
    let within = q.transpose() * moved;
    let upper = Matrix::from_fn(|j, k| match () {
        () if j < k => within[[j, k]] + within[[k, j]],
        () if j == k => within[[j, j]],
        () => T::ZERO,
    });
    (moved - q * upper, upper * r)
}

#[func(derivative = eigen_slope)]
fn symmetric_eigen<T: Float, const N: usize>(a: Square<T, N>) -> Eigen<T, N> {
    let scale = a.largest_entry();
    let (mut a, mut rows) = (a * scale.recip(), Square::<T, N>::IDENTITY);
    for _ in 0..MOST_SWEEPS {
        let mut largest = T::ZERO;
        for p in 0..N {
            for q in p + 1..N {
                let turn = jacobi_turn(a[[p, p]], a[[q, q]], a[[p, q]]);
                a.turn_rows(p, q, turn);
                a = a.transpose();
                a.turn_rows(p, q, turn);
                a = Matrix::from_fn(|r, c| {
                    if (r, c) == (p, q) || (r, c) == (q, p) {
                        T::ZERO
                    } else {
                        a[[r.min(c), r.max(c)]]
                    }
                });
                rows.turn_rows(p, q, turn);
            }
        }
        for p in 0..N {
            for q in p + 1..N {
                largest = largest.max(a[[p, q]].abs());
            }
        }
        if largest <= T::EPSILON {
            break;
        }
    }
    let mut values = a.diagonal() * scale;
    for p in 0..N {
        for q in p + 1..N {
            if values[p] < values[q] {
                (values[p], values[q]) = (values[q], values[p]);
                rows.exchange_rows(p, q);
            }
        }
    }
    (values, rows.transpose())
}

#[func]
fn eigen_slope<T: Float, const N: usize>(
    _: Square<T, N>,
    (values, v): Eigen<T, N>,
    da: Square<T, N>,
) -> Eigen<T, N> {
    let (within, scale) = (v.transpose() * da * v, values.abs().max_element());
    let turn = Matrix::from_fn(|j, k| {
        if j == k { T::ZERO } else { within[[j, k]] * recip_or_zero(values[k] - values[j], scale) }
    });
    (within.diagonal(), v * turn)
}

/// Turns the columns until they are orthogonal, sorts them by length, and takes their QR.
#[func(derivative = svd_slope)]
fn signed_svd<T: Float, const R: usize, const C: usize>(a: Matrix<T, R, C>) -> Svd<T, R, C> {
    let scale = a.largest_entry();
    let (mut cols, mut rows) = (a.transpose() * scale.recip(), Square::<T, C>::IDENTITY);
    for _ in 0..MOST_SWEEPS {
        let mut is_orthogonal = true;
        for p in 0..C {
            for q in p + 1..C {
                let (first, second, off) =
                    (cols[p].length_squared(), cols[q].length_squared(), cols[p].dot(cols[q]));
                is_orthogonal &=
                    off * off <= first.max(second) * (T::EPSILON * T::EPSILON * T::from_f64(16.0));
                let turn = jacobi_turn(first, second, off);
                cols.turn_rows(p, q, turn);
                rows.turn_rows(p, q, turn);
            }
        }
        if is_orthogonal {
            break;
        }
    }
    for p in 0..C {
        for q in p + 1..C {
            if cols[p].length_squared() < cols[q].length_squared() {
                cols.exchange_rows(p, q);
                rows.exchange_rows(p, q);
            }
        }
    }
    let (u, upper) = rotate_to_triangle(cols.transpose());
    let mut values = upper.diagonal() * scale;
    for k in 1..C {
        // Rounding may have put two equal values out of order.
        values[k] = values[k].abs().min(values[k - 1]).copysign(values[k]);
    }
    (u, values, rows.transpose())
}

#[func]
fn svd_slope<T: Float, const R: usize, const C: usize>(
    _: Matrix<T, R, C>,
    (u, values, v): Svd<T, R, C>,
    da: Matrix<T, R, C>,
) -> Svd<T, R, C> {
    let (moved, half) = (da * v, T::from_f64(0.5));
    let (within, scale) = (u.transpose() * moved, values[0].abs());
    let turn = |sign: T| {
        Matrix::from_fn(|j, k| {
            let stretch = (within[[j, k]] + within[[k, j]])
                * (half * recip_or_zero(values[k] - values[j], scale));
            let spin = (within[[j, k]] - within[[k, j]])
                * (half * recip_or_zero(values[k] + values[j], scale));
            if j == k { T::ZERO } else { stretch + sign * spin }
        })
    };
    let mut du = u * turn(T::ONE);
    if R > C {
        du += (moved - u * within)
            * Matrix::from_diagonal(values.map(|value| recip_or_zero(value, scale)));
    }
    (du, within.diagonal(), v * turn(-T::ONE))
}

/// `u * diag(change(values)) * vᵀ`, given a decomposition of `a` that has no derivative.
///
/// In the bases `u` and `v`, each entry of the result responds to the matching entries of `a` by a
/// difference quotient of `change`. Where that is 0/0, the slope of `change` takes its place, which
/// is had by calling it on a number that moves with those entries.
#[func]
fn map_spectrum<T: Float, const R: usize, const C: usize>(
    a: Matrix<T, R, C>,
    (u, values, v): Svd<T, R, C>,
    change: impl Fn(T) -> T,
) -> Matrix<T, R, C> {
    let (changed, half, scale) =
        (values.map(&change), T::from_f64(0.5), values.abs().max_element());
    let closeness = T::EPSILON.cbrt();
    let respond = |motion: T, (x, fx): (T, T), (y, fy): (T, T), at: T| {
        let is_close = (x - y).abs() <= closeness * x.abs().max(y.abs()).max(closeness * scale);
        if is_close {
            change(at + motion) - change(at)
        } else {
            motion * detach((fx - fy) / (x - y))
        }
    };
    let moved = with_derivative_of(Matrix::ZERO, a) * v;
    let within = u.transpose() * moved;
    let mut model = Matrix::from_diagonal(Vector::from_fn(|k| change(values[k] + within[[k, k]])));
    for j in 0..C {
        for k in j + 1..C {
            let (own, other, middle) =
                ((values[j], changed[j]), (values[k], changed[k]), (values[j] + values[k]) * half);
            let stretch = respond((within[[j, k]] + within[[k, j]]) * half, own, other, middle);
            let spin = respond(
                (within[[j, k]] - within[[k, j]]) * half,
                own,
                (-other.0, -other.1),
                values[j],
            );
            (model[[j, k]], model[[k, j]]) = (stretch + spin, stretch - spin);
        }
    }
    let mut model = u * model;
    if R > C {
        let outside = moved - u * within;
        model += Matrix::from_fn(|r, c| {
            respond(outside[[r, c]], (values[c], changed[c]), (T::ZERO, T::ZERO), values[c])
        });
    }
    let value = Matrix::<T, R, C>::from_fn(|r, c| u[[r, c]] * changed[c]);
    with_derivative_of(value * v.transpose(), model * v.transpose())
}
