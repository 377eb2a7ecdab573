//! Checks that imports run one way, and that each database stays in its folder.

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 12] = [
    "base",
    "signature",
    "model",
    "settings",
    "outbound",
    "http",
    "transform",
    "pull",
    "api",
    "rules",
    "config",
    "store",
];

fn source_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| source_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|file| file.exists())),
    }
}

#[test]
fn no_layer_imports_from_one_above_it() {
    for (place, layer) in LAYERS.iter().enumerate() {
        let files = source_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer));
        assert!(!files.is_empty(), "{layer}");
        for file in files {
            let text = fs::read_to_string(&file).unwrap();
            let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            for above in &LAYERS[place + 1..] {
                assert!(!code.contains(&format!("crate::{above}")), "{} uses {above}", file.display());
            }
            for (library, home) in [("rusqlite", "store/sqlite"), ("tokio_postgres", "store/postgres")] {
                let is_at_home = file.ancestors().any(|folder| folder.ends_with(home));
                assert!(is_at_home || !code.contains(library), "{} uses {library}", file.display());
            }
        }
    }
}
