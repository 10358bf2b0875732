//! Stands in for the webhook Service: one port that leads to the replicas that are ready.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use tokio::net::TcpStream;

use crate::background::{Lock, Tasks};
use crate::host::loopback;

#[derive(Clone)]
struct Endpoint {
    port: u16,
    connections: Tasks,
}

#[derive(Clone)]
pub struct Service {
    pub port: u16,
    endpoints: Arc<Lock<Vec<Endpoint>>>,
    tasks: Tasks,
}

impl Service {
    pub fn start(tasks: &Tasks, address: &str) -> Result<Self> {
        let (listener, port) = loopback::listen_on(address)?;
        let service = Self { port, endpoints: Arc::default(), tasks: tasks.clone() };
        let serving = service.clone();
        tasks.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                serving.connect(client).await;
            }
        });
        Ok(service)
    }

    pub fn add(&self, port: u16) {
        let mut endpoints = self.endpoints.lock();
        if endpoints.iter().all(|endpoint| endpoint.port != port) {
            endpoints.push(Endpoint { port, connections: self.tasks.subgroup() });
        }
    }

    /// Sends no new connection to a replica, and returns those that it has.
    pub fn remove(&self, port: u16) -> Option<Tasks> {
        self.endpoints.lock().extract_if(.., |endpoint| endpoint.port == port).next().map(|gone| gone.connections)
    }

    async fn connect(&self, mut client: TcpStream) {
        let mut endpoints = self.endpoints.lock().clone();
        fastrand::shuffle(&mut endpoints);
        for Endpoint { port, connections } in endpoints {
            if let Ok(mut replica) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
                return connections.spawn(async move {
                    let _ = (client.set_nodelay(true), replica.set_nodelay(true));
                    let _ = tokio::io::copy_bidirectional(&mut client, &mut replica).await;
                });
            }
        }
    }
}
