//! Other queued jobs, whose quota may cover the AppWrappers that they control.
//!
//! Kueue knows which kinds it manages from its own configuration. From outside, the sign is that a job has a Workload.
//! Any tenant can write an owner reference, so one counts only as far as that Workload has room for the pods.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::names::{ADMITTED, EVICTED, FINISHED};
use super::workload::Workload;
use crate::api::Time;
use crate::api::meta::{Key, Meta};
use crate::api::quantity::{Quantity, Resources};
use crate::model::components::requests;
use crate::util::json::items;

/// What one Workload says about the job that controls it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ParentAdmission {
    job: Key,
    /// What it is admitted for. Flat, as every Workload in the cluster has one.
    quota: Option<Vec<(String, Quantity)>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Coverage {
    Covered,
    NotAdmitted,
    /// The parent's quota is for other pods.
    Exceeded,
}

/// All that identifies an object's controller.
fn controller_of(object: &Meta) -> Option<Key> {
    let owner = object.controller()?;
    Some(Key::new(&object.namespace, &format!("{} {} {}", owner.kind, owner.name, owner.uid)))
}

impl ParentAdmission {
    pub fn new(workload: &Workload, pod_sets: &Value) -> Option<Self> {
        let quota = (workload.is(ADMITTED) && !workload.is(EVICTED) && !workload.is(FINISHED)).then(|| {
            let mut total = Resources::new();
            for set in items(pod_sets) {
                requests::add(
                    &mut total,
                    &requests::of_pods(&set["template"]["spec"], set["count"].as_i64().unwrap_or(1)),
                );
            }
            Vec::from_iter(total)
        });
        Some(Self { job: controller_of(&workload.metadata)?, quota })
    }
}

/// Both are by the controlling job.
#[derive(Debug, Default)]
pub(crate) struct Parents {
    workloads: HashMap<Key, Vec<ParentAdmission>>,
    /// What each unfinished AppWrapper asks for, oldest first.
    children: HashMap<Key, BTreeMap<(Option<Time>, String), Resources>>,
}

impl Parents {
    pub fn workload_changed(&mut self, old: Option<&ParentAdmission>, new: Option<&ParentAdmission>) {
        if let Some((old, held)) = old.and_then(|old| Some((old, self.workloads.get_mut(&old.job)?))) {
            held.iter().position(|other| other == old).map(|position| held.remove(position));
            if held.is_empty() {
                self.workloads.remove(&old.job);
            }
        }
        if let Some(new) = new {
            self.workloads.entry(new.job.clone()).or_insert_with(|| Vec::with_capacity(1)).push(new.clone());
        }
    }

    /// With None it no longer asks for anything. Returns whether it has a controller.
    pub fn child_changed(&mut self, child: &Meta, demand: impl FnOnce() -> Option<Resources>) -> bool {
        let Some(job) = controller_of(child) else { return false };
        let (siblings, rank) =
            (self.children.entry(job.clone()).or_default(), (child.creation_timestamp, child.name.clone()));
        match demand() {
            Some(demand) => siblings.insert(rank, demand),
            None => siblings.remove(&rank),
        };
        if siblings.is_empty() {
            self.children.remove(&job);
        }
        true
    }

    pub fn has_parent(&self, child: &Meta) -> bool {
        controller_of(child).is_some_and(|job| self.workloads.contains_key(&job))
    }

    /// None if no queued job controls it. Older siblings are served first.
    pub fn coverage(&self, child: &Meta) -> Option<Coverage> {
        let job = controller_of(child)?;
        let Some(quota) = self.workloads.get(&job)?.iter().find_map(|workload| workload.quota.as_ref()) else {
            return Some(Coverage::NotAdmitted);
        };
        let (rank, mut asked) = ((child.creation_timestamp, child.name.clone()), Resources::new());
        let up_to_it = self.children.get(&job).into_iter().flat_map(|siblings| siblings.range(..=&rank));
        up_to_it.for_each(|(_, demand)| requests::add(&mut asked, demand));
        let quota = Resources::from_iter(quota.iter().cloned());
        let fits = asked.iter().all(|(name, amount)| *amount <= quota.get(name).copied().unwrap_or_default());
        Some(if fits { Coverage::Covered } else { Coverage::Exceeded })
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    fn owned(namespace: &str, name: &str) -> Value {
        json!({"namespace": namespace, "name": name, "ownerReferences": [{"kind": "K", "uid": "u", "controller": true}]})
    }

    fn gpus(count: u32) -> Value {
        json!({"containers": [{"resources": {"limits": {"gpu": count}}}]})
    }

    #[test]
    fn a_parent_covers_as_many_children_as_it_has_quota_for_and_only_at_home() {
        let admitted = json!({"type": ADMITTED, "status": "True", "reason": "R", "message": "", "lastTransitionTime": Time::default()});
        let workload = json!({"metadata": owned("team", "w"), "status": {"conditions": [admitted]}});
        let pod_sets = json!([{"count": 2, "template": {"spec": gpus(4)}}]);
        let mut parents = Parents::default();
        parents.workload_changed(
            None,
            ParentAdmission::new(&Workload::read(&workload.to_string()).unwrap(), &pod_sets).as_ref(),
        );
        let cases = [
            ("other", "a", 1, None),
            ("team", "a", 4, Some(Coverage::Covered)),
            ("team", "b", 5, Some(Coverage::Exceeded)),
            ("team", "b", 4, Some(Coverage::Covered)),
            ("team", "c", 0, Some(Coverage::Exceeded)),
        ];
        for (namespace, name, count, expected) in cases {
            let child = Meta::deserialize(owned(namespace, name)).unwrap();
            parents.child_changed(&child, || Some(requests::of_pods(&gpus(count), 1)));
            assert_eq!(parents.coverage(&child), expected, "{namespace}/{name} with {count}");
        }
    }
}
