//! Patterns, `let` and `match`.
//!
//! Matching a place has no effect. It gives a condition, and the values that the pattern's variables
//! have if that holds. A `match` is then a chain of branches on the conditions of its arms.

use std::rc::Rc;

use super::OPTION;
use super::elaborate::{Elaborator, Flow};
use super::flow::{CHOSEN_BORROW, Target};
use super::syntax::{Arm, Bound, Comparison, Expr, LocalId, Pattern};
use super::typing::MISTYPED;
use super::value::{Group, Place, Step, Val};
use crate::ir::{Const, Prim, Scalar, Value};

/// A variable, whether it is mutable, and its value.
type Binding = (LocalId, bool, Val);

/// An arm that may be taken.
struct Candidate<'a> {
    arm: &'a Arm,
    matches: Value,
    bindings: Vec<Binding>,
}

impl Elaborator {
    /// Binds a pattern that cannot fail.
    pub fn bind(&mut self, pattern: &Pattern, value: Val) -> Flow<()> {
        match pattern {
            Pattern::Ignore => Ok(()),
            Pattern::Typed(typing, inner) => {
                self.check_type(*typing, &value)?;
                self.bind(inner, value)
            }
            Pattern::Bind { local, mutable, by_ref: false, inner }
                if matches!(**inner, Pattern::Ignore) =>
            {
                self.define(*local, *mutable, value)
            }
            Pattern::Fields { fields, .. } if matches!(value, Val::Unset) => {
                fields.iter().try_for_each(|(_, field)| self.bind(field, Val::Unset))
            }
            _ => {
                let place = Place::cell(self.new_cell(value, false));
                self.bind_place(pattern, &place, None)
            }
        }
    }

    fn bind_place(
        &mut self,
        pattern: &Pattern,
        place: &Place,
        otherwise: Option<&Expr>,
    ) -> Flow<()> {
        let mut bindings = Vec::new();
        let matches = self.test(pattern, place, false, &mut bindings)?;
        otherwise.map(|otherwise| self.unless(matches, |this| this.expr(otherwise))).transpose()?;
        self.define_all(bindings)
    }

    fn define_all(&mut self, bindings: Vec<Binding>) -> Flow<()> {
        bindings
            .into_iter()
            .try_for_each(|(local, mutable, value)| self.define(local, mutable, value))
    }

    pub fn declare_variables(
        &mut self,
        pattern: &Pattern,
        init: Option<&Expr>,
        otherwise: Option<&Expr>,
    ) -> Flow<()> {
        match (pattern, init) {
            (_, None) => self.bind(pattern, Val::Unset),
            (Pattern::Bind { local, mutable: true, inner, .. }, Some(init @ Expr::Local(_)))
                if matches!(**inner, Pattern::Ignore) =>
            {
                let original = self.place(init)?;
                self.define_copy(*local, &original)
            }
            (Pattern::Bind { by_ref: false, .. }, Some(init)) if otherwise.is_none() => {
                let value = self.expr(init)?;
                self.bind(pattern, value)
            }
            (_, Some(init)) => {
                let place = self.place(init)?;
                self.bind_place(pattern, &place, otherwise)
            }
        }
    }

    pub fn choose(&mut self, place: &Place, arms: &[Arm]) -> Flow<Val> {
        let mut candidates = Vec::new();
        for arm in arms {
            let mut choices =
                if let Pattern::Or(choices) = &arm.pattern { &choices[..] } else { &[] };
            // Choices that bind are arms of their own, since each may borrow another place.
            if !choices.first().is_some_and(Pattern::binds) {
                choices = std::slice::from_ref(&arm.pattern);
            }
            for choice in choices {
                let mut bindings = Vec::new();
                let matches = self.test(choice, place, false, &mut bindings)?;
                if self.build.known(matches) != Some(false) {
                    candidates.push(Candidate { arm, matches, bindings });
                }
            }
        }
        self.first_of(&candidates)
    }

    fn first_of(&mut self, candidates: &[Candidate]) -> Flow<Val> {
        let Some((Candidate { arm, matches, bindings }, rest)) = candidates.split_first() else {
            return Err(super::elaborate::Stop::Jumped);
        };
        self.define_all(bindings.clone())?;
        // rustc has checked that some arm matches.
        let mut is_taken = if rest.is_empty() { self.build.bool(true) } else { *matches };
        if let Some(guard) = &arm.guard {
            let no = Val::Scalar(self.build.bool(false));
            let passes =
                self.branch(
                    is_taken,
                    |this, matches| if matches { this.expr(guard) } else { Ok(no.clone()) },
                )?;
            is_taken = self.scalar_of(passes)?;
        }
        self.branch(
            is_taken,
            |this, is_taken| if is_taken { this.expr(&arm.body) } else { this.first_of(rest) },
        )
    }

    /// Whether an enum is its variant `k`.
    pub fn is_variant(&mut self, value: &Group, k: usize) -> Value {
        let (Val::Scalar(number), Val::Group(_)) = (&value.items[0], &value.items[1 + k]) else {
            return self.build.bool(false);
        };
        let k = self.build.int(Scalar::U32, k as u64);
        self.build.prim(Prim::Eq, &[*number, k])
    }

