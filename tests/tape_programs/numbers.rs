//! Every number that a program computes, as one graph of scalars, whoever was recording.
//!
//! A derivative is made of new numbers in the same graph, so it can be differentiated in turn.

/// A place in [`Numbers`]. Operands come before their results.
pub type Number = usize;

#[derive(Clone, Copy)]
pub enum Formula {
    Constant,
    Add {
        left: Number,
        right: Number,
    },
    Mul {
        left: Number,
        right: Number,
    },
    Sin(Number),
    Cos(Number),
    /// An equal number, whose derivative can be asked for apart from its source's.
    Input(Number),
    /// An element of what `wrt` returned.
    Gradient(Number),
    /// An equal number, on its way into a marked array by the write with this index. If that is an
    /// optimiser's step, every gradient in it is a constant.
    Stepped {
        source: Number,
        write: usize,
    },
    /// What the host's read with this index gave.
    Read {
        source: Number,
        read: usize,
    },
}

#[derive(Default)]
pub struct Numbers {
    formulas: Vec<Formula>,
    values: Vec<f64>,
}

/// What differs from tape to tape.
pub struct Viewpoint {
    /// For each of the host's reads, whether derivatives pass through it.
    pub is_live: Vec<bool>,
    /// For each write, whether it is an optimiser's step.
    pub is_step: Vec<bool>,
}

/// The derivative of an output by each number, or `None` where there is no path.
pub struct Slopes {
    direct: Vec<Option<Number>>,
    /// The part that arrives through an optimiser's step.
    stepped: Vec<Option<Number>>,
}

impl Numbers {
    fn push(&mut self, formula: Formula, value: f64) -> Number {
        self.formulas.push(formula);
        self.values.push(value);
        self.values.len() - 1
    }

    pub fn value(&self, number: Number) -> f64 {
        self.values[number]
    }

    pub fn values(&self, numbers: &[Number]) -> Vec<f64> {
        numbers.iter().map(|&number| self.values[number]).collect()
    }

    pub fn constant(&mut self, value: f64) -> Number {
        self.push(Formula::Constant, value)
    }

    pub fn add(&mut self, left: Number, right: Number) -> Number {
        self.push(Formula::Add { left, right }, self.values[left] + self.values[right])
    }

    pub fn mul(&mut self, left: Number, right: Number) -> Number {
        self.push(Formula::Mul { left, right }, self.values[left] * self.values[right])
    }

    pub fn scale(&mut self, number: Number, factor: f64) -> Number {
        let factor = self.constant(factor);
        self.mul(number, factor)
    }

    pub fn sin(&mut self, angle: Number) -> Number {
        self.push(Formula::Sin(angle), self.values[angle].sin())
    }

    pub fn cos(&mut self, angle: Number) -> Number {
        self.push(Formula::Cos(angle), self.values[angle].cos())
    }

    /// Numbers equal to `sources`, each linked to its source by `link`.
    pub fn linked(&mut self, sources: &[Number], link: impl Fn(Number) -> Formula) -> Vec<Number> {
        sources.iter().map(|&source| self.push(link(source), self.values[source])).collect()
    }

    /// The derivatives of `outputs`, weighted by `seeds`.
    pub fn slopes(&mut self, outputs: &[Number], seeds: &[Number], view: &Viewpoint) -> Slopes {
        let Viewpoint { is_live, is_step } = view;
        let len = outputs.iter().max().map_or(0, |last| last + 1);
        let mut slopes = Slopes { direct: vec![None; len], stepped: vec![None; len] };
        for (&output, &seed) in outputs.iter().zip(seeds) {
            self.accumulate(&mut slopes.direct[output], seed);
        }
        for number in (0..len).rev() {
            if let Some(slope) = slopes.direct[number] {
                match self.formulas[number] {
                    Formula::Stepped { source, write } if is_step[write] => {
                        self.accumulate(&mut slopes.stepped[source], slope);
                    }
                    formula => self.pass_back(formula, slope, &mut slopes.direct, is_live),
                }
            }
            if let Some(slope) = slopes.stepped[number] {
                match self.formulas[number] {
                    Formula::Gradient(_) => {}
                    formula => self.pass_back(formula, slope, &mut slopes.stepped, is_live),
                }
            }
        }
        slopes
    }

    /// The derivatives by `inputs`.
    pub fn gradient(&mut self, slopes: &Slopes, inputs: &[Number]) -> Vec<Number> {
        let zero = self.constant(0.0);
        let total = |&input: &Number| {
            let parts = [&slopes.direct, &slopes.stepped];
            let parts = parts.into_iter().filter_map(|part| *part.get(input)?);
            parts.fold(zero, |sum, part| self.add(sum, part))
        };
        inputs.iter().map(total).collect()
    }

    fn accumulate(&mut self, sum: &mut Option<Number>, term: Number) {
        *sum = Some(sum.map_or(term, |sum| self.add(sum, term)));
    }

    /// The chain rule, for one number whose own derivative is `slope`.
    fn pass_back(
        &mut self,
        formula: Formula,
        slope: Number,
        slopes: &mut [Option<Number>],
        is_live: &[bool],
    ) {
        let mut pass = |numbers: &mut Self, source: Number, factor: Option<Number>| {
            let term = factor.map_or(slope, |factor| numbers.mul(slope, factor));
            numbers.accumulate(&mut slopes[source], term);
        };
        match formula {
            Formula::Constant => {}
            Formula::Add { left, right } => {
                pass(self, left, None);
                pass(self, right, None);
            }
            Formula::Mul { left, right } => {
                pass(self, left, Some(right));
                pass(self, right, Some(left));
            }
            Formula::Sin(angle) => {
                let factor = self.cos(angle);
                pass(self, angle, Some(factor));
            }
            Formula::Cos(angle) => {
                let sine = self.sin(angle);
                let factor = self.scale(sine, -1.0);
                pass(self, angle, Some(factor));
            }
            Formula::Read { read, .. } if !is_live[read] => {}
            Formula::Input(source)
            | Formula::Gradient(source)
            | Formula::Stepped { source, .. }
            | Formula::Read { source, .. } => pass(self, source, None),
        }
    }
}
