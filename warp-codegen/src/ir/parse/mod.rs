//! Reads the text form of the IR, which [the parent module](super) describes.
//!
//! Each line is one declaration or instruction, or ends a block. The parser resolves names and
//! builds exactly what is written, with no folding. The verifier then judges it.

mod body;
mod line;
mod signature;

use std::str::FromStr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::line::{Line, Name};
use super::verify::{Culprit, first_violation};
use super::{ArrayId, Def, Function, Param, Signature, Value, Values};

/// Why a text is not a function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ParseError {
    /// The line, counted from one.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
}

/// The error is the cause of a [`ParseError`] on the current line.
type Parsed<T> = Result<T, String>;

impl FromStr for Function {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        crate::with_deep_stack(|| Ok(Parser::new(text).function()))
            .unwrap_or_else(|error| Err(ParseError { line: 1, cause: error.to_string() }))
    }
}

struct Parser<'a> {
    later_lines: std::str::Lines<'a>,
    /// What is left of the current line.
    line: Line<'a>,
    line_number: usize,
    signature: Signature,
    values: Values,
    params: FxHashMap<Name, Param>,
    arrays: FxHashMap<Name, ArrayId>,
    /// The value that each `v` and number stands for.
    numbered: FxHashMap<u32, Value>,
    /// The constants, parameters and thread indices, each of which is one value.
    globals: FxHashMap<Def, Value>,
    inst_count: usize,
    /// Where each thing that the verifier can blame is written.
    lines: FxHashMap<Culprit, usize>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            later_lines: text.lines(),
            line: Line::new(""),
            line_number: 0,
            signature: Signature::new("", 0, "", 0),
            values: Values::default(),
            params: FxHashMap::default(),
            arrays: FxHashMap::default(),
            numbered: FxHashMap::default(),
            globals: FxHashMap::default(),
            inst_count: 0,
            lines: FxHashMap::default(),
        }
    }

    fn function(mut self) -> Result<Function, ParseError> {
        let body = self.signature().and_then(|()| self.block(0)).and_then(|body| {
            if self.advance()? { self.line.expected("the end of the text") } else { Ok(body) }
        });
        let body = body.map_err(|cause| ParseError { line: self.line_number.max(1), cause })?;
        let function = Function { signature: Arc::new(self.signature), values: self.values, body };
        let name = |value| match self.numbered.iter().find(|&(_, &other)| other == value) {
            Some((number, _)) => format!("v{number}"),
            None => super::names::Names::of(&function).value(value),
        };
        match first_violation(&function, &name) {
            Some(found) => Err(ParseError { line: self.lines[&found.culprit], cause: found.cause }),
            None => Ok(function),
        }
    }

    /// Moves from a finished line to the next that is not blank. Returns whether there is one.
    fn advance(&mut self) -> Parsed<bool> {
        if !self.line.is_finished() {
            return self.line.expected("the end of the line");
        }
        for text in self.later_lines.by_ref() {
            self.line_number += 1;
            self.line = Line::new(text);
            if !self.line.is_finished() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn next_line(&mut self) -> Parsed<()> {
        if self.advance()? { Ok(()) } else { Err("the text ends too early".to_owned()) }
    }

    fn note(&mut self, culprit: Culprit) {
        self.lines.insert(culprit, self.line_number);
    }

    /// Items with commas between them.
    fn items<T>(&mut self, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.line.take(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Items, or none, between brackets.
    fn enclosed<T>(
        &mut self,
        open: &str,
        item: impl Fn(&mut Self) -> Parsed<T>,
        close: &str,
    ) -> Parsed<Vec<T>> {
        self.line.expect(open)?;
        let items = if self.line.peek() == close { Vec::new() } else { self.items(item)? };
        self.line.expect(close)?;
        Ok(items)
    }

    fn param(&mut self) -> Parsed<Param> {
        let name = self.line.name()?;
        self.params.get(&name).copied().ok_or_else(|| format!("there is no parameter {name}"))
    }

    fn array(&mut self) -> Parsed<ArrayId> {
        let name = self.line.name()?;
        self.arrays.get(&name).copied().ok_or_else(|| format!("there is no array {name}"))
    }
}
