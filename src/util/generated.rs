//! Keeps files that are generated from the code current.

use std::path::Path;

/// Fails if the file differs from `expected`; with `UPDATE_GENERATED` set, rewrites it first.
pub(crate) fn assert_current(path: &str, expected: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&file, expected).unwrap();
    }
    let found = std::fs::read_to_string(&file).unwrap_or_default();
    assert!(found == expected, "{path} is stale: run `UPDATE_GENERATED=1 cargo test --lib`");
}
