//! Reads OBJ files.

use std::path::Path;

use wp::prelude::*;

/// Vertices, and the indices of the corners of triangles.
pub type Surface = (Vec<Vec3>, Vec<[u32; 3]>);

/// The vertices of a file, and the triangles of all its objects. It need have no faces.
pub fn load(path: &Path) -> Result<Surface, String> {
    let failed = |cause: String| format!("{}: {cause}", path.display());
    let bytes = std::fs::read(path).map_err(|error| failed(error.to_string()))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let data =
        obj::ObjData::load_buf_with_config(text.as_bytes(), obj::LoadConfig { strict: false })
            .map_err(|error| failed(error.to_string()))?;
    let mut faces = Vec::new();
    for obj::SimplePolygon(corners) in
        data.objects.iter().flat_map(|object| &object.groups).flat_map(|group| &group.polys)
    {
        if corners.iter().any(|corner| corner.0 >= data.position.len()) {
            return Err(failed(format!(
                "a face names a vertex that is not among the {}",
                data.position.len()
            )));
        }
        faces.extend((2..corners.len()).map(|k| [0, k - 1, k].map(|k| corners[k].0 as u32)));
    }
    Ok((data.position.into_iter().map(Vec3::from_array).collect(), faces))
}
