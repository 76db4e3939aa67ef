//! Spatial queries, against brute force and closed forms.

use std::collections::HashMap;

use wp::geometry::{Aabb, Bvh, HashGrid, Mesh, marching_cubes, trilinear};
use wp::prelude::*;
use wp::{Result, kernel, launch, tid};

use crate::support::{array, assert_array, assert_close, assert_error, points, random, zeros};

type Points = Array<Vec3d>;
type Faces = Array<[u32; 3]>;

fn cloud(len: usize, seed: u64) -> Vec<Vec3d> {
    random(3 * len, seed).as_chunks().0.iter().map(|&p| Vec3d::from_array(p)).collect()
}

/// A number that tells which indices were listed, and how often.
#[wp::func]
fn signature(index: usize) -> u64 {
    (index as u64 + 1) * (index as u64 + 77)
}

fn signature_of<T: Copy>(items: &[T], is_listed: impl Fn(T) -> bool) -> u64 {
    (0..items.len()).filter(|&k| is_listed(items[k])).map(signature).sum()
}

#[test]
fn a_hash_grid_lists_each_neighbour_once() -> Result<()> {
    #[kernel]
    fn list(grid: &HashGrid<f64>, queries: &Points, radius: f64, out: &mut Array<u64>) {
        for j in grid.neighbors(queries[tid()], radius) {
            out[tid()] += signature(j);
        }
    }
    let queries = cloud(75, 0);
    for (len, cell, radius) in [
        (0, 0.3, 0.3),
        (3, 0.3, 0.9),
        (64, 0.5, 0.6),
        (500, 0.2, 0.2),
        (500, 0.05, 0.3),
        (500, 9.0, 0.3),
        (50, 1e-9, f64::INFINITY),
        (50, 0.3, -1.0),
        (500, 0.3, 0.0),
    ] {
        let (points, mut out) = (cloud(len, 0), zeros(75));
        launch(
            75,
            list(&HashGrid::new(&array(&points), cell)?, &array(&queries), radius, &mut out),
        )?;
        let want: Vec<_> =
            queries.iter().map(|&q| signature_of(&points, |p| p.distance(q) <= radius)).collect();
        assert_eq!(
            out.to_vec()?,
            want,
            "for {len} points, cells of {cell} and a radius of {radius}"
        );
    }
    assert_error(HashGrid::new(&array(&queries), 0.0), &["HashGrid", "positive"]);
    Ok(())
}

#[test]
fn a_bvh_finds_boxes_before_and_after_a_refit() -> Result<()> {
    #[kernel]
    fn list(bvh: &Bvh<f64>, queries: &Points, out: &mut Array<[u64; 2]>) {
        for j in bvh.overlaps(Aabb::<f64>::around(queries[tid()], 0.2)) {
            out[tid()][0] += signature(j);
        }
        for j in bvh.crossings(queries[tid()], Vec3d::new(0.0, -2.0, 0.0), 0.4) {
            out[tid()][1] += signature(j);
        }
    }
    let (queries, boxes) = (cloud(75, 9), |centres: &[Vec3d]| {
        array(&centres.iter().map(|&p| Aabb::around(p, 0.1)).collect::<Vec<_>>())
    });
    for len in [0, 1, 2, 5, 300] {
        let mut bvh = Bvh::new(&boxes(&cloud(len, 1)))?;
        for seed in [1, 2] {
            let (centres, mut out) = (cloud(len, seed), zeros(75));
            bvh.refit(&boxes(&centres))?;
            launch(75, list(&bvh, &array(&queries), &mut out))?;
            let is_crossed =
                |d: Vec3d| d.x.abs().max(d.z.abs()) <= 0.1 && (-0.9..=0.1).contains(&d.y);
            let want = |&q: &Vec3d| {
                [
                    signature_of(&centres, |p| (p - q).abs().max_element() <= 0.3),
                    signature_of(&centres, |p| is_crossed(p - q)),
                ]
            };
            assert_eq!(out.to_vec()?, queries.iter().map(want).collect::<Vec<_>>());
        }
    }
    Ok(())
}

/// The distance from a sphere of `radius`, sampled on `side` cubed nodes from -1 to 1.
fn ball(side: usize, radius: f64) -> Result<Array<f64>> {
    Array::<f64>::indices([side; 3])?
        .mul(2.0 / (side - 1) as f64)?
        .sub(1.0)?
        .square()?
        .sum_over(0)?
        .sqrt()?
        - radius
}

fn sphere(side: usize) -> Result<(Points, Faces)> {
    let (vertices, faces) = marching_cubes(&ball(side, 0.7)?, 0.0)?;
    Ok((
        Points::from_components(&vertices.components()?.mul(2.0 / (side - 1) as f64)?.sub(1.0)?)?,
        faces,
    ))
}

