//! Reads the text that the macros emit: words in prefix order, with lists between `[` and `]`. A
//! list of at most one item stands for an option. Only the macros write it, so it is never wrong.

use std::iter::Peekable;
use std::str::{FromStr, SplitWhitespace};

use super::syntax::{
    Arm, Bound, Closure, Comparison, Expr, Loop, Message, Pattern, Receiver, Sequence, Syntax,
    Typing,
};

pub fn parse(text: &'static str) -> Syntax {
    let mut p = Parser(text.split_whitespace().peekable());
    Syntax {
        name: p.word(),
        line: p.parsed(),
        receiver: match p.word() {
            "shared" => Receiver::Shared,
            "mutable" => Receiver::Mutable,
            _ => Receiver::Value,
        },
        derivative: p.option(Parser::parsed),
        params: p.named(Parser::pattern),
        body: p.expr(),
    }
}

struct Parser(Peekable<SplitWhitespace<'static>>);

impl Parser {
    fn word(&mut self) -> &'static str {
        self.0.next().expect("the text goes on")
    }

    fn parsed<T: FromStr>(&mut self) -> T {
        let word = self.word();
        word.parse().unwrap_or_else(|_| unexpected(word))
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> T) -> Vec<T> {
        assert_eq!(self.word(), "[");
        std::iter::from_fn(|| self.0.next_if_eq(&"]").is_none().then(|| item(self))).collect()
    }

    fn named<T>(&mut self, item: impl Fn(&mut Self) -> T) -> Vec<(&'static str, T)> {
        self.list(|p| (p.word(), item(p)))
    }

    fn option<T>(&mut self, item: impl Fn(&mut Self) -> T) -> Option<T> {
        self.list(item).pop()
    }

    fn boxed(&mut self) -> Box<Expr> {
        Box::new(self.expr())
    }

    fn pair(&mut self) -> Box<[Expr; 2]> {
        Box::new([self.expr(), self.expr()])
    }

    fn typing(&mut self) -> Typing {
        Typing { line: self.parsed(), witness: self.parsed(), is_deep: self.parsed() }
    }

    fn pattern(&mut self) -> Pattern {
        match self.word() {
            "typed" => Pattern::Typed(self.typing(), Box::new(self.pattern())),
            "_" => Pattern::Ignore,
            "bind" => Pattern::Bind {
                local: self.parsed(),
                mutable: self.parsed(),
                by_ref: self.parsed(),
                inner: Box::new(self.pattern()),
            },
            "deref" => Pattern::Deref(Box::new(self.pattern())),
            "fields" => Pattern::Fields { name: self.word(), fields: self.named(Self::pattern) },
            "equal" => Pattern::Equal(self.bound()),
            "range" => Pattern::Range {
                start: self.option(Self::bound),
                end: self.option(Self::bound),
                inclusive: self.parsed(),
            },
            "or" => Pattern::Or(self.list(Self::pattern)),
            word => unexpected(word),
        }
    }

    fn bound(&mut self) -> Bound {
        if self.word() == "literal" {
            Bound::Literal(self.word())
        } else {
            Bound::Const(self.parsed())
        }
    }

    fn message(&mut self) -> Message {
        Message {
            line: self.parsed(),
            text: self.parsed(),
            format: self.parsed(),
            values: self.list(Self::expr),
        }
    }

    fn comparison(&mut self) -> Comparison {
        match self.word() {
            "==" => Comparison::Eq,
            "!=" => Comparison::Ne,
            "<" => Comparison::Lt,
            "<=" => Comparison::Le,
            ">" => Comparison::Gt,
            ">=" => Comparison::Ge,
            word => unexpected(word),
        }
    }

    fn sequence(&mut self) -> Sequence {
        match self.word() {
            "range" => {
                Sequence::Range { start: self.expr(), end: self.expr(), inclusive: self.parsed() }
            }
            "items" => Sequence::Items(self.expr(), self.parsed()),
            "zip" => Sequence::Zip(Box::new([self.sequence(), self.sequence()])),
            "skip" => Sequence::Skip(Box::new(self.sequence()), self.expr()),
            "take" => Sequence::Take(Box::new(self.sequence()), self.expr()),
            "copied" => Sequence::Copied(Box::new(self.sequence())),
            "into_iter" => Sequence::IntoIter(Box::new(self.sequence())),
            "rev" => Sequence::Rev(Box::new(self.sequence())),
            "step_by" => Sequence::StepBy(Box::new(self.sequence()), self.expr()),
            "enumerate" => Sequence::Enumerate(Box::new(self.sequence())),
            word => unexpected(word),
        }
    }

    fn expr(&mut self) -> Expr {
        let p = self;
        match p.word() {
            "const" => Expr::Const(p.parsed()),
            "local" => Expr::Local(p.parsed()),
            "ambiguous" => Expr::Ambiguous(p.parsed()),
            "items" => Expr::Items(p.list(Self::expr)),
            "repeat" => Expr::Repeat { item: p.boxed(), len: p.parsed() },
            "struct" => Expr::Struct {
                ty: p.parsed(),
                name: p.word(),
                fields: p.named(Self::expr),
                base: p.option(Self::boxed),
            },
            "field" => Expr::Field { line: p.parsed(), base: p.boxed(), name: p.word() },
            "index" => Expr::Index { line: p.parsed(), base: p.boxed(), index: p.boxed() },
            "typed" => Expr::Typed(p.typing(), p.boxed()),
            "deref" => Expr::Deref(p.typing(), p.boxed()),
            "borrow" => Expr::Borrow(p.boxed()),
            "function" => Expr::Function(p.parsed()),
            "closure" => Expr::Closure(
                Closure {
                    is_move: p.parsed(),
                    captures: p.list(Self::parsed),
                    params: p.list(Self::pattern),
                    body: p.expr(),
                }
                .into(),
            ),
            "invoke" => {
                Expr::Invoke { line: p.parsed(), function: p.boxed(), args: p.list(Self::expr) }
            }
            "match" => Expr::Match {
                line: p.parsed(),
                value: p.boxed(),
                arms: p.list(|p| Arm {
                    pattern: p.pattern(),
                    guard: p.option(Self::expr),
                    body: p.expr(),
                }),
            },
            "try" => Expr::Try(p.boxed()),
            "_" => Expr::Discard,
            "borrow_mut" => Expr::BorrowMut(p.boxed()),
            "cast" => Expr::Cast { value: p.boxed(), ty: p.parsed() },
            word @ ("call" | "method") => Expr::Call {
                line: p.parsed(),
                callee: p.parsed(),
                is_method: word == "method",
                args: p.list(Self::expr),
            },
            "compare" => {
                Expr::Compare { line: p.parsed(), comparison: p.comparison(), operands: p.pair() }
            }
            "assign" => Expr::Assign {
                line: p.parsed(),
                operator: p.option(Self::parsed),
                place: p.boxed(),
                value: p.boxed(),
            },
            "let" => Expr::Let {
                pattern: p.pattern(),
                init: p.option(Self::boxed),
                otherwise: p.option(Self::boxed),
            },
            "block" => Expr::Block(p.list(Self::expr)),
            "if" => Expr::If { line: p.parsed(), cond: p.boxed(), branches: p.pair() },
            "labelled" => Expr::Labelled { label: p.parsed(), body: p.boxed() },
            "loop" => Expr::Loop(Box::new(Loop {
                line: p.parsed(),
                break_label: p.parsed(),
                continue_label: p.parsed(),
                over: p.option(|p| (p.pattern(), p.sequence())),
                body: p.expr(),
            })),
            "jump" => Expr::Jump { label: p.parsed(), value: p.boxed() },
            "panic" => Expr::Panic(p.message()),
            "print" => Expr::Print(p.message()),
            word => unexpected(word),
        }
    }
}

fn unexpected(word: &str) -> ! {
    panic!("`{word}` in a kernel's text: wp-macros and wp-codegen are of different versions")
}
