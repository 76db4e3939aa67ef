//! Writes a program as the macros would.

use wp_codegen::frontend::{Body, Define, Definition, Intrinsic, Type, Witness};
use wp_codegen::ir::{Const, MathFn, Prim, Scalar};

use crate::program::*;

// The variables after the arrays, which are the first parameters.
const LINKS: usize = 6;
const PARAM: usize = 7;
const FLOATS: usize = 8;
const INTS: usize = 9;
const TEMPORARY: usize = 10;
const COUNTERS: usize = 11;

macro_rules! prim {
    ($($prim:tt)*) => { || Body::Intrinsic(Intrinsic::Prim(Prim::$($prim)*)) };
}

pub fn float_type(program: &Program) -> Scalar {
    if program.is_single { Scalar::F32 } else { Scalar::F64 }
}

pub fn definition(program: &Program) -> Definition {
    let mut w = Writer { program, witnesses: Vec::new(), loops: 0 };
    let params: String =
        (0..FLOATS).map(|local| format!("arg{local} bind {local} false false _ ")).collect();
    let zeros =
        [w.number(0.0), w.usize(0)].map(|zero| format!("items [ {} ]", [&*zero; VARS].join(" ")));
    let (declarations, body) = (
        format!(
            "let bind {FLOATS} true false _ [ {} ] [ ] let bind {INTS} true false _ [ {} ] [ ]",
            zeros[0], zeros[1]
        ),
        w.block(&program.body),
    );
    let text = format!("random 1 value [ ] [ {params} ] block [ {declarations} {body} ]");
    Definition { file: "random", text: text.leak(), witnesses: w.witnesses }
}

struct Writer<'a> {
    program: &'a Program,
    witnesses: Vec<Witness>,
    loops: usize,
}

