//! The cluster that these tests share. Helm installs its operator, since the story has kustomize do so.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use sandbox::operator::Installer;
use sandbox::prelude::*;
use sandbox::{image, real_nodes};

pub fn operator_image() -> &'static Path {
    static IMAGE: LazyLock<Result<PathBuf>> =
        LazyLock::new(|| real_nodes::check_rights().and_then(|()| image::operator("dev")));
    IMAGE.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

/// A scenario with so many real nodes.
#[track_caller]
pub fn real(nodes: usize) -> Scenario {
    static CLUSTER: LazyLock<Result<Arc<Cluster>>> =
        LazyLock::new(|| Cluster::start(Options::real_nodes(operator_image(), Installer::Helm)));
    match &*CLUSTER {
        Ok(cluster) => Scenario::with_nodes(cluster, nodes),
        Err(error) => panic!("the shared cluster did not start: {error:#}"),
    }
}
