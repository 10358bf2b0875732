//! Replays a namespace's writes in the order in which etcd made them, checking the promises after each.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use serde_json::Value;

use super::record::Event;
use crate::json::items;
use crate::names::APPWRAPPER_LABEL;
use crate::object::Object;

/// The first promise that `events`, in order of revision, break outside the gaps.
pub fn first_breach(events: &[Event], gaps: &[RangeInclusive<u64>]) -> Option<String> {
    let mut world = World::default();
    events.iter().find_map(|event| {
        let before = world.apply(event);
        if gaps.iter().any(|gap| gap.contains(&event.revision)) {
            return None;
        }
        let breach = world.breach_by(event, before).or_else(|| world.pod_without_quota())?;
        Some(format!("{breach}, at revision {}", event.revision))
    })
}

#[derive(Default)]
struct World<'a> {
    /// All that exists, by UID.
    objects: HashMap<&'a str, &'a Value>,
    /// The UID of the AppWrapper that answers for a pod, by the pod's UID.
    pod_owners: HashMap<&'a str, &'a str>,
    deleted: HashSet<&'a str>,
}

impl<'a> World<'a> {
    /// Returns the object as it was before.
    fn apply(&mut self, event: &'a Event) -> Option<&'a Value> {
        let object = &*event.object;
        if event.is_deletion {
            self.pod_owners.remove(object.uid());
            self.deleted.insert(object.uid());
            return self.objects.remove(object.uid());
        }
        let before = self.objects.insert(object.uid(), object);
        if let (None, "Pod", Some(owner)) = (before, object.kind(), self.answering_for(object)) {
            self.pod_owners.insert(object.uid(), owner.uid());
        }
        before
    }

    /// No operator can stop a controller from creating one last pod for an object that is already deleted, so nobody
    /// answers for such a pod.
    fn answering_for(&self, pod: &Value) -> Option<&'a Value> {
        let is_named = |object: &&Value| object.kind() == "AppWrapper" && object.name() == pod.label(APPWRAPPER_LABEL);
        let appwrapper = self.objects.values().copied().find(is_named)?;
        let is_orphan = pod.controller()["uid"].as_str().is_some_and(|uid| self.deleted.contains(uid));
        (!is_orphan && self.components(appwrapper).next().is_some()).then_some(appwrapper)
    }

