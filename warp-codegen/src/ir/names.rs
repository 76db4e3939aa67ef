//! How the text form spells values, parameters, arrays and sites.

use cranelift_entity::{EntityRef, EntitySet, PrimaryMap};
use rustc_hash::FxHashMap;

use super::{ArrayId, Const, Def, Function, Op, Param, Scalar, Site, Value};

/// The names in the text of one function.
///
/// Values and sites are numbered as they appear, so the text does not depend on what a pass made
/// and then discarded.
pub(super) struct Names<'a> {
    function: &'a Function,
    values: FxHashMap<Value, usize>,
    pub params: PrimaryMap<Param, String>,
    pub arrays: PrimaryMap<ArrayId, String>,
    /// The kernel's own site and those that its instructions need, in order.
    pub sites: Vec<Site>,
}

impl<'a> Names<'a> {
    /// This takes broken IR too, since the verifier's messages use it.
    pub fn of(function: &'a Function) -> Self {
        let signature = &function.signature;
        let mut values = FxHashMap::default();
        let mut needed = EntitySet::new();
        needed.insert(Site::default());
        function.body.walk_insts(&mut |inst| {
            let mut defined = inst.op.results();
            if let Op::Loop(repeat) = &inst.op {
                defined.push(repeat.counter);
                defined.extend(repeat.carried.iter().map(|carried| carried.current));
            }
            for value in defined {
                let number = values.len();
                values.entry(value).or_insert(number);
            }
            let mut next = Some(inst.site);
            while let Some(site) = next
                && signature.sites.is_valid(site)
                && needed.insert(site)
            {
                next = signature.sites[site].caller;
            }
        });
        Self {
            function,
            values,
            params: distinct(signature.params.values().map(|param| &*param.name)),
            arrays: distinct(signature.arrays.values().map(|array| &*array.name)),
            sites: needed.iter().collect(),
        }
    }

    pub fn value(&self, value: Value) -> String {
        if let Some(number) = self.values.get(&value) {
            return format!("v{number}");
        }
        let values = &self.function.values;
        match (value.index() < values.count()).then(|| values.def(value)) {
            Some(&Def::Const(constant)) => literal(constant),
            Some(&Def::Param(param)) if self.params.is_valid(param) => self.params[param].clone(),
            Some(Def::Thread(axis)) => format!("thread{axis}"),
            _ => format!("undefined{}", value.index()),
        }
    }

    pub fn site(&self, site: Site) -> String {
        format!("site{}", self.sites.partition_point(|other| other.index() < site.index()))
    }
}

/// Spells each name, and tells those that repeat apart: `x`, `x#2`, `x#3`.
fn distinct<'a, K: EntityRef>(names: impl Iterator<Item = &'a str>) -> PrimaryMap<K, String> {
    let mut counts = FxHashMap::default();
    let spell = |name| {
        let count = counts.entry(name).or_insert(0_usize);
        *count += 1;
        if *count == 1 { spelled(name) } else { format!("{}#{count}", spelled(name)) }
    };
    names.map(spell).collect()
}

/// A user's name, in quotes unless it is a word that can mean nothing else.
pub(super) fn spelled(name: &str) -> String {
    if is_plain(name) { name.to_owned() } else { format!("{name:?}") }
}

pub(super) fn is_plain(name: &str) -> bool {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    let is_reserved = ["true", "false"].contains(&name)
        || ["inf_", "NaN_"].iter().any(|start| name.starts_with(start))
        || ["v", "thread"].iter().any(|stem| number_after(stem, name).is_some());
    is_word && !is_reserved
}

/// The number in a word such as `v12`. An entity's number is never `u32::MAX`.
pub(super) fn number_after(stem: &str, word: &str) -> Option<u32> {
    let digits = word.strip_prefix(stem).filter(|rest| rest.bytes().all(|b| b.is_ascii_digit()))?;
    digits.parse().ok().filter(|&number| number < u32::MAX)
}

/// A constant with its type: `true`, `-3_i32`, `0.1_f32`. An unusual NaN shows its bits.
pub(super) fn literal(constant: Const) -> String {
    let ty = constant.ty();
    let is_usual_nan = Some(constant) == usual_nan(ty);
    match ty {
        Scalar::Bool => constant.to_string(),
        _ if constant.as_float().is_nan() && !is_usual_nan => {
            format!("{:#x}_{ty}", constant.bits())
        }
        _ => format!("{constant}_{ty}"),
    }
}

/// The quiet NaN with no sign and no payload.
fn usual_nan(ty: Scalar) -> Option<Const> {
    match ty {
        Scalar::F32 => Some(Const::from_bits(ty, 0x7fc << 20)),
        Scalar::F64 => Some(Const::from_bits(ty, 0x7ff8 << 48)),
        _ => None,
    }
}

/// The inverse of [`literal`].
pub(super) fn constant(word: &str) -> Option<Const> {
    if let Ok(flag) = word.parse() {
        return Some(Const::bool(flag));
    }
    let (number, ty) = word.rsplit_once('_')?;
    let ty = scalar(ty).filter(|ty| *ty != Scalar::Bool && !ty.is_half())?;
    if let Some(digits) = number.strip_prefix("0x") {
        let bits = u64::from_str_radix(digits, 16).ok()?;
        return Some(Const::from_bits(ty, bits)).filter(|constant| constant.bits() == bits);
    }
    match ty {
        _ if number == "NaN" => usual_nan(ty),
        Scalar::F32 => Some(Const::from_bits(ty, number.parse::<f32>().ok()?.to_bits().into())),
        Scalar::F64 => Some(Const::from_bits(ty, number.parse::<f64>().ok()?.to_bits())),
        _ => {
            let value = number.parse().ok()?;
            Some(Const::int(ty, value)).filter(|constant| constant.as_int() == value)
        }
    }
}

pub(super) fn scalar(word: &str) -> Option<Scalar> {
    Scalar::ALL.into_iter().find(|ty| ty.name() == word)
}
