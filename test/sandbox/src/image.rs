//! Container images of one layer, written without a container engine. The same files give the same archive.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use crate::tools::cargo;

const OPERATOR: &str = "appwrapper-operator";
const AGENT: &str = "appwrapper-agent";
const MEDIA_TYPE: &str = "application/vnd.oci.image";

/// Builds the operator in a Cargo profile and writes what the Dockerfile describes. Returns the archive's path.
pub fn operator(profile: &str) -> Result<PathBuf> {
    let binary = cargo::operator(profile)?;
    let config = json!({"User": "65532:65532", "Entrypoint": [format!("/{OPERATOR}")]});
    let mut image = Image::new(OPERATOR, env!("CARGO_PKG_VERSION"), config);
    image.add_file(OPERATOR, 0o755, &binary)?;
    image.add_file(AGENT, 0o755, &cargo::of_image(AGENT, profile)?)?;
    image.add_file("licenses/LICENSE", 0o644, &crate::repository().join("LICENSE"))?;
    let archive = binary.with_extension("tar");
    image.write(&archive)?;
    Ok(archive)
}

pub struct Image {
    name: String,
    tag: String,
    config: Value,
    layer: Builder<Vec<u8>>,
}

impl Image {
    /// `config` has the OCI fields that say how to run it, such as `Entrypoint`.
    pub fn new(name: &str, tag: &str, config: Value) -> Self {
        Self { name: name.into(), tag: tag.into(), config, layer: Builder::new(Vec::new()) }
    }

    pub fn add_file(&mut self, path: &str, mode: u32, source: &Path) -> Result<()> {
        let contents = fs::read(source).with_context(|| format!("reading {}", source.display()))?;
        append(&mut self.layer, path, mode, &contents)
    }

    pub fn add_script(&mut self, path: &str, script: &str) -> Result<()> {
        append(&mut self.layer, path, 0o755, format!("#!/bin/sh\n{script}\n").as_bytes())
    }

    pub fn add_link(&mut self, path: &str, target: &str) -> Result<()> {
        Ok(self.layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?)
    }

    /// Writes an OCI archive. Like that of `docker save`, it also has the `manifest.json` that crane reads.
    pub fn write(self, path: &Path) -> Result<()> {
        let mut archive = Builder::new(Vec::new());
        let mut blob = |kind: &str, contents: &[u8]| -> Result<(Value, String)> {
            let hash: String = digest(&SHA256, contents).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            let (path, digest) = (format!("blobs/sha256/{hash}"), format!("sha256:{hash}"));
            append(&mut archive, &path, 0o644, contents)?;
            Ok((json!({"mediaType": format!("{MEDIA_TYPE}.{kind}"), "digest": digest, "size": contents.len()}), path))
        };
        let (layer, layer_path) = blob("layer.v1.tar", &self.layer.into_inner()?)?;
        let rootfs = json!({"type": "layers", "diff_ids": [layer["digest"]]});
        let config = json!({"os": "linux", "architecture": architecture()?, "config": self.config, "rootfs": rootfs});
        let (config, config_path) = blob("config.v1+json", config.to_string().as_bytes())?;
        let kind = format!("{MEDIA_TYPE}.manifest.v1+json");
        let manifest = json!({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer]});
        let (mut manifest, _) = blob("manifest.v1+json", manifest.to_string().as_bytes())?;
        manifest["annotations"] = json!({"org.opencontainers.image.ref.name": self.tag});

        let reference = format!("{}:{}", self.name, self.tag);
        for (file, contents) in [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", json!({"schemaVersion": 2, "manifests": [manifest]})),
            ("manifest.json", json!([{"Config": config_path, "RepoTags": [reference], "Layers": [layer_path]}])),
        ] {
            append(&mut archive, file, 0o644, contents.to_string().as_bytes())?;
        }
        fs::write(path, archive.into_inner()?).with_context(|| format!("writing {}", path.display()))
    }
}

fn architecture() -> Result<&'static str> {
    match std::env::consts::ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => bail!("images are written for amd64 and arm64, not for {other}"),
    }
}

fn append(archive: &mut Builder<Vec<u8>>, path: &str, mode: u32, contents: &[u8]) -> Result<()> {
    Ok(archive.append_data(&mut header(EntryType::Regular, mode, contents.len()), path, contents)?)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}
