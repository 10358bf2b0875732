//! The manifests that `wrap` and `validate` read.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

use crate::config::installed::Installed;
use crate::model::components::kinds::Kinds;
use crate::util::json::{items, normalized, text};

/// Room for several AppWrappers of the largest size.
const LARGEST_FILE: u64 = 8 << 20;

#[derive(Args)]
pub(super) struct Input {
    /// YAML or JSON: a file, a folder, or -
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Operator configuration, for its kinds
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) struct Document {
    pub file: String,
    /// Has an `apiVersion` and a `kind`.
    pub object: Value,
}

impl Input {
    pub fn kinds(&self) -> Result<Kinds> {
        let Some(file) = &self.config else { return Ok(Kinds::new(&[])) };
        let installed = read(file).and_then(|text| Installed::parse(&text)).with_context(|| shown(file))?;
        Ok(Kinds::new(&installed.settings.kinds))
    }

    pub fn documents(&self) -> Result<Vec<Document>> {
        documents(&self.files)
    }
}

pub(super) fn documents(files: &[PathBuf]) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for given in files {
        for file in files_in(given).with_context(|| shown(given))? {
            let objects = read(&file).and_then(|text| objects(&text)).with_context(|| shown(&file))?;
            documents.extend(objects.into_iter().map(|object| Document { file: shown(&file), object }));
        }
    }
    ensure!(!documents.is_empty(), "the input holds no resources");
    Ok(documents)
}

fn is_stdin(file: &Path) -> bool {
    file == Path::new("-")
}

fn shown(file: &Path) -> String {
    if is_stdin(file) { "standard input".into() } else { file.display().to_string() }
}

fn read(file: &Path) -> Result<String> {
    let source: Box<dyn Read> = if is_stdin(file) { Box::new(io::stdin()) } else { Box::new(fs::File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than {} MiB; split it", LARGEST_FILE >> 20);
    Ok(io::read_to_string(bytes.as_slice())?)
}

fn files_in(given: &Path) -> Result<Vec<PathBuf>> {
    if !given.is_dir() {
        return Ok(vec![given.to_owned()]);
    }
    let mut files = fs::read_dir(given)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending == *known))
    });
    files.sort();
    Ok(files)
}

fn objects(source: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    let documents = crate::util::yaml::documents(source)?;
    for (index, document) in documents.iter().enumerate() {
        let is_list = text(&document["kind"]).ends_with("List") && document.get("items").is_some();
        for object in if is_list { items(&document["items"]) } else { std::slice::from_ref(document) } {
            for field in ["apiVersion", "kind"] {
                ensure!(
                    !text(&object[field]).is_empty(),
                    "document {} is no Kubernetes resource: it has no {field}",
                    index + 1
                );
            }
            objects.push(normalized(object));
        }
    }
    Ok(objects)
}
