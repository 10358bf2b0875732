//! The registry that stands in for every other on real nodes. It starts with busybox alone.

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
const PORT: u16 = 5000;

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

        let archive = plane.host.path("busybox.tar");
        busybox(&programs.runtime.join("bin/busybox"))?.write(&archive)?;
        let registry = Self { plane, crane: programs.crane.clone(), _server: server };
        registry.push(&archive, "library/busybox:1.37")?;
        registry.push(&archive, "library/busybox:latest")?;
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
fn busybox(binary: &Path) -> Result<Image> {
    let config = serde_json::json!({"Cmd": ["sleep", "2147483647"], "Env": ["PATH=/bin"]});
    let mut image = Image::new("busybox", "1.37", config);
    image.add_file("bin/busybox", 0o755, binary)?;
    let applets = tools::output(std::process::Command::new(binary).arg("--list"))?;
    for applet in applets.lines().filter(|&applet| applet != "busybox") {
        image.add_link(&format!("bin/{applet}"), "busybox")?;
    }
    Ok(image)
}
