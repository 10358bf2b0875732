//! Kueue's core, modelled: it reserves quota, admits once the checks pass, evicts, and frees nothing by itself.

use serde::Deserialize;
use serde_json::{Value, json};

use super::cluster::{Cluster, is_flagged, is_unreachable};
use super::server::Stored;
use crate::api::condition::Conditions;
use crate::api::names::HOSTNAME_LABEL;
use crate::model::kueue::names::{ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED, REQUEUED};
use crate::model::request::Collection;
use crate::util::json::items;

pub(super) const CHECK: &str = "gang";
pub(super) const FLAVOR: &str = "gpus";

pub(super) fn uses_quota(workload: &Stored) -> bool {
    workload.is(QUOTA_RESERVED) && !workload.is(FINISHED)
}

/// Kueue leaves a Workload out of its queue for a reason that it does not know.
fn awaits_requeue(workload: &Stored) -> bool {
    let is_outdated =
        |it: &Value| it["type"] == REQUEUED && it["status"] == "False" && it["reason"] == "OutdatedAffinity";
    items(&workload["status"]["conditions"]).iter().any(is_outdated)
}

impl Cluster {
    pub fn pinned_host(&self, appwrapper: &Stored) -> Option<String> {
        let workload = self.workload_of(appwrapper)?;
        let pin = &workload["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"];
        pin["domains"][0]["values"][0].as_str().map(str::to_owned)
    }

    /// Makes the Workload's next change. Returns false if none is owed.
    pub fn run_workload(&mut self, workload: &Stored) -> bool {
        let Some(queue) = self.queue.filter(|_| !workload.is(FINISHED) && !workload.is_deleting()) else {
            return false;
        };
        let (active, checks) = (workload["spec"]["active"] != false, items(&workload["status"]["admissionChecks"]));
        let taken = self.server.list(&Collection::Workloads).iter().filter(|other| uses_quota(other)).count();
        match workload.is(QUOTA_RESERVED) {
            false if active && taken < queue.slots && !awaits_requeue(workload) => {
                let mut assignment = json!({"flavors": {"cpu": FLAVOR}});
                if queue.pins_hosts {
                    let mut hosts = self.server.list(&Collection::Nodes);
                    hosts.retain(|node| !is_flagged(node) && !is_unreachable(node));
                    let Some(host) = hosts.get(self.server.version() as usize % hosts.len().max(1)) else {
                        return false;
                    };
                    assignment["topologyAssignment"] =
                        json!({"levels": [HOSTNAME_LABEL], "domains": [{"values": [host.key.name()]}]});
                }
                let assignments = vec![assignment; items(&workload["spec"]["podSets"]).len()];
                let status = json!({"admission": {"clusterQueue": "all", "podSetAssignments": assignments}});
                self.set_conditions(workload, &[(QUOTA_RESERVED, true), (EVICTED, false)], QUOTA_RESERVED, status);
            }
            false => return false,
            true if workload.is(EVICTED) => return false,
            true if !active => self.evict(workload, "Deactivated"),
            true if checks.iter().any(|check| check["state"] == "Rejected") => {
                self.server.merge(workload, json!({"spec": {"active": false}}));
            }
            true if !workload.is(ADMITTED) && checks.iter().all(|check| check["state"] == "Ready") => {
                self.set_conditions(workload, &[(ADMITTED, true)], ADMITTED, json!({"admissionChecks": checks}));
            }
            true => return false,
        }
        true
    }

    pub fn evict(&mut self, workload: &Stored, reason: &str) {
        self.set_conditions(workload, &[(EVICTED, true)], reason, json!({}));
    }

    /// The checks start afresh, unless `status` says otherwise.
    fn set_conditions(&mut self, workload: &Stored, changes: &[(&str, bool)], reason: &str, mut status: Value) {
        let mut conditions = Conditions::deserialize(&workload["status"]["conditions"]).unwrap_or_default();
        for (condition, holds) in changes {
            conditions.set(condition, *holds, reason, "", self.server.now);
        }
        status["conditions"] = json!(conditions);
        if self.queue.is_some_and(|queue| queue.checks_capacity) && status["admissionChecks"].is_null() {
            status["admissionChecks"] =
                json!([{"name": CHECK, "state": "Pending", "lastTransitionTime": self.server.stamp()}]);
        }
        self.server.merge(workload, json!({"status": status}));
    }
}
