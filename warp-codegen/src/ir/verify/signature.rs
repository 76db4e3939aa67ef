//! The invariants of a function's declarations.

use cranelift_entity::EntityRef;

use super::{Culprit, Verdict, Violation, require};
use crate::MAX_RANK;
use crate::ir::{ArrayDecl, Element, Param, Scalar, Signature, Storage};

/// The most bytes of an element, scalars of a local array or steps of a trail. Back ends multiply
/// these by small numbers, which must not overflow.
const MAX_SIZE: usize = i32::MAX as usize;

pub(super) fn check(signature: &Signature) -> Result<(), Violation> {
    let blame = |culprit, verdict: Verdict| {
        verdict.map_err(|cause| Violation { culprit, site: None, cause })
    };
    blame(Culprit::Kernel, kernel(signature))?;
    for (site, data) in &signature.sites {
        let is_earlier = data.caller.is_none_or(|caller| caller.index() < site.index());
        let verdict = require(is_earlier, || format!("the caller of {site} does not precede it"));
        blame(Culprit::Site(site), verdict)?;
    }
    for (param, decl) in &signature.params {
        let verdict = require(!decl.ty.is_half(), || format!("{} is a half", decl.name));
        blame(Culprit::Param(param), verdict)?;
    }
    for (id, decl) in &signature.arrays {
        let verdict = array(signature, decl).map_err(|cause| format!("{}: {cause}", decl.name));
        blame(Culprit::Array(id), verdict)?;
    }
    for (trail, steps) in &signature.trails {
        let steps = steps.unwrap_or(1);
        let verdict =
            require((1..=MAX_SIZE).contains(&steps), || format!("{trail} has {steps} steps"));
        blame(Culprit::Trail(trail), verdict)?;
    }
    Ok(())
}

fn kernel(signature: &Signature) -> Verdict {
    let rank = signature.rank;
    require(!signature.sites.is_empty(), || "the kernel has no site".to_owned())?;
    require(rank <= MAX_RANK, || format!("the grid has {rank} axes, and the most is {MAX_RANK}"))?;
    require(rank <= signature.params.len(), || format!("the grid needs {rank} parameters"))?;
    signature.grid().into_iter().try_for_each(|extent| index_param(signature, extent))
}

fn index_param(signature: &Signature, param: Param) -> Verdict {
    let decl = signature.params.get(param).ok_or_else(|| format!("there is no {param}"))?;
    require(decl.ty == Scalar::U64, || format!("{} is {}, not u64", decl.name, decl.ty))
}

fn array(signature: &Signature, decl: &ArrayDecl) -> Verdict {
    let rank = decl.dims.len();
    require(rank <= MAX_RANK, || format!("it has {rank} axes, and the most is {MAX_RANK}"))?;
    decl.dims.iter().try_for_each(|&dim| index_param(signature, dim))?;
    element(&decl.element)?;
    if let Some(view) = &decl.view {
        let count = view.strides.len();
        require(count == rank, || format!("it has {count} strides for {rank} axes"))?;
        let mut params = view.strides.iter().copied().chain([view.len, view.offset]);
        params.try_for_each(|param| index_param(signature, param))?;
        let is_small = view.form.last_stride.is_none_or(|stride| (-1..=1).contains(&stride));
        require(is_small, || "a fixed stride is -1, 0 or 1".to_owned())?;
    }
    let Some(len) = decl.fixed_len() else { return Ok(()) };
    require(len <= MAX_SIZE, || format!("it has {len} elements"))?;
    require(rank == 0 && decl.view.is_none(), || "only a given array has a layout".to_owned())?;
    let ty = match decl.element.leaves[..] {
        [leaf] if leaf.ty.bytes() == decl.element.size && !leaf.ty.is_half() => leaf.ty,
        _ => return Err("its element must be the type of one value".to_owned()),
    };
    let Storage::Table(constants) = &decl.storage else { return Ok(()) };
    require(constants.iter().all(|it| it.ty() == ty), || format!("a constant is not {ty}"))
}

fn element(element: &Element) -> Verdict {
    let size = element.size;
    require(size <= MAX_SIZE, || format!("its element has {size} bytes"))?;
    let mut leaves: Vec<_> = element.leaves.iter().enumerate().collect();
    leaves.sort_by_key(|(_, leaf)| leaf.offset);
    let mut end = 0;
    for (k, leaf) in leaves {
        let bytes = leaf.ty.bytes();
        require(leaf.offset >= end, || format!("leaf {k} overlaps another"))?;
        end = leaf.offset.saturating_add(bytes);
        require(end <= size, || format!("leaf {k} lies outside its element"))?;
        let is_aligned = leaf.offset.is_multiple_of(bytes) && size.is_multiple_of(bytes);
        require(is_aligned, || format!("leaf {k} is not aligned"))?;
    }
    Ok(())
}
