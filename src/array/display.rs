//! Arrays as text.

use std::fmt;

use wp_runtime::Result;

use crate::{Array, Value, s};

/// An array with more elements than this is shown by its edges.
const MOST_SHOWN: usize = 1000;
const EDGE: usize = 3;
const LINE: usize = 75;

impl<T: Value + fmt::Debug> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 16;
        write!(f, "Array{:?} on {} ", self.shape(), self.device())?;
        // Printing is no read to a tape.
        let constant = self.detach();
        let mut list = f.debug_list();
        list.entries(
            (0..self.len().min(SHOWN))
                .map_while(|number| constant.read_one(self.position_of(number)).ok()),
        );
        if self.len() > SHOWN { list.finish_non_exhaustive() } else { list.finish() }
    }
}

/// `value` with at most `precision` decimals if it is a float, split at its point.
fn halves<T: fmt::Debug>(value: T, precision: usize) -> (String, String) {
    let mut text = format!("{value:?}").replace("NaN", "nan");
    if let Some((_, decimals)) = text.split_once('.').filter(|_| text.parse::<f64>().is_ok()) {
        text = match decimals.contains('e') {
            false if decimals.len() > precision => format!("{value:.precision$?}"),
            _ => text,
        };
        text.truncate(if text.contains('e') || !text.contains('.') {
            text.len()
        } else {
            text.trim_end_matches('0').len()
        });
        let decimals = text.split_off(text.find('.').unwrap_or(text.len()));
        return (text, decimals);
    }
    (text, String::new())
}

struct Table<'a> {
    /// The extent that is shown along each axis, and whether its middle is left out.
    axes: &'a [(usize, bool)],
    /// Each is made as it is written, since an array of high rank shows very many.
    cells: &'a mut dyn Iterator<Item = String>,
    cell_width: usize,
}

impl Table<'_> {
    fn write(&mut self, f: &mut fmt::Formatter, axis: usize) -> fmt::Result {
        let Some(&(extent, is_cut)) = self.axes.get(axis) else {
            return f.write_str(&self.cells.next().unwrap_or_default());
        };
        let (inner, mut column) = (self.axes.len() - 1 - axis, axis + 1);
        f.write_str("[")?;
        for k in 0..extent + usize::from(is_cut) {
            let is_gap = is_cut && k == EDGE;
            let width = if is_gap { 3 } else { self.cell_width };
            if k > 0 && (inner > 0 || column + 1 + width + self.axes.len() > LINE) {
                write!(f, "{}{:indent$}", "\n".repeat(inner.max(1)), "", indent = axis + 1)?;
                column = axis + 1;
            } else if k > 0 {
                f.write_str(" ")?;
                column += 1;
            }
            column += width;
            if is_gap { f.write_str("...") } else { self.write(f, axis + 1) }?;
        }
        f.write_str("]")
    }
}

/// As NumPy prints it: in aligned rows, with at most eight decimals or as many as the format asks,
/// and by its edges alone if it is large.
impl<T: Value + fmt::Debug> fmt::Display for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        let is_cut = |extent: usize| self.len() > MOST_SHOWN && extent > 2 * EDGE;
        let axes: Vec<_> = self
            .shape()
            .iter()
            .map(|&n| if is_cut(n) { (2 * EDGE, true) } else { (n, false) })
            .collect();
        let shown = || -> Result<Vec<T>> {
            let mut array = self.detach();
            for axis in (0..self.rank()).filter(|&axis| axes[axis].1).map(|axis| axis as isize) {
                let moved = array.swap_axes(axis, 0)?;
                let edges = [moved.slice(s![..EDGE])?, moved.slice(s![-(EDGE as isize)..])?];
                array = Self::concatenate(&[&edges[0], &edges[1]], 0)?.swap_axes(axis, 0)?;
            }
            array.to_vec()
        };
        let values = match wp_runtime::suspended(shown) {
            Ok(values) => values,
            Err(error) => return write!(f, "<{error}>"),
        };
        let precision = f.precision().unwrap_or(8);
        let texts = || values.iter().map(|value| halves(value, precision));
        let after = texts().map(|(_, decimals)| decimals.len()).max().unwrap_or(0);
        let pad = |decimals: &str| if decimals.is_empty() { 0 } else { after };
        let width =
            texts().map(|(whole, decimals)| whole.len() + pad(&decimals)).max().unwrap_or(0);
        let cell = |(whole, decimals): (String, String)| {
            format!("{:>width$}", format!("{whole}{decimals:<0$}", pad(&decimals)))
        };
        Table { axes: &axes, cells: &mut texts().map(cell), cell_width: width }.write(f, 0)
    }
}
