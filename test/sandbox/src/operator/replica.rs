//! One process of the operator.

use std::process::ExitStatus;

use anyhow::Result;

use super::service::Service;
use crate::host::{Process, loopback};
use crate::wait;

/// Where a replica listens, on 127.0.0.1.
#[derive(Clone, Copy)]
pub struct Ports {
    pub webhook: u16,
    pub health: u16,
    pub metrics: u16,
    pub agents: u16,
}

impl Ports {
    pub(super) fn free() -> Result<Self> {
        Ok(Self {
            webhook: loopback::free_port()?,
            health: loopback::free_port()?,
            metrics: loopback::free_port()?,
            agents: loopback::free_port()?,
        })
    }
}

pub struct Replica {
    pub ports: Ports,
    pub(super) process: Process,
    pub(super) service: Service,
}

impl Replica {
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// The status code and body of a plain HTTP GET on one of its [`Ports`].
    pub fn get(&self, port: u16, path: &str) -> Result<(u16, String)> {
        loopback::get(port, path)
    }

    /// Waits for `/readyz`, and from then on sends it webhook requests.
    pub fn wait_ready(&self) -> Result<()> {
        self.process.wait_until("ready", || loopback::is_ready(self.ports.health))?;
        self.service.add(self.ports.webhook);
        Ok(())
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.process.exit_status()
    }

    pub fn wait_exit(&self) -> Result<ExitStatus> {
        wait::until("the operator to exit", || Ok(self.exit_status()))
    }

    /// SIGKILL.
    pub fn kill(&self) {
        self.service.remove(self.ports.webhook);
        self.process.kill();
    }

    /// Takes it out of the Service, sends SIGTERM and waits for it to exit.
    pub fn terminate(&self) -> Result<ExitStatus> {
        self.service.remove(self.ports.webhook);
        self.process.signal("TERM")?;
        self.wait_exit()
    }

    /// SIGSTOP. It loses its webhook connections too, as its readiness probe would fail.
    pub fn freeze(&self) -> Result<()> {
        if let Some(connections) = self.service.remove(self.ports.webhook) {
            connections.cancel();
        }
        self.process.signal("STOP")
    }

    /// SIGCONT. It gets webhook requests again after [`Self::wait_ready`].
    pub fn thaw(&self) -> Result<()> {
        self.process.signal("CONT")
    }
}
