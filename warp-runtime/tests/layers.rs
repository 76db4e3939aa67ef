//! Imports point down, and only a device's own folder and the list name it.

use std::path::{Path, PathBuf};

fn sources(folder: &Path, found: &mut Vec<PathBuf>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() { sources(&path, found) } else { found.push(path) }
    }
}

/// Each module's path under `src`, and its code without comments.
fn modules() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut paths = Vec::new();
    sources(&root, &mut paths);
    let module = |path: PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        (path.strip_prefix(&root).unwrap().to_string_lossy().replace('\\', "/"), code)
    };
    paths.into_iter().map(module).filter(|(path, _)| path != "lib.rs").collect()
}

/// The layer that the crate's documentation gives to a top-level module.
fn layer(module: &str) -> Option<u32> {
    let mut rows = include_str!("../src/lib.rs").lines().filter_map(|line| {
        let (layer, rest) = line.strip_prefix("//! | ")?.split_once(" | ")?;
        Some((layer.parse().ok()?, rest.split(" | ").next()?))
    });
    rows.find(|(_, modules)| modules.contains(&format!("`{module}`"))).map(|(layer, _)| layer)
}

#[test]
fn imports_point_down() {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    for (path, code) in modules() {
        let own = layer(path.split(['/', '.']).next().unwrap()).expect(&path);
        for import in code.split("crate::").skip(1) {
            let list = import.strip_prefix('{').map(|list| list.split('}').next().unwrap());
            for item in list.map_or(vec![import], |list| list.split(',').collect()) {
                let name = item.trim_start().split(|c| !is_in_name(c)).next().unwrap();
                assert!(
                    name == "PerArray" || layer(name).expect(name) <= own,
                    "{path} imports {name}"
                );
            }
        }
    }
}

#[test]
fn devices_are_named_in_their_folders_alone() {
    for (path, code) in modules() {
        let may_name_any = path == "devices/mod.rs";
        for device in ["cpu", "cuda", "debug"].into_iter().filter(|_| !may_name_any) {
            let names = [format!("Device::{device}("), format!("devices::{device}")];
            let is_own = path.starts_with(&format!("devices/{device}/"));
            assert!(
                is_own || !names.iter().any(|name| code.contains(name)),
                "{path} names {device}"
            );
        }
    }
}
