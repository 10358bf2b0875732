//! Serving the agents on a thread of their own, so that neither they nor a flood of their port delays a pass.

use std::net::SocketAddr;

use anyhow::Result;
use tokio::net::TcpListener;
use tracing::info;

use super::certificates::ServingCertificate;
use crate::api::meta::Key;
use crate::config::file::Config;
use crate::operator::{Home, Operator};

/// Returns once it serves, which it does until the process ends.
pub(super) async fn serve(
    operator: &Operator,
    listener: TcpListener,
    certificate: &ServingCertificate,
    config: &Config,
    namespace: &str,
    address: Option<SocketAddr>,
) -> Result<()> {
    let (certificates, pod) = (&config.cert_management, std::env::var("HOSTNAME").unwrap_or_default());
    let service = Key::new(certificates.namespace.as_deref().unwrap_or(namespace), &certificates.webhook_service_name);
    operator.offer_agents(Home { pod: Key::new(namespace, &pod), service, address }).await;

    // Each agent takes a descriptor, and some runtimes start a container with room for a thousand.
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    }
    info!(address = %listener.local_addr()?, "serving agents");
    let (server, mut tls) = (operator.agent_server(certificate.authorities.subscribe()), certificate.server_config()?);
    tls.send_tls13_tickets = 0;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (listener, entered) = (listener.into_std()?, runtime.enter());
    let listener = TcpListener::from_std(listener)?;
    drop(entered);
    std::thread::Builder::new().name("agents".into()).spawn(move || runtime.block_on(server.serve(listener, tls)))?;
    Ok(())
}
