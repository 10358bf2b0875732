//! Leader election through a Lease, by client-go's rules, so that a Go operator and this one never lead at once.

mod rivals;
mod sightings;
mod tenure;

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, PostParams};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::client::{lost_race, within};
use crate::api::names::LEASE_NAME;
use crate::config::file::Config;
use sightings::{LeaseState, Sightings};
pub(super) use tenure::Tenure;

/// How long others wait after the last renewal that they saw.
const LEASE_SECONDS: i32 = 15;
/// How long we write after a renewal. The rest of the lease lets writes in flight land.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// Short enough to leave a second try before the renewal deadline.
const ROUND_DEADLINE: Duration = Duration::from_secs(5);

pub(super) struct Candidate {
    client: Client,
    identity: String,
    rival_namespaces: Vec<String>,
    tenure: Tenure,
    is_eligible: watch::Receiver<bool>,
    /// The Lease as the last renewal left it, so that the next needs no read.
    held: Option<Lease>,
    sightings: Sightings,
    /// Remembered so that each change is logged once.
    state: Option<LeaseState>,
}

impl Candidate {
    pub fn new(client: Client, config: &Config, tenure: Tenure, is_eligible: watch::Receiver<bool>) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "appwrapper-operator".into());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        Self {
            client,
            identity,
            rival_namespaces: config.controller_manager.rival_namespaces.clone(),
            tenure,
            is_eligible,
            held: None,
            sightings: Sightings::default(),
            state: None,
        }
    }

    /// Competes for the Lease and renews it until `resign`, then gives it up.
    pub async fn campaign(mut self, resign: CancellationToken) {
        info!(identity = self.identity, "competing for the lease");
        while !resign.is_cancelled() {
            // The renewal comes first and has its own deadline, so that a slow look for rivals costs no term.
            if let Some(lease) = self.held.take() {
                complain(within(ROUND_DEADLINE, self.renew(lease)).await);
            }
            complain(within(ROUND_DEADLINE, self.round()).await);
            // Jitter parts two installs that keep yielding to each other.
            resign.run_until_cancelled(sleep(RETRY_PERIOD.mul_f64(1.0 + fastrand::f64() / 5.0))).await;
        }
        self.tenure.end();
        if let Err(error) = within(ROUND_DEADLINE, self.resign()).await {
            warn!("cannot release the lease, so it will expire instead: {error:#}");
        }
    }

    async fn round(&mut self) -> Result<()> {
        let (mut state, mut lease) = self.survey().await?;
        let is_eligible = *self.is_eligible.borrow();
        if state == LeaseState::Vacant && is_eligible {
            self.acquire(lease).await?;
            // An install in another namespace may have done the same just now.
            (state, lease) = self.survey().await?;
        }
        if state == LeaseState::Ours && is_eligible {
            return if self.held.is_some() { Ok(()) } else { self.renew(lease).await };
        }
        self.held = None;
        self.tenure.end();
        self.release(lease).await
    }

    /// Reads our Lease, and those of other installs. Returns ours, blank if it does not exist.
    async fn survey(&mut self) -> Result<(LeaseState, Lease)> {
        let by_name = ListParams::default().fields(&format!("metadata.name={LEASE_NAME}"));
        let mut namespaces = rivals::namespaces(&self.client, &self.rival_namespaces).await?;
        namespaces.insert(self.client.default_namespace().to_owned());
        let mut leases = Vec::new();
        for namespace in namespaces {
            leases.extend(Api::<Lease>::namespaced(self.client.clone(), &namespace).list(&by_name).await?);
        }
        let (namespace, now) = (self.client.default_namespace(), Instant::now());
        self.sightings.record(&leases, now);
        let state = self.sightings.state(namespace, &self.identity, now);
        if self.state.replace(state.clone()).as_ref() != Some(&state) {
            explain(&state);
        }
        let ours = leases.into_iter().find(|lease| lease.metadata.namespace.as_deref() == Some(namespace));
        Ok((state, ours.unwrap_or_default()))
    }

    async fn acquire(&self, mut lease: Lease) -> Result<()> {
        let transitions = lease.spec.and_then(|spec| spec.lease_transitions).map_or(0, |count| count.saturating_add(1));
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS),
            acquire_time: Some(MicroTime(Timestamp::now())),
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        });
        self.store(lease).await.map(drop)
    }

    async fn renew(&mut self, lease: Lease) -> Result<()> {
        // Taken before the write, so that our clock starts no later than any observer's.
        let sent = Instant::now();
        self.held = Some(self.store(lease).await?);
        self.tenure.extend(sent + RENEW_DEADLINE);
        Ok(())
    }

    async fn resign(&mut self) -> Result<()> {
        let (_, lease) = self.survey().await?;
        self.release(lease).await
    }

    /// Vacates the Lease if it names us.
    async fn release(&self, mut lease: Lease) -> Result<()> {
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() == Some(&self.identity) {
            spec.holder_identity = Some(String::new());
            self.store(lease).await?;
            info!("released the lease");
        }
        Ok(())
    }

    /// Writes the Lease, on condition that nobody has since it was read.
    async fn store(&self, mut lease: Lease) -> Result<Lease> {
        lease.metadata.name = Some(LEASE_NAME.into());
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        let leases = Api::default_namespaced(self.client.clone());
        Ok(match lease.metadata.resource_version {
            Some(_) => leases.replace(LEASE_NAME, &PostParams::default(), &lease).await?,
            None => leases.create(&PostParams::default(), &lease).await?,
        })
    }
}

fn complain(outcome: Result<()>) {
    if let Some(error) = outcome.err().filter(|error| !lost_race(error)) {
        warn!("cannot check or renew the lease: {error:#}");
    }
}

fn explain(state: &LeaseState) {
    match state {
        LeaseState::Vacant => {}
        LeaseState::Ours => info!("acquired the lease"),
        LeaseState::Held { holder } => info!(holder, "waiting for the lease"),
        LeaseState::RivalInstall { namespace, holder } => warn!(
            namespace,
            holder,
            "not leading: another install holds the Lease {LEASE_NAME} in its own namespace; remove one of the two"
        ),
    }
}