#[test]
fn marching_cubes_closes_any_field_and_follows_it() -> Result<()> {
    let mut rough = Array::<f64>::ones([14; 3])?;
    rough.assign(s![1..-1, 1..-1, 1..-1], Array::<f64>::rand([12; 3], 0)?)?;
    let mut edges = HashMap::<_, i32>::new();
    for [a, b, c] in marching_cubes(&rough, 0.5)?.1.to_vec()? {
        for (from, to) in [(a, b), (b, c), (c, a)] {
            *edges.entry((from.min(to), from.max(to))).or_default() +=
                if from < to { 1 } else { -1 };
        }
    }
    assert!(edges.len() > 5000 && edges.values().all(|&balance| balance == 0));

    let (vertices, faces) =
        sphere(24).and_then(|(vertices, faces)| Ok((vertices.to_vec()?, faces.to_vec()?)))?;
    let volume: f64 = faces
        .iter()
        .map(|face| face.map(|k| vertices[k as usize]))
        .map(|[a, b, c]| a.dot(b.cross(c)) / 6.0)
        .sum();
    assert_close(&[volume], &[4.0 / 3.0 * std::f64::consts::PI * 0.7f64.powi(3)], 0.015);
    assert_eq!(vertices.len(), faces.len() / 2 + 2);
    assert!(marching_cubes(&Array::<f32>::zeros([0, 2, 2])?, 0.0)?.1.is_empty());
    wp::gradcheck(
        |x| marching_cubes(&x[0], 0.0)?.0.components()?.square()?.sum(),
        &[&ball(4, 0.8)?],
        1,
    )
}

#[test]
fn trilinear_sampling_is_exact_on_a_linear_field() -> Result<()> {
    #[kernel]
    fn sample(grid: &Array<f64>, at: &Points, out: &mut Array<f64>) {
        out[tid()] = trilinear(grid, at[tid()]);
    }
    let f = |(grid, at): (Array<f64>, Points)| {
        let mut out = zeros(at.len());
        launch(at.len(), sample(&grid, &at, &mut out)).map(|()| out)
    };
    let inputs = (
        Array::arange(0.0, 24.0, 1.0)?.reshape([2, 3, 4])?,
        array(&[Vec3d::new(0.5, 1.25, 3.0), Vec3d::new(-1.0, 9.0, 0.0)]),
    );
    assert_array(f(inputs.clone()), &[2], &[14, 8]);
    let (of_grid, of_places) = wp::value_and_gradient(|inputs| f(inputs)?.sum(), &inputs)?.1;
    assert_array(of_places.components(), &[2, 3], &[12, 4, 1, 0, 0, 1]);
    assert_array(of_grid.slice(s![.., 1, 3]), &[2], &[0.375; 2]);
    Ok(())
}

/// The signed distance, the distance along a ray to the origin, and some of that hit's point and normal.
#[kernel]
fn probe(mesh: &Mesh<f64>, queries: &Points, out: &mut Points) {
    let (p, mut found) = (queries[tid()], Vec3d::splat(-9.0));
    found[0] = mesh.signed_distance(p, f64::INFINITY).unwrap_or(-9.0);
    if let Some(hit) = mesh.ray_cast(p, -p, f64::INFINITY) {
        (found[1], found[2]) = (hit.distance, hit.point.x + hit.normal.y);
    }
    out[tid()] = found;
}

fn probed(mesh: &Mesh<f64>, queries: &Points) -> Result<Points> {
    let mut out = zeros(queries.len());
    launch(queries.len(), probe(mesh, queries, &mut out)).map(|()| out)
}

/// The first two results of `probe`, from every face, by other formulas.
fn brute_force(triangles: &[[Vec3d; 3]], p: Vec3d) -> ([f64; 2], f64) {
    let (mut nearest, mut first, mut angle) = (f64::INFINITY, f64::INFINITY, 0.0);
    for &[a, b, c] in triangles {
        let (normal, sides) = ((b - a).cross(c - a).normalize(), [(a, b), (b, c), (c, a)]);
        let holds = |q: Vec3d| {
            normal != Vec3d::ZERO
                && sides.iter().all(|&(from, to)| (to - from).cross(q - from).dot(normal) >= 0.0)
        };
        let to_side = |(from, to): (Vec3d, Vec3d)| {
            p.distance(from.lerp(
                to,
                ((p - from).dot(to - from) / from.distance_squared(to).max(1e-300)).clamp(0.0, 1.0),
            ))
        };
        let (height, t) = (normal.dot(p - a), normal.dot(p - a) / normal.dot(p));
        nearest = sides
            .map(to_side)
            .into_iter()
            .chain(holds(p).then_some(height.abs()))
            .fold(nearest, f64::min);
        first = if t >= 0.0 && holds(p - p * t) { first.min(t) } else { first };
        let [a, b, c] = [a, b, c].map(|corner| (corner - p).normalize());
        angle += 2.0 * a.dot(b.cross(c)).atan2(1.0 + a.dot(b) + b.dot(c) + c.dot(a));
    }
    ([nearest, if first.is_finite() { first } else { -9.0 }], angle / (4.0 * std::f64::consts::PI))
}

