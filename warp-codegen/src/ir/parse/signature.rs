//! The first line of a function, and the declarations after it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Parsed, Parser};
use crate::ir::names::number_after;
use crate::ir::verify::Culprit;
use crate::ir::{
    ArrayDecl, Const, Element, Leaf, ParamDecl, Site, SiteData, Storage, Strided, ViewForm,
};

/// A site's file is `'static`. Each name is kept once, however often it is parsed.
fn interned(file: String) -> &'static str {
    static FILES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    files.get(&*file).copied().unwrap_or_else(|| {
        let file = &*file.leak();
        files.insert(file);
        file
    })
}

/// Stands in for the closure of a format, which has no text.
fn list_values(values: &[Const]) -> String {
    values.iter().map(Const::to_string).collect::<Vec<_>>().join(", ")
}

impl Parser<'_> {
    /// Stops at the first line of the body.
    pub(super) fn signature(&mut self) -> Parsed<()> {
        self.next_line()?;
        self.note(Culprit::Kernel);
        self.line.expect("kernel")?;
        self.signature.name = self.line.name()?.text;
        self.line.expect("rank")?;
        self.signature.rank = self.line.number()?;
        self.signature.is_lowered = self.line.take("lowered");
        self.line.expect("at")?;
        self.note(Culprit::Site(Site::default()));
        self.signature.sites[Site::default()] = self.position()?;
        self.line.expect("{")?;
        loop {
            self.next_line()?;
            let is_symbol = |stem| number_after(stem, self.line.peek()).is_some();
            match self.line.peek() {
                "param" => self.declare_param()?,
                "array" | "local" | "table" => self.declare_array()?,
                _ if is_symbol("trail") => self.declare_trail()?,
                _ if is_symbol("format") => self.declare_format()?,
                _ if is_symbol("site") => self.declare_site()?,
                _ => return Ok(()),
            }
        }
    }

    fn position(&mut self) -> Parsed<SiteData> {
        let file = self.line.quoted()?;
        self.line.expect(":")?;
        let line = self.line.number()?;
        Ok(SiteData { file: interned(file), line, caller: None })
    }

    fn declare_param(&mut self) -> Parsed<()> {
        self.line.expect("param")?;
        let name = self.line.name()?;
        self.line.expect(":")?;
        let decl = ParamDecl { name: name.text.clone(), ty: self.line.scalar()? };
        let param = self.signature.params.push(decl);
        self.note(Culprit::Param(param));
        match self.params.insert(name.clone(), param) {
            Some(_) => Err(format!("the parameter {name} is declared twice")),
            None => Ok(()),
        }
    }

    fn declare_array(&mut self) -> Parsed<()> {
        let kind = self.line.read("a kind of array", Some)?;
        let name = self.line.name()?;
        let mut dims = Vec::new();
        let storage = match kind {
            "local" => {
                self.line.expect("[")?;
                let len = self.line.number()?;
                self.line.expect("]")?;
                Storage::Local(len)
            }
            "table" => Storage::Table(self.enclosed("[", |this| this.line.constant(), "]")?.into()),
            _ => {
                dims = self.enclosed("[", Self::param, "]")?;
                Storage::Given
            }
        };
        self.line.expect(":")?;
        let decl = ArrayDecl {
            name: name.text.clone(),
            element: Arc::new(self.element()?),
            dims: dims.into_iter().collect(),
            storage,
            is_gradient: self.line.take("gradient"),
            view: self.line.take("view").then(|| self.view()).transpose()?,
        };
        let array = self.signature.arrays.push(decl);
        self.note(Culprit::Array(array));
        match self.arrays.insert(name.clone(), array) {
            Some(_) => Err(format!("the array {name} is declared twice")),
            None => Ok(()),
        }
    }

    fn element(&mut self) -> Parsed<Element> {
        let written = |this: &mut Self| {
            let ty = this.line.scalar()?;
            Ok((ty, this.line.take("at").then(|| this.line.number()).transpose()?))
        };
        let mut element = Element { size: 0, leaves: Vec::new() };
        for (ty, offset) in self.enclosed("(", written, ")")? {
            let offset: usize = offset.unwrap_or(element.size);
            element.leaves.push(Leaf { offset, ty });
            element.size = offset.saturating_add(ty.bytes());
        }
        if self.line.take("in") {
            element.size = self.line.number()?;
            self.line.expect("bytes")?;
        }
        Ok(element)
    }

    fn view(&mut self) -> Parsed<Strided> {
        self.line.expect("of")?;
        let len = self.param()?;
        self.line.expect("from")?;
        let offset = self.param()?;
        self.line.expect("by")?;
        let strides = self.enclosed("[", Self::param, "]")?.into_iter().collect();
        let last_stride = self.line.take("last").then(|| self.line.number()).transpose()?;
        let form = ViewForm { last_stride, overlaps: self.line.take("overlapping") };
        Ok(Strided { len, offset, strides, form })
    }

    /// Passes `trail2 =` or the like. Symbols are numbered in order.
    fn next_symbol(&mut self, stem: &str, declared: usize) -> Parsed<()> {
        self.line.expect(&format!("{stem}{declared}"))?;
        self.line.expect("=")
    }

    fn declare_trail(&mut self) -> Parsed<()> {
        self.next_symbol("trail", self.signature.trails.len())?;
        let mut steps = None;
        if !self.line.take("growing") {
            steps = Some(self.line.number()?);
            self.line.expect("steps")?;
        }
        let trail = self.signature.trails.push(steps);
        self.note(Culprit::Trail(trail));
        Ok(())
    }

    fn declare_format(&mut self) -> Parsed<()> {
        self.next_symbol("format", self.signature.formats.len())?;
        self.signature.formats.push(Arc::new(list_values));
        self.line.expect("closure")
    }

    fn declare_site(&mut self) -> Parsed<()> {
        self.next_symbol("site", self.signature.sites.len())?;
        let mut data = self.position()?;
        if self.line.take("from") {
            data.caller = Some(Site::from_u32(self.line.symbol("site")?));
        }
        let site = self.signature.sites.push(data);
        self.note(Culprit::Site(site));
        Ok(())
    }
}
