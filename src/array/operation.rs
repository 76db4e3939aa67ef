//! Operations on whole arrays whose derivatives are host code.

use wp_codegen::ir::Element;
use wp_runtime::{Error, RawArray, RawOperation, Result};

use crate::{Array, Value};

/// A function of arrays with derivatives of its own, which is how a solver or another library joins
/// a tape. Nothing that its methods do is recorded, so they may read their arguments on the host. A
/// backward pass calls [`backward`](Self::backward) at most once for each time that it was applied.
///
/// ```
/// use wp::{Array, Operation, Result};
///
/// struct Cube;
///
/// impl Operation<f64> for Cube {
///     const NAME: &str = "cube";
///
///     fn forward(&self, inputs: &[&Array<f64>], saved: &mut Vec<Array<f64>>) -> Result<Array<f64>> {
///         saved.push(inputs[0].clone());
///         Array::from_slice(&inputs[0].iter().map(|x| x.powi(3)).collect::<Vec<_>>())
///     }
///
///     fn backward(&self, saved: &[Array<f64>], seed: &Array<f64>, _: &[bool]) -> Result<Vec<Option<Array<f64>>>> {
///         Ok(vec![Some(saved[0].square()?.mul(3.0)?.mul(seed)?)])
///     }
/// }
///
/// let (x, mut tape) = (Array::from_slice(&[2.0])?.requires_grad(), wp::Tape::new());
/// let y = tape.record(|| Cube.apply(&[&x]))?;
/// assert_eq!(tape.backward(&y)?.wrt(&x)?.item()?, 12.0);
/// # Ok::<(), wp::Error>(())
/// ```
pub trait Operation<T: Value>: Sized + Send + Sync + 'static {
    /// What errors and reports call it.
    const NAME: &'static str;

    /// Whether [`tangent`](Self::tangent) computes its result from its arguments by kernels and
    /// array operations alone. Only then does it have a second derivative.
    const HAS_SECOND_DERIVATIVE: bool = false;

    /// Whether it is one of the library's: its methods only launch kernels, with numbers that come
    /// from its inputs and their shapes.
    #[doc(hidden)]
    const IS_PURE: bool = false;

    /// Computes the output, and adds to `saved` whatever [`backward`](Self::backward) will need.
    fn forward(&self, inputs: &[&Array<T>], saved: &mut Vec<Array<T>>) -> Result<Array<T>>;

    /// The gradient of each input that is `wanted`, given that of the output.
    fn backward(
        &self,
        saved: &[Array<T>],
        seed: &Array<T>,
        wanted: &[bool],
    ) -> Result<Vec<Option<Array<T>>>>;

    /// The tangent of the output, given that of each input. `None` is zero, and not all are.
    fn tangent(
        &self,
        _inputs: &[&Array<T>],
        _output: &Array<T>,
        _tangents: &[Option<Array<T>>],
    ) -> Result<Array<T>> {
        Err(Error::Gradient(format!(
            "`{}` has no `tangent`, which forward mode and second derivatives need",
            Self::NAME
        )))
    }

    /// Runs the operation, as a step of any derivative that is being taken.
    #[inline]
    fn apply(self, inputs: &[&Array<T>]) -> Result<Array<T>> {
        // SAFETY: an array is its raw array.
        let raw = unsafe { std::mem::transmute::<&[&Array<T>], &[&RawArray]>(inputs) };
        // SAFETY: every array on both sides has elements of type `T`.
        unsafe {
            wp_runtime::apply(Typed(self, std::marker::PhantomData), raw)
                .map(|raw| Array::from_raw(raw))
        }
    }
}

struct Typed<T, O>(O, std::marker::PhantomData<T>);