fn assert_agrees_with_brute_force(
    vertices: &[Vec3d],
    faces: &[[u32; 3]],
    queries: &[Vec3d],
) -> Result<()> {
    let found = probed(&Mesh::new(&array(vertices), &array(faces))?, &array(queries))?.to_vec()?;
    let triangles: Vec<_> = faces.iter().map(|face| face.map(|k| vertices[k as usize])).collect();
    for (&p, found) in queries.iter().zip(found) {
        let (want, winding) = brute_force(&triangles, p);
        assert_close(&[found.x.abs(), found.y], &want, 1e-9);
        assert!(
            (winding - 0.5).abs() < 0.1 || (found.x < 0.0) == (winding > 0.5),
            "{found:?} at a winding of {winding}"
        );
    }
    Ok(())
}

#[test]
fn mesh_queries_agree_with_brute_force() -> Result<()> {
    let (vertices, mut faces) =
        sphere(10).and_then(|(vertices, faces)| Ok((vertices.to_vec()?, faces.to_vec()?)))?;
    let queries: Vec<_> = points::<3>().into_iter().map(Vec3d::from_array).collect();
    assert_agrees_with_brute_force(&vertices, &faces, &queries)?;
    faces.truncate(faces.len() * 2 / 3);
    faces.extend([[0, 0, 0], [1, 50, 50], [7, 90, 7]]);
    assert_agrees_with_brute_force(&vertices, &faces, &queries)?;
    assert_array(
        probed(&Mesh::new(&zeros(0), &zeros(0))?, &array(&queries[..1]))?.components(),
        &[1, 3],
        &[-9; 3],
    );
    assert_error(
        Mesh::new(&array(&vertices[..3]), &array(&[[0, 1, 3]])),
        &["face 0", "[0, 1, 3]", "3 vertices"],
    );
    Ok(())
}

#[test]
#[ignore = "it needs OBJ files, in the folder that WP_MESHES names"]
fn real_meshes_agree_with_brute_force() -> Result<()> {
    for file in std::fs::read_dir(std::env::var("WP_MESHES").unwrap()).unwrap() {
        let (vertices, faces) = crate::obj::load(&file.unwrap().path()).unwrap();
        let vertices: Vec<Vec3d> = vertices.into_iter().map(Vec3::cast).collect();
        let size = vertices.iter().map(|p| p.distance(vertices[0])).fold(0.0, f64::max);
        let near =
            |(k, offset): (usize, Vec3d)| vertices[k * 7919 % vertices.len()] + offset * size * 0.2;
        assert_agrees_with_brute_force(
            &vertices,
            &faces,
            &cloud(200, 0).into_iter().enumerate().map(near).collect::<Vec<_>>(),
        )?;
    }
    Ok(())
}

#[test]
fn gradients_reach_the_query_and_the_vertices_through_refits() -> Result<()> {
    let (vertices, faces) = sphere(4)?;
    let (start, queries) = (Mesh::new(&vertices, &faces)?, array(&cloud(6, 3)));
    let f = |x: &[Points]| {
        let mut mesh = start.clone();
        mesh.refit(&x[0])?;
        let before = probed(&mesh, &x[1])?;
        mesh.refit(&x[0].map(wp::function!(|p: Vec3d| p * 1.5 + Vec3d::X * p.y * 0.3))?)?;
        before + probed(&mesh, &x[1])?
    };
    wp::gradcheck(
        f,
        &[&vertices.add(array(&cloud(vertices.len(), 4)).mul(Vec3d::splat(0.05))?)?, &queries],
        1,
    )?;

    let floor = Mesh::new(&array(&[-Vec3d::X, Vec3d::X, Vec3d::Y * 2.0]), &array(&[[0, 1, 2]]))?;
    let on_surface = wp::value_and_gradient(
        |p| probed(&floor, &p)?.components()?.slice(s![0, 0]),
        &array(&[Vec3d::Y]),
    )?
    .1;
    assert_array(on_surface.components(), &[1, 3], &[0, 0, 1]);
    Ok(())
}

#[test]
fn single_precision_queries_do_not_depend_on_the_unit_of_length() -> Result<()> {
    #[kernel]
    fn measure(mesh: &Mesh, queries: &Array<Vec3>, out: &mut Array<Vec2>) {
        let p = queries[tid()];
        out[tid()].x = mesh.signed_distance(p, f32::INFINITY).unwrap_or(0.0);
        out[tid()].y = mesh
            .ray_cast(p, -p, f32::INFINITY)
            .map_or(0.0, |hit| hit.distance * hit.normal.length());
    }
    let ((vertices, faces), queries) = (sphere(6)?, array(&cloud(75, 2)));
    let want =
        probed(&Mesh::new(&vertices, &faces)?, &queries)?.components()?.slice(s![.., ..2])?;
    for unit in [1e-14, 1.0, 1e14] {
        let scaled = |points: &Points| {
            Array::from_components(&points.components()?.mul(unit)?.cast::<f32>()?)
        };
        let mut out = zeros(75);
        launch(
            75,
            measure(&Mesh::new(&scaled(&vertices)?, &faces)?, &scaled(&queries)?, &mut out),
        )?;
        let got = out.components()?.cast::<f64>()?.div(array(&[unit, 1.0]))?;
        assert_close(&got.to_vec()?, &want.to_vec()?, 1e-5);
    }
    Ok(())
}
