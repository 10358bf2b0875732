//! The cache folder, which any number of sandboxes may fill at once.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::progress;

/// The cache entry `name`, made by `install` unless it has all of `files`.
pub fn entry(name: &str, files: &[PathBuf], install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root = root()?;
    fs::create_dir_all(&root)?;
    let folder = root.join(name);
    let lock = File::create(root.join(format!("{name}.lock")))?;
    lock.lock()?;
    // Outlasts an install that was interrupted with its files in place but incomplete.
    let unfinished = root.join(format!("{name}.unfinished"));
    if unfinished.exists() || !files.iter().all(|file| folder.join(file).exists()) {
        File::create(&unfinished)?;
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        progress::during(&format!("installing {name}"), || install(&folder))?;
        fs::remove_file(unfinished)?;
    }
    Ok(folder)
}

fn root() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.context("set HOME or XDG_CACHE_HOME")?.join("appwrapper-sandbox"))
}