fn typed<'a, T>(arrays: &'a [&'a RawArray]) -> &'a [&'a Array<T>] {
    // SAFETY: an array is its raw array, and those that an operation is given have its type.
    unsafe { std::mem::transmute(arrays) }
}

fn owned<T: Value>(raw: &RawArray) -> Array<T> {
    // SAFETY: the arrays that an operation is given have its type.
    unsafe { Array::from_raw(raw.clone()) }
}

#[inline]
fn untyped<T: Value>(array: Array<T>) -> Result<RawArray> {
    Ok(if array.is_contiguous() { array } else { array.contiguous()? }.raw)
}

// SAFETY: each result is made contiguous, and is an array of `T`.
unsafe impl<T: Value, O: Operation<T>> RawOperation for Typed<T, O> {
    fn name(&self) -> &'static str {
        O::NAME
    }

    fn element(&self) -> Element {
        T::describe().element()
    }

    fn has_recordable_tangent(&self) -> bool {
        O::HAS_SECOND_DERIVATIVE
    }

    fn is_pure(&self) -> bool {
        O::IS_PURE
    }

    #[inline]
    fn forward(&self, inputs: &[&RawArray], saved: &mut Vec<RawArray>) -> Result<RawArray> {
        let mut arrays = Vec::new();
        let output = self.0.forward(typed(inputs), &mut arrays)?;
        *saved = arrays.into_iter().map(|array| array.raw).collect();
        untyped(output)
    }

    fn backward(
        &self,
        saved: &[RawArray],
        seed: &RawArray,
        wanted: &[bool],
    ) -> Result<Vec<Option<RawArray>>> {
        let gradients =
            self.0.backward(&saved.iter().map(owned).collect::<Vec<_>>(), &owned(seed), wanted)?;
        gradients.into_iter().map(|gradient| gradient.map(untyped).transpose()).collect()
    }

    fn tangent(
        &self,
        inputs: &[&RawArray],
        output: &RawArray,
        tangents: &[Option<RawArray>],
    ) -> Result<RawArray> {
        let tangents: Vec<_> = tangents.iter().map(|tangent| tangent.as_ref().map(owned)).collect();
        untyped(self.0.tangent(typed(inputs), &owned(output), &tangents)?)
    }
}

/// The only tangent of an operation that has one input.
pub(crate) fn only<T>(tangents: &[Option<Array<T>>]) -> &Array<T> {
    tangents[0].as_ref().expect("not all are zero")
}

/// A linear function of one array, which is its own derivative.
pub(crate) trait LinearMap<T: Value>: Copy + Send + Sync + 'static {
    const NAME: &'static str;
    /// See [`Operation::IS_PURE`].
    const IS_PURE: bool = true;

    fn image(self, x: &Array<T>) -> Result<Array<T>>;

    /// The image under the transpose, which is the map itself unless it says otherwise.
    fn transposed(self, seed: &Array<T>) -> Result<Array<T>> {
        self.image(seed)
    }

    /// The image, as a step of any derivative that is being taken.
    #[inline]
    fn of(self, x: &Array<T>) -> Result<Array<T>> {
        Linear(self).apply(&[x])
    }
}

struct Linear<M>(M);

impl<T: Value, M: LinearMap<T>> Operation<T> for Linear<M> {
    const NAME: &'static str = M::NAME;
    const IS_PURE: bool = M::IS_PURE;
    const HAS_SECOND_DERIVATIVE: bool = true;

    fn forward(&self, inputs: &[&Array<T>], _: &mut Vec<Array<T>>) -> Result<Array<T>> {
        self.0.image(inputs[0])
    }

    fn backward(
        &self,
        _: &[Array<T>],
        seed: &Array<T>,
        _: &[bool],
    ) -> Result<Vec<Option<Array<T>>>> {
        Ok(vec![Some(self.0.transposed(seed)?)])
    }

    fn tangent(
        &self,
        _: &[&Array<T>],
        _: &Array<T>,
        tangents: &[Option<Array<T>>],
    ) -> Result<Array<T>> {
        self.0.of(only(tangents))
    }
}

/// Gives an array a node of its own on the tape, so that it has a gradient of its own.
#[derive(Clone, Copy)]
pub(crate) struct Identity;

impl<T: Value> LinearMap<T> for Identity {
    const NAME: &'static str = "identity";

    fn image(self, x: &Array<T>) -> Result<Array<T>> {
        Ok(x.clone())
    }
}