    fn components(&self, appwrapper: &Value) -> impl Iterator<Item = &'a Value> {
        self.controlled_by(appwrapper).filter(|object| object.kind() != "Workload")
    }

    fn controlled_by(&self, appwrapper: &Value) -> impl Iterator<Item = &'a Value> {
        self.objects.values().copied().filter(|object| object.controller()["uid"] == appwrapper.uid())
    }

    fn pods(&self, appwrapper: &Value) -> impl Iterator<Item = &'a Value> {
        self.pod_owners.iter().filter(|(_, owner)| **owner == appwrapper.uid()).map(|(pod, _)| self.objects[pod])
    }

    fn pod_without_quota(&self) -> Option<String> {
        let is_covered = |owner: &&Value| owner.is("QuotaReserved") && owner.phase() != "Succeeded";
        let (pod, _) = self
            .pod_owners
            .iter()
            .find(|(pod, owner)| self.objects[**pod].is_live() && !self.objects.get(**owner).is_some_and(is_covered))?;
        Some(format!("quota covers pods: pod {} is live while its AppWrapper holds no quota", self.objects[pod].name()))
    }

    fn breach_by(&self, event: &Event, before: Option<&Value>) -> Option<String> {
        let object = &*event.object;
        let owner = object.controller()["uid"].as_str().and_then(|uid| self.objects.get(uid).copied());
        match (object.kind(), before, owner.filter(|owner| owner.kind() == "AppWrapper")) {
            _ if event.is_deletion => None,
            ("AppWrapper", Some(before), _) => self.overlapping_attempt(before, object),
            ("Workload", Some(before), Some(owner)) => self.early_release(before, object, owner),
            ("Workload", ..) => None,
            (_, None, Some(owner)) => self.wrongful_creation(object, owner),
            _ => None,
        }
    }

    fn overlapping_attempt(&self, before: &Value, appwrapper: &Value) -> Option<String> {
        let starts = appwrapper.phase() == "Resuming" && before.phase() != "Resuming";
        let pod = self.pods(appwrapper).next().filter(|_| starts)?;
        Some(format!("one copy: {} starts an attempt while pod {} of the last exists", appwrapper.name(), pod.name()))
    }

    fn early_release(&self, before: &Value, workload: &Value, owner: &Value) -> Option<String> {
        let holds_quota = |workload: &Value| workload.is("QuotaReserved") && !workload.is("Finished");
        // Kueue's own rules let go of a Workload that is deleted, or does not match, without waiting.
        let is_void =
            workload.is_being_deleted() || matches!(workload.reason("Finished"), "OutOfSync" | "OwnerNotFound");
        let releases = holds_quota(before) && !is_void && !self.controlled_by(owner).any(holds_quota);
        let pod = self.pods(owner).find(|pod| releases && pod.is_live())?;
        Some(format!(
            "quota covers pods: Workload {} releases its quota while pod {} is live",
            workload.name(),
            pod.name()
        ))
    }

    fn wrongful_creation(&self, component: &Value, owner: &Value) -> Option<String> {
        let (kind, name) = (component.kind(), component.name());
        // Kueue counts a job's claims by the template that a ComputeDomain makes, and the domain makes no pods.
        if !owner.is("QuotaReserved") && kind != "ComputeDomain" {
            return Some(format!("quota covers pods: {kind} {name} is created before QuotaReserved is stored"));
        }
        let wanted = items(&owner["spec"]["components"]).iter().filter(|wanted| wanted["template"].kind() == kind);
        let existing = self.components(owner).filter(|existing| existing.kind() == kind);
        (existing.count() > wanted.count()).then(|| format!("one copy: {kind} {name} is one more than was asked for"))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::manifests::{Edit, appwrapper, job, object, runs_forever};

    fn quota(object: Value, status: &str) -> Value {
        object.with("/status/conditions/-", json!({"type": "QuotaReserved", "status": status}))
    }

    fn wrapper(phase: &str, has_quota: &str) -> Value {
        let wrapper = appwrapper("aw", [job("job", runs_forever())]).with("/metadata/uid", "aw");
        quota(wrapper, has_quota).with("/status/phase", phase)
    }

    fn child(kind: &str, uid: &str, owner: &str) -> Value {
        let child = object("v1", kind, uid, json!({})).with("/metadata/uid", uid).labelled(APPWRAPPER_LABEL, "aw");
        child.with("/metadata/ownerReferences/-", json!({"uid": owner, "controller": true}))
    }

    fn deleted(object: Value) -> Value {
        object.with("/deleted", true)
    }

    /// The breach, if any, when these writes follow the start of an attempt with one pod.
    fn after_start(writes: impl IntoIterator<Item = Value>) -> String {
        let workload = quota(child("Workload", "workload", "aw"), "True");
        let start = [wrapper("Running", "True"), workload, child("Job", "job", "aw"), child("Pod", "pod", "job")];
        let event = |(revision, object): (u64, Value)| Event {
            revision,
            is_deletion: object["deleted"] == true,
            object: Arc::new(object),
        };
        first_breach(&(1..).zip(start.into_iter().chain(writes)).map(event).collect::<Vec<_>>(), &[])
            .unwrap_or_default()
    }

    fn tear_down() -> [Value; 2] {
        [deleted(child("Job", "job", "aw")), deleted(child("Pod", "pod", "job"))]
    }

    #[test]
    fn an_orderly_retry_and_suspension_break_nothing() {
        let rest = [wrapper("Resuming", "True"), child("Pod", "straggler", "job"), wrapper("Suspended", "False")];
        assert_eq!(after_start(tear_down().into_iter().chain(rest)), "");
    }

    #[test]
    fn a_live_pod_needs_quota() {
        for write in [wrapper("Failed", "False"), wrapper("Succeeded", "True"), deleted(wrapper("Running", "True"))] {
            assert!(after_start([write]).contains("pod pod is live"));
        }
        assert!(after_start([quota(child("Workload", "workload", "aw"), "False")]).contains("releases its quota"));
    }

    #[test]
    fn a_component_needs_quota() {
        let rest = [wrapper("Suspended", "False"), child("Job", "early", "aw")];
        assert!(after_start(tear_down().into_iter().chain(rest)).contains("before QuotaReserved"));
    }

    #[test]
    fn there_is_one_copy() {
        assert!(after_start([child("Job", "second", "aw")]).contains("one more than"));
        assert!(after_start([wrapper("Resuming", "True")]).contains("starts an attempt"));
    }
}
