//! A mistake gives one error, on the user's own line.
//!
//! Each file in `tests/ui` marks the lines that must have an error with `//~`. What follows that is
//! part of the message if the message is ours, and rustc's code if it is rustc's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

#[derive(Debug)]
struct Diagnostic {
    file: String,
    line: usize,
    text: String,
}

fn name_of(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().to_owned()
}

fn expected_in(path: &Path) -> Vec<Diagnostic> {
    let mut expected = Vec::new();
    for (code, line) in fs::read_to_string(path).unwrap().lines().zip(1..) {
        let mark = |text: &str| Diagnostic { file: name_of(path), line, text: text.trim().into() };
        expected.extend(code.split("//~").skip(1).map(mark));
    }
    expected
}

/// What cargo says of a package that has each of `files` as a program.
fn check(root: &Path, files: &[PathBuf]) -> std::process::Output {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let package = scratch.join("ui");
    let mut manifest = format!(
        "[package]\nname = 'ui'\nedition = '2024'\n[workspace]\n[dependencies]\nwp.path = '{}'\n",
        root.display()
    );
    for file in files {
        manifest += &format!("[[bin]]\nname = '{}'\npath = '{}'\n", name_of(file), file.display());
    }
    // With the workspace's versions, profile and folder, what `cargo check` has done is used again.
    let own = fs::read_to_string(root.join("Cargo.toml")).unwrap();
    manifest += &own[own.find("[profile.dev]").unwrap()..];
    fs::create_dir_all(&package).unwrap();
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::copy(root.join("Cargo.lock"), package.join("Cargo.lock")).unwrap();
    Command::new(env!("CARGO"))
        .args(["check", "--offline", "--keep-going", "--message-format=json", "--target-dir"])
        .arg(scratch.parent().unwrap())
        .current_dir(package)
        .output()
        .unwrap()
}

/// The error that a line of cargo's output reports, if it has a place.
fn error_in(output: &str) -> Option<Diagnostic> {
    let output: Value = serde_json::from_str(output).ok()?;
    let message = Some(&output["message"]).filter(|message| message["level"] == "error")?;
    let span = message["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
    let code = message["code"]["code"].as_str().unwrap_or_default();
    Some(Diagnostic {
        file: name_of(Path::new(span["file_name"].as_str()?)),
        line: span["line_start"].as_u64()? as usize,
        text: format!("{code} {}", message["message"].as_str()?),
    })
}

#[test]
fn mistakes_are_reported_where_they_are() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = fs::read_dir(root.join("tests/ui")).unwrap();
    let files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    let output = check(root, &files);
    let mut unexpected: Vec<_> =
        String::from_utf8_lossy(&output.stdout).lines().filter_map(error_in).collect();
    let mut missing = Vec::new();
    for want in files.iter().flat_map(|file| expected_in(file)) {
        let is_wanted = |got: &Diagnostic| {
            got.file == want.file && got.line == want.line && got.text.contains(&want.text)
        };
        match unexpected.iter().position(is_wanted) {
            Some(position) => _ = unexpected.remove(position),
            None => missing.push(want),
        }
    }
    assert!(
        missing.is_empty() && unexpected.is_empty(),
        "missing: {missing:#?}\nunexpected: {unexpected:#?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
