//! The tokens of one line: words, quoted text and single marks.

use std::fmt;
use std::str::FromStr;

use super::Parsed;
use crate::ir::names::{self, is_plain, number_after, spelled};
use crate::ir::{Const, Scalar};

/// The name of a parameter or an array, and which one of that name it is, counted from one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Name {
    pub text: String,
    ordinal: usize,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&spelled(&self.text))?;
        if self.ordinal == 1 { Ok(()) } else { write!(f, "#{}", self.ordinal) }
    }
}

/// The text that is still to be read. It never starts with a space or a comment.
pub(super) struct Line<'a>(&'a str);

impl<'a> Line<'a> {
    pub fn new(text: &'a str) -> Self {
        let text = text.trim_start();
        Self(if text.starts_with("//") { "" } else { text })
    }

    pub fn is_finished(&self) -> bool {
        self.0.is_empty()
    }

    /// The next word, or else the next character.
    pub fn peek(&self) -> &'a str {
        let in_word = |c: char| c.is_ascii_alphanumeric() || "_.+-".contains(c);
        let word = self.0.find(|c| !in_word(c)).unwrap_or(self.0.len());
        &self.0[..self.0.ceil_char_boundary(word.max(1))]
    }

    pub fn expected<T>(&self, what: &str) -> Parsed<T> {
        match self.peek() {
            "" => Err(format!("expected {what}, but the line ends")),
            found => Err(format!("expected {what}, found `{found}`")),
        }
    }

    /// Passes the next token if `read` makes something of it.
    pub fn take_with<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let token = self.peek();
        read(token).inspect(|_| *self = Self::new(&self.0[token.len()..]))
    }

    /// The same, where anything but `what` is an error.
    pub fn read<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Parsed<T> {
        self.take_with(read).map_or_else(|| self.expected(what), Ok)
    }

    /// Passes the next token if it is `token`.
    pub fn take(&mut self, token: &str) -> bool {
        self.take_with(|found| (found == token).then_some(())).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.take(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    pub fn number<T: FromStr>(&mut self) -> Parsed<T> {
        self.read("a whole number in range", |word| word.parse().ok())
    }

    /// The number of a symbol such as `site3`.
    pub fn symbol(&mut self, stem: &str) -> Parsed<u32> {
        self.take_with(|word| number_after(stem, word))
            .map_or_else(|| self.expected(&format!("`{stem}` with a number")), Ok)
    }

    pub fn scalar(&mut self) -> Parsed<Scalar> {
        self.read("a type", names::scalar)
    }

    pub fn constant(&mut self) -> Parsed<Const> {
        self.read("a constant that fits its type, such as `1_u64`", names::constant)
    }

    pub fn name(&mut self) -> Parsed<Name> {
        let text = match self.peek() {
            "\"" => self.quoted()?,
            _ => self.read("a name", |word| is_plain(word).then(|| word.to_owned()))?,
        };
        let ordinal = if self.take("#") { self.number()? } else { 1 };
        Ok(Name { text, ordinal })
    }

    /// Text in quotes, with the escapes that `{:?}` writes.
    pub fn quoted(&mut self) -> Parsed<String> {
        let Some(inside) = self.0.strip_prefix('"') else { return self.expected("quoted text") };
        let mut chars = inside.chars();
        let mut text = String::new();
        loop {
            match chars.next().ok_or("a quote is not closed")? {
                '"' => break,
                '\\' => text.push(escaped(&mut chars).ok_or("an escape is not valid")?),
                plain => text.push(plain),
            }
        }
        *self = Self::new(chars.as_str());
        Ok(text)
    }
}

/// The character that the text after a backslash stands for.
fn escaped(chars: &mut std::str::Chars) -> Option<char> {
    match chars.next()? {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        '0' => Some('\0'),
        itself @ ('\\' | '"' | '\'') => Some(itself),
        'u' => {
            let (digits, rest) = chars.as_str().strip_prefix('{')?.split_once('}')?;
            *chars = rest.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)
        }
        _ => None,
    }
}