impl Writer<'_> {
    fn witness(&mut self, witness: Witness) -> usize {
        self.witnesses.push(witness);
        self.witnesses.len() - 1
    }

    fn constant(&mut self, value: Const) -> String {
        format!(
            "const {}",
            self.witness(Witness::Const(Type::Scalar(value.ty()), vec![value.bits()]))
        )
    }

    fn usize(&mut self, value: usize) -> String {
        self.constant(Const::int(Scalar::U64, value as i128))
    }

    fn number(&mut self, value: f64) -> String {
        self.constant(Const::float(float_type(self.program), value))
    }

    fn call(&mut self, callee: Define, args: &[&str]) -> String {
        format!("call 1 {} [ {} ]", self.witness(Witness::Callee(callee)), args.join(" "))
    }

    fn cast(&mut self, value: &str, ty: Scalar) -> String {
        format!("cast {value} {}", self.witness(Witness::Type(Type::Scalar(ty))))
    }

    fn thread(&mut self) -> String {
        self.call(|| Body::Intrinsic(Intrinsic::ThreadIndex(1)), &[])
    }

    fn int(&mut self, int: &Int) -> String {
        let pair = match int {
            Int::Const(value) => return self.usize(*value),
            Int::Thread => return self.thread(),
            Int::Param => return format!("local {PARAM}"),
            Int::Var(var) => return format!("field 1 local {INTS} {var}"),
            Int::Counter(depth) => return format!("local {}", COUNTERS + depth),
            Int::Link => {
                let link = format!("index 1 local {LINKS} {}", self.thread());
                return self.cast(&link, Scalar::U64);
            }
            Int::Add(pair) | Int::Mul(pair) | Int::Min(pair) | Int::Rem(pair) | Int::Back(pair) => {
                pair
            }
        };
        let (a, b, one) = (self.int(&pair[0]), self.int(&pair[1]), self.usize(1));
        match int {
            Int::Add(_) => self.call(prim!(Add), &[&a, &b]),
            Int::Mul(_) => self.call(prim!(Mul), &[&a, &b]),
            Int::Min(_) => self.call(prim!(Min), &[&a, &b]),
            Int::Rem(_) => {
                let divisor = self.call(prim!(Add), &[&b, &one]);
                self.call(prim!(Rem), &[&a, &divisor])
            }
            _ => {
                let (a, b) = (self.cast(&a, Scalar::I32), self.cast(&b, Scalar::I32));
                let (difference, zero) =
                    (self.call(prim!(Sub), &[&a, &b]), self.constant(Const::int(Scalar::I32, 0)));
                let kept = self.call(prim!(Max), &[&difference, &zero]);
                self.cast(&kept, Scalar::U64)
            }
        }
    }

    fn index(&mut self, index: &Index, len: &str) -> String {
        let (raw, one) = (self.int(&index.raw), self.usize(1));
        let last = self.call(prim!(Sub), &[len, &one]);
        if index.clamps {
            self.call(prim!(Min), &[&raw, &last])
        } else {
            self.call(prim!(Rem), &[&raw, len])
        }
    }

    fn fixed_index(&mut self, index: &Index, len: usize) -> String {
        let len = self.usize(len);
        self.index(index, &len)
    }

    fn element(&mut self, array: Array, index: &Index) -> String {
        let local = format!("local {}", array as usize);
        let index = match array {
            Array::Own | Array::Out => self.thread(),
            Array::Rows => format!("items [ {} {} ]", self.thread(), self.fixed_index(index, ROW)),
            _ => {
                let len = self.call(|| Body::Intrinsic(Intrinsic::Len), &[&local]);
                self.index(index, &len)
            }
        };
        format!("index 1 {local} {index}")
    }

    fn place(&mut self, place: &Place) -> String {
        match place {
            Place::Var(index) => {
                format!("index 1 local {FLOATS} {}", self.fixed_index(index, VARS))
            }
            Place::Leaf(array, index, leaf) => {
                format!(
                    "index 1 {} {}",
                    self.element(*array, index),
                    self.fixed_index(leaf, self.program.width)
                )
            }
        }
    }

    fn float(&mut self, float: &Float) -> String {
        match float {
            Float::Const(value) => self.number(*value),
            Float::Read(place) => self.place(place),
            Float::OfInt(int) => {
                let (int, eight, four) = (self.int(int), self.usize(8), self.number(4.0));
                let remainder = self.call(prim!(Rem), &[&int, &eight]);
                let number = self.cast(&remainder, float_type(self.program));
                self.call(prim!(Div), &[&number, &four])
            }
            Float::Add(pair) => self.binary(prim!(Add), pair),
            Float::Sub(pair) => self.binary(prim!(Sub), pair),
            Float::Mul(pair) => self.binary(prim!(Mul), pair),
            Float::Max(pair) => self.binary(prim!(Max), pair),
            Float::Sin(x) => {
                let x = self.float(x);
                self.call(prim!(Math(MathFn::Sin)), &[&x])
            }
            Float::Bell(inner) | Float::Squash(inner) => {
                let (value, x, one) =
                    (self.float(inner), format!("local {TEMPORARY}"), self.number(1.0));
                let square = self.call(prim!(Mul), &[&x, &x]);
                let (negated, sum) =
                    (self.call(prim!(Neg), &[&square]), self.call(prim!(Add), &[&one, &square]));
                let root = self.call(prim!(Sqrt), &[&sum]);
                let result = match float {
                    Float::Bell(_) => self.call(prim!(Math(MathFn::Exp)), &[&negated]),
                    _ => self.call(prim!(Div), &[&x, &root]),
                };
                format!("block [ let bind {TEMPORARY} false false _ [ {value} ] [ ] {result} ]")
            }
            Float::Choose(cond, pair) => format!(
                "if 1 {} {} {}",
                self.cond(cond),
                self.float(&pair[0]),
                self.float(&pair[1])
            ),
        }
    }

    fn binary(&mut self, callee: Define, pair: &[Float; 2]) -> String {
        let (a, b) = (self.float(&pair[0]), self.float(&pair[1]));
        self.call(callee, &[&a, &b])
    }

    fn cond(&mut self, cond: &Cond) -> String {
        let [no, yes] = [false, true].map(|flag| self.constant(Const::bool(flag)));
        match cond {
            Cond::Below(float, bound) => {
                format!("compare 1 < {} {}", self.float(float), self.number(*bound))
            }
            Cond::Less(a, b) => format!("compare 1 < {} {}", self.int(a), self.int(b)),
            Cond::Equal(a, b) => format!("compare 1 == {} {}", self.int(a), self.int(b)),
            Cond::And(pair) => format!("if 1 {} {} {no}", self.cond(&pair[0]), self.cond(&pair[1])),
            Cond::Or(pair) => format!("if 1 {} {yes} {}", self.cond(&pair[0]), self.cond(&pair[1])),
        }
    }

    fn assign(&mut self, place: &str, value: &str, adds: bool) -> String {
        let operator = adds.then(|| self.witness(Witness::Callee(prim!(Add))).to_string());
        format!("assign 1 [ {} ] {place} {value}", operator.unwrap_or_default())
    }

    fn block(&mut self, block: &[Stmt]) -> String {
        let stmts: Vec<_> = block.iter().map(|stmt| self.stmt(stmt)).collect();
        format!("block [ {} items [ ] ]", stmts.join(" "))
    }

    fn body(&mut self, body: &[Stmt]) -> String {
        self.loops += 1;
        let text = self.block(body);
        self.loops -= 1;
        text
    }

    fn stmt(&mut self, stmt: &Stmt) -> String {
        let (counter, label) = (COUNTERS + self.loops, 2 * self.loops + 1);
        let head = format!("loop 1 {label} {}", label + 1);
        match stmt {
            Stmt::Set(place, value) | Stmt::Add(place, value) => {
                let (place, value) = (self.place(place), self.float(value));
                self.assign(&place, &value, matches!(stmt, Stmt::Add(..)))
            }
            Stmt::Element { array, index, adds } => {
                let (element, width) = (self.element(*array, index), 0..self.program.width);
                let leaf = |k| {
                    self.assign(
                        &format!("field 1 {element} {k}"),
                        &format!("field 1 local {FLOATS} {}", k % VARS),
                        *adds,
                    )
                };
                format!("block [ {} ]", width.map(leaf).collect::<Vec<_>>().join(" "))
            }
            Stmt::SetInt(var, value) => {
                format!("assign 1 [ ] field 1 local {INTS} {var} {}", self.int(value))
            }
            Stmt::If(cond, [yes, no]) => {
                format!("if 1 {} {} {}", self.cond(cond), self.block(yes), self.block(no))
            }
            Stmt::For { count, reversed, body } => {
                let range = format!(
                    "{} range {} {} false",
                    if *reversed { "rev" } else { "" },
                    self.usize(0),
                    self.int(count)
                );
                format!("{head} [ bind {counter} false false _ {range} ] {}", self.body(body))
            }
            Stmt::While(cond, body) => {
                let [zero, one, five] = [0, 1, 5].map(|value| self.usize(value));
                let (no, step) = (
                    self.constant(Const::bool(false)),
                    self.assign(&format!("local {counter}"), &one, true),
                );
                let goes_on =
                    format!("if 1 compare 1 < local {counter} {five} {} {no}", self.cond(cond));
                let iteration = format!(
                    "if 1 {goes_on} block [ {step} {} ] jump {label} items [ ]",
                    self.body(body)
                );
                format!(
                    "block [ let bind {counter} true false _ [ {zero} ] [ ] {head} [ ] {iteration} ]"
                )
            }
            Stmt::Leave { depth, continues } => {
                format!("jump {} items [ ]", 2 * depth + 1 + usize::from(*continues))
            }
            Stmt::Return => "jump 0 items [ ]".to_owned(),
        }
    }
}
