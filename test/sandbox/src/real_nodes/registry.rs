//! The registry that stands in for every other on real nodes. It starts with busybox, and images made from that.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::cluster::control_plane::ControlPlane;
use crate::host::Process;
use crate::host::network::GATEWAY;
use crate::image::Image;
use crate::tools::{self, NodePrograms};

/// As `node/containerd.toml` has it.
pub(super) const PORT: u16 = 5000;

/// Each is busybox, with a script in the place of a program that its namesake is run for.
const IMAGES: [(&str, Option<(&str, &str)>); 4] = [
    ("library/busybox:1.37", None),
    ("library/busybox:latest", None),
    // A PyTorchJob's workers wait for their master with `sh -c`. Unlike Alpine's, this nslookup fails if any search
    // domain does.
    ("library/alpine:3.10", Some(("sh", r#"exec /bin/sh -c "nslookup() { busybox nslookup \$1 | grep ^Name; }; $2""#))),
    // PyTorch itself is a folder of the node, whose scripts name their interpreter by its path on the machine.
    ("pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime", Some(("torchrun", r#"exec python /pytorch/bin/torchrun "$@""#))),
];

pub struct Registry {
    plane: Arc<ControlPlane>,
    crane: PathBuf,
    _server: Process,
}

impl Registry {
    pub(super) fn start(plane: Arc<ControlPlane>, programs: &NodePrograms) -> Result<Self> {
        let mut command = plane.host.command(&programs.crane);
        let server = plane.host.spawn("registry", command.args(["registry", "serve", "--address", &address()]))?;
        server.wait_until("listening", || TcpStream::connect(address()).is_ok())?;

        let registry = Self { plane, crane: programs.crane.clone(), _server: server };
        let archive = registry.plane.host.path("image.tar");
        for (path, script) in IMAGES {
            busybox(&programs.runtime.join("bin/busybox"), script)?
                .write(crate::tools::cargo::Architecture::own()?, &archive)?;
            registry.push(&archive, path)?;
        }
        Ok(registry)
    }

    /// Pushes an image's archive. A pod then gets it as `<any registry>/<path>`.
    pub fn push(&self, archive: &Path, path: &str) -> Result<()> {
        let mut crane = self.plane.host.command(&self.crane);
        tools::output(crane.args(["push", "--insecure"]).arg(archive).arg(format!("{}/{path}", address()))).map(drop)
    }
}

fn address() -> String {
    format!("{GATEWAY}:{PORT}")
}

/// It sleeps by default, so that it also serves as each pod's pause container.
fn busybox(binary: &Path, script: Option<(&str, &str)>) -> Result<Image> {
    let config = serde_json::json!({"Cmd": ["sleep", "2147483647"], "Env": ["PATH=/usr/local/bin:/bin:/pytorch/bin"]});
    let mut image = Image::new("busybox", "1.37", config);
    image.add_file("bin/busybox", 0o755, binary)?;
    let applets = tools::output(std::process::Command::new(binary).arg("--list"))?;
    for applet in applets.lines().filter(|&applet| applet != "busybox") {
        image.add_link(&format!("bin/{applet}"), "busybox")?;
    }
    if let Some((name, script)) = script {
        image.add_script(&format!("usr/local/bin/{name}"), script)?;
    }
    Ok(image)
}
