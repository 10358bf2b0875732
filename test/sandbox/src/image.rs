//! Container images of one layer, written without a container engine. The same files give the same archive.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use crate::tools::cargo::{self, Architecture};

const OPERATOR: &str = "appwrapper-operator";
const AGENT: &str = "appwrapper-agent";
const AUTHORITIES: &str = "etc/ssl/certs/ca-certificates.crt";
const MEDIA_TYPE: &str = "application/vnd.oci.image";

/// Builds the operator's image in a Cargo profile, for this machine. Returns the archive's path.
pub fn operator(profile: &str) -> Result<PathBuf> {
    let archive = cargo::operator(profile)?.with_extension("tar");
    write_operator(profile, Architecture::own()?, &archive).map(|()| archive)
}

/// Writes what the Dockerfile describes.
pub(crate) fn write_operator(profile: &str, architecture: Architecture, archive: &Path) -> Result<()> {
    let config = json!({"User": "65532:65532", "Entrypoint": [format!("/{OPERATOR}")]});
    let mut image = Image::new(OPERATOR, env!("CARGO_PKG_VERSION"), config);
    for program in [OPERATOR, AGENT] {
        image.add_file(program, 0o755, &cargo::shipped(program, profile, architecture)?)?;
    }
    image.add_file(AUTHORITIES, 0o644, &Path::new("/").join(AUTHORITIES))?;
    image.add_file("licenses/LICENSE", 0o644, &crate::repository().join("LICENSE"))?;
    image.write(architecture, archive)
}

pub(crate) fn sha256(contents: &[u8]) -> String {
    digest(&SHA256, contents).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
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
    pub fn write(self, architecture: Architecture, path: &Path) -> Result<()> {
        let mut archive = Builder::new(Vec::new());
        let mut blob = |kind: &str, contents: &[u8]| -> Result<(Value, String)> {
            let hash = sha256(contents);
            let (path, digest) = (format!("blobs/sha256/{hash}"), format!("sha256:{hash}"));
            append(&mut archive, &path, 0o644, contents)?;
            Ok((json!({"mediaType": format!("{MEDIA_TYPE}.{kind}"), "digest": digest, "size": contents.len()}), path))
        };
        let (layer, layer_path) = blob("layer.v1.tar", &self.layer.into_inner()?)?;
        let rootfs = json!({"type": "layers", "diff_ids": [layer["digest"]]});
        let config =
            json!({"os": "linux", "architecture": architecture.name(), "config": self.config, "rootfs": rootfs});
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
