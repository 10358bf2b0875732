//! Which Leases are live, judged on our own clock, since a holder's may be wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use tokio::time::Instant;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum LeaseState {
    Vacant,
    Ours,
    Held { holder: String },
    RivalInstall { namespace: String, holder: String },
}

#[derive(Default)]
pub(super) struct Sightings {
    by_namespace: BTreeMap<String, Sighting>,
}

struct Sighting {
    spec: LeaseSpec,
    unchanged_since: Instant,
}

impl Sightings {
    pub fn record(&mut self, leases: &[Lease], now: Instant) {
        let mut earlier = std::mem::take(&mut self.by_namespace);
        for lease in leases {
            let namespace = lease.metadata.namespace.clone().unwrap_or_default();
            let spec = lease.spec.clone().unwrap_or_default();
            let unchanged = earlier.remove(&namespace).filter(|sighting| sighting.spec == spec);
            self.by_namespace.insert(namespace, unchanged.unwrap_or(Sighting { spec, unchanged_since: now }));
        }
    }

    pub fn state(&self, own_namespace: &str, identity: &str, now: Instant) -> LeaseState {
        let mut state = LeaseState::Vacant;
        for (namespace, sighting) in &self.by_namespace {
            let Some(holder) = sighting.live_holder(now) else { continue };
            if namespace != own_namespace {
                return LeaseState::RivalInstall { namespace: namespace.clone(), holder };
            }
            state = if holder == identity { LeaseState::Ours } else { LeaseState::Held { holder } };
        }
        state
    }
}

impl Sighting {
    fn live_holder(&self, now: Instant) -> Option<String> {
        let duration = Duration::from_secs(self.spec.lease_duration_seconds?.try_into().ok()?);
        self.spec.holder_identity.clone().filter(|holder| !holder.is_empty() && now < self.unchanged_since + duration)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The year is far in the past: only a change of the renewal time may count.
    fn lease(namespace: &str, holder: &str, renewal: u8) -> Lease {
        let renew_time = format!("2001-01-01T00:00:{renewal:02}.000000Z");
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renew_time});
        serde_json::from_value(json!({"metadata": {"namespace": namespace}, "spec": spec})).unwrap()
    }

    /// Our state after seeing these Leases at these seconds.
    fn state_after(history: &[(u64, &[Lease])]) -> LeaseState {
        let (start, mut sightings) = (Instant::now(), Sightings::default());
        let mut now = start;
        for (second, leases) in history {
            now = start + Duration::from_secs(*second);
            sightings.record(leases, now);
        }
        sightings.state("home", "us", now)
    }

    #[test]
    fn a_lease_expires_one_duration_after_we_saw_it_change() {
        let (first, renewed) = ([lease("home", "them", 0)], [lease("home", "them", 1)]);
        let held = LeaseState::Held { holder: "them".into() };
        assert_eq!(state_after(&[(0, &first), (14, &first)]), held);
        assert_eq!(state_after(&[(0, &first), (15, &first)]), LeaseState::Vacant);
        assert_eq!(state_after(&[(0, &first), (10, &renewed), (24, &renewed)]), held);
    }

    #[test]
    fn a_released_or_deleted_lease_is_vacant_at_once() {
        assert_eq!(state_after(&[(0, &[lease("home", "", 0)])]), LeaseState::Vacant);
        assert_eq!(state_after(&[(0, &[lease("home", "them", 0)]), (1, &[])]), LeaseState::Vacant);
    }

    #[test]
    fn a_lease_elsewhere_outranks_ours_while_it_is_live() {
        let first = [lease("home", "us", 0), lease("other", "them", 0)];
        let later = [lease("home", "us", 15), lease("other", "them", 0)];
        let rival = LeaseState::RivalInstall { namespace: "other".into(), holder: "them".into() };
        assert_eq!(state_after(&[(0, &first)]), rival);
        assert_eq!(state_after(&[(0, &first), (15, &later)]), LeaseState::Ours);
    }
}