    /// What is in an `Option`. If nothing is, jumps to `target`, with `None` or else with `()`.
    pub fn unwrap_or_jump(&mut self, option: Val, target: Target, with_none: bool) -> Flow<Val> {
        let Val::Group(option) = option else { return self.fail(MISTYPED) };
        let Some(names) = option.names.filter(|&names| std::ptr::eq(names, &OPTION)) else {
            return self.fail("`?` in a kernel works only on an `Option`");
        };
        let carried = if with_none { self.variant(names, 0, Vec::new()) } else { Val::unit() };
        let is_some = self.is_variant(&option, 1);
        self.unless(is_some, |this| Err(this.jump(target, carried.clone())))?;
        let Val::Group(some) = &option.items[2] else { return self.fail(MISTYPED) };
        Ok(some.items[0].clone())
    }

    /// Whether `place` matches. `by_ref` says that it was reached through a borrow, so that
    /// variables borrow too.
    fn test(
        &mut self,
        pattern: &Pattern,
        place: &Place,
        by_ref: bool,
        bindings: &mut Vec<Binding>,
    ) -> Flow<Value> {
        let always = self.build.bool(true);
        match pattern {
            Pattern::Ignore => Ok(always),
            Pattern::Typed(typing, inner) => {
                self.check_type(*typing, &self.shape_at(place).clone())?;
                self.test(inner, place, by_ref, bindings)
            }
            Pattern::Bind { local, mutable, by_ref: is_ref, inner } => {
                let value = if by_ref || *is_ref {
                    Val::Ref(Rc::new(place.clone()))
                } else {
                    self.read(place)?
                };
                bindings.push((*local, *mutable, value));
                self.test(inner, place, by_ref, bindings)
            }
            Pattern::Deref(inner) => self.test(
                inner,
                &self.borrowed(place).unwrap_or_else(|| place.clone()),
                false,
                bindings,
            ),
            Pattern::Fields { name, fields } => {
                let by_ref = by_ref || self.borrowed(place).is_some();
                let (mut place, mut matches) = (self.followed(place.clone()), always);
                let Val::Group(group) = self.shape_at(&place).clone() else {
                    return self.fail(format!("`{name}` is not a variant; a constant in a pattern needs a name in capitals"));
                };
                if (*name == "_") != group.names.is_none() {
                    return self.fail(MISTYPED);
                }
                if let Some(variants) = group.variants() {
                    let Some(k) = variants.iter().position(|(variant, _)| variant.name == *name)
                    else {
                        return self.fail(format!(
                            "this enum has no variant `{name}`; use the variant's own name"
                        ));
                    };
                    if matches!(group.items[1 + k], Val::Unset) {
                        return Ok(self.build.bool(false));
                    }
                    let number = self.read(&place.clone().then(Step::Item(0)))?;
                    let pair = [self.scalar_of(number)?, self.build.int(Scalar::U32, k as u64)];
                    (matches, place) =
                        (self.build.prim(Prim::Eq, &pair), place.then(Step::Item(1 + k)));
                }
                for (name, inner) in fields {
                    let field = self.field(place.clone(), name)?;
                    let also = self.test(inner, &field, by_ref, bindings)?;
                    matches = self.and(matches, also);
                }
                Ok(matches)
            }
            Pattern::Equal(bound) => self.compare_with(place, Comparison::Eq, bound),
            Pattern::Range { start, end, inclusive } => {
                let below = if *inclusive { Comparison::Le } else { Comparison::Lt };
                let tests = [(start, Comparison::Ge), (end, below)].into_iter();
                tests.filter_map(|(bound, order)| Some((bound.as_ref()?, order))).try_fold(
                    always,
                    |all, (bound, order)| {
                        let within = self.compare_with(place, order, bound)?;
                        Ok(self.and(all, within))
                    },
                )
            }
            Pattern::Or(choices) => {
                let (mut any, mut chosen) = (self.build.bool(false), Vec::<Binding>::new());
                for choice in choices.iter().rev() {
                    let mut own = Vec::new();
                    let matches = self.test(choice, place, by_ref, &mut own)?;
                    if self.build.known(matches) == Some(false) {
                        continue;
                    }
                    for (local, _, value) in &mut own {
                        if let Some((.., later)) = chosen.iter().find(|later| later.0 == *local) {
                            *value = Val::select(&mut self.build, matches, value, later)
                                .map_or_else(|| self.fail(CHOSEN_BORROW), Ok)?;
                        }
                    }
                    (any, chosen) = (self.build.prim(Prim::Or, &[any, matches]), own);
                }
                bindings.extend(chosen);
                Ok(any)
            }
        }
    }

    fn compare_with(
        &mut self,
        place: &Place,
        comparison: Comparison,
        bound: &Bound,
    ) -> Flow<Value> {
        let value = self.read(&self.followed(place.clone()))?;
        let text = match bound {
            Bound::Literal(text) => *text,
            Bound::Const(id) => {
                let constant = self.constant(*id)?;
                return self.compare_fields(comparison, value, constant, true);
            }
        };
        let scalar = self.scalar_of(value.clone())?;
        let literal = match self.build.ty(scalar) {
            Scalar::Bool => Some(Const::bool(text == "true")),
            ty @ Scalar::F32 => {
                text.parse::<f32>().ok().map(|number| Const::float(ty, number.into()))
            }
            ty @ Scalar::F64 => text.parse().ok().map(|number| Const::float(ty, number)),
            ty => text.parse().ok().map(|number| Const::int(ty, number)),
        };
        let Some(literal) = literal else { return self.fail(MISTYPED) };
        let literal = Val::Scalar(self.build.constant(literal));
        self.compare(comparison, value, literal)
    }
}
