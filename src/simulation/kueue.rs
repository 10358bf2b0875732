//! Kueue's core, modelled: it admits what is pending, preempts, and frees nothing by itself.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::model::kueue::names::{ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED};
use crate::model::kueue::workload::Workload;

impl Cluster {
    /// Applies a merge patch, or stores a new Workload.
    pub fn patch_workload(&mut self, patch: &Value) {
        let mut stored = Option::as_ref(&self.workload.now()).map_or(json!({}), |(json, _)| Value::clone(json));
        json_patch::merge(&mut stored, patch);
        stored["metadata"]["resourceVersion"] = json!((self.workload.head() + 1).to_string());
        let read = Arc::new(Workload::read(&stored.to_string()).unwrap());
        self.workload.edit(|workload| *workload = Some((Rc::new(stored), read)));
    }

    pub fn current_workload(&self) -> Option<Arc<Workload>> {
        Option::as_ref(&self.workload.now()).map(|(_, read)| read.clone())
    }

    fn set_conditions(&mut self, workload: &Workload, changes: &[(&str, bool, &str)], mut status: Value) {
        let mut conditions = workload.status.conditions.clone();
        for (condition, holds, reason) in changes {
            conditions.set(condition, *holds, reason, "", self.now);
        }
        status["conditions"] = json!(conditions);
        self.patch_workload(&json!({"status": status}));
    }

    /// Returns whether there was something to admit.
    pub fn admit(&mut self) -> bool {
        let Some(workload) =
            self.current_workload().filter(|workload| !workload.holds_quota() && !workload.is(FINISHED))
        else {
            return false;
        };
        let admission = json!({"clusterQueue": "gpus", "podSetAssignments": vec![json!({}); workload.pod_sets.len()]});
        let changes =
            [(QUOTA_RESERVED, true, QUOTA_RESERVED), (ADMITTED, true, ADMITTED), (EVICTED, false, QUOTA_RESERVED)];
        self.set_conditions(&workload, &changes, json!({"admission": admission}));
        true
    }

    pub fn preempt(&mut self) {
        if let Some(workload) =
            self.current_workload().filter(|workload| workload.holds_quota() && !workload.is(FINISHED))
        {
            self.set_conditions(&workload, &[(EVICTED, true, "Preempted")], json!({}));
        }
    }
}
