//! The header of a `.npy` file: a signature, a version, a length and a Python dictionary such as
//! `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.

use std::io::{self, Read};

use super::invalid;

const SIGNATURE: &[u8] = b"\x93NUMPY";
/// NumPy's own limit on the dictionary.
const MAX_BYTES: usize = 10_000;
/// NumPy starts the numbers on a multiple of this.
const ALIGNMENT: usize = 64;

pub struct Header {
    /// The byte order and type of the numbers, such as `<f4`.
    pub descr: String,
    pub is_column_major: bool,
    /// The product of its extents does not overflow.
    pub shape: Vec<u64>,
}

/// Appends the next `count` bytes of a header.
fn read_more(file: &mut impl Read, count: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
    match file.take(count as u64).read_to_end(bytes)? == count {
        true => Ok(()),
        false => Err(invalid("the file is truncated in its header")),
    }
}

impl Header {
    /// Reads up to the first number, and also returns how many bytes that took.
    pub fn read(file: &mut impl Read) -> io::Result<(Self, u64)> {
        let mut bytes = Vec::new();
        file.take(SIGNATURE.len() as u64).read_to_end(&mut bytes)?;
        if bytes != SIGNATURE {
            return Err(invalid(
                "this is not a .npy file: it does not start with NumPy's signature",
            ));
        }
        read_more(file, 2, &mut bytes)?;
        let length_bytes = match (bytes[SIGNATURE.len()], bytes[SIGNATURE.len() + 1]) {
            (1, 0) => 2,
            (2 | 3, 0) => 4,
            (major, minor) => {
                return Err(invalid(format!(
                    "the file has format version {major}.{minor}, and only 1.0 to 3.0 are known"
                )));
            }
        };
        read_more(file, length_bytes, &mut bytes)?;
        let start = bytes.len();
        let digits = bytes[start - length_bytes..].iter();
        let length = digits.rfold(0, |length, &byte| length << 8 | usize::from(byte));
        if length > MAX_BYTES {
            return Err(invalid(format!(
                "the header claims {length} bytes, and the limit is {MAX_BYTES}"
            )));
        }
        read_more(file, length, &mut bytes)?;
        let header = Text(&String::from_utf8_lossy(&bytes[start..])).dictionary()?;
        Ok((header, bytes.len() as u64))
    }

    /// The header in format version 1.0, as NumPy writes it.
    pub fn to_bytes(&self) -> Vec<u8> {
        let extents: Vec<_> = self.shape.iter().map(u64::to_string).collect();
        let text = format!(
            "{{'descr': '{}', 'fortran_order': {}, 'shape': ({}{}), }}",
            self.descr,
            if self.is_column_major { "True" } else { "False" },
            extents.join(", "),
            if extents.len() == 1 { "," } else { "" },
        );
        let start = SIGNATURE.len() + 4;
        let length = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
        let padded = format!("{text:<0$}\n", length - 1);
        [SIGNATURE, &[1, 0], &(length as u16).to_le_bytes(), padded.as_bytes()].concat()
    }
}

/// What is left to read of the dictionary.
struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    fn damaged(&self, expected: &str) -> io::Error {
        let found: String = self.0.trim().chars().take(20).collect();
        invalid(format!("the header is damaged: expected {expected}, found {found:?}"))
    }

    fn take(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).inspect(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> io::Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.damaged(&format!("`{token}`"))) }
    }

    /// Reads items with commas between them, and perhaps after the last, up to `close`.
    fn items(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        while !self.take(close) {
            item(self)?;
            if !self.take(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn dictionary(mut self) -> io::Result<Header> {
        let mut descr = None;
        let mut is_column_major = None;
        let mut shape = None;
        self.expect("{")?;
        self.items("}", |this| {
            let key = this.string()?;
            this.expect(":")?;
            match key {
                "descr" => descr = Some(this.descr()?),
                "fortran_order" => is_column_major = Some(this.flag()?),
                "shape" => shape = Some(this.shape()?),
                _ => return Err(invalid(format!("the header has an unknown key {key:?}"))),
            }
            Ok(())
        })?;
        if !self.0.trim().is_empty() {
            return Err(self.damaged("its end"));
        }
        let missing = |key| invalid(format!("the header has no '{key}'"));
        Ok(Header {
            descr: descr.ok_or_else(|| missing("descr"))?.to_owned(),
            is_column_major: is_column_major.ok_or_else(|| missing("fortran_order"))?,
            shape: shape.ok_or_else(|| missing("shape"))?,
        })
    }

    fn string(&mut self) -> io::Result<&'a str> {
        // Python 2 marks Unicode strings.
        self.take("u");
        let quote = ["'", "\""].into_iter().find(|quote| self.take(quote));
        let parts = quote.and_then(|quote| self.0.split_once(quote));
        let (string, rest) = parts.ok_or_else(|| self.damaged("a string"))?;
        self.0 = rest;
        Ok(string)
    }

    fn descr(&mut self) -> io::Result<&'a str> {
        if self.take("[") || self.take("(") {
            return Err(invalid("the file has a structured dtype; save an array for each field"));
        }
        self.string()
    }

    fn flag(&mut self) -> io::Result<bool> {
        let spellings = [("True", true), ("False", false)];
        let found = spellings.into_iter().find(|(word, _)| self.take(word));
        found.map(|(_, flag)| flag).ok_or_else(|| self.damaged("`True` or `False`"))
    }

    fn shape(&mut self) -> io::Result<Vec<u64>> {
        let too_large = || invalid("the header's shape is too large");
        let close = if self.take("[") { "]" } else { self.expect("(").map(|()| ")")? };
        let mut shape = Vec::new();
        let mut product = 1_u64;
        self.items(close, |this| {
            let text = this.0.trim_start();
            let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
            if rest.len() == text.len() {
                return Err(this.damaged("an extent"));
            }
            let extent: u64 = text[..text.len() - rest.len()].parse().map_err(|_| too_large())?;
            product = product.checked_mul(extent.max(1)).ok_or_else(too_large)?;
            shape.push(extent);
            // Python 2 marks long integers.
            this.0 = rest.strip_prefix('L').unwrap_or(rest);
            Ok(())
        })?;
        Ok(shape)
    }
}
