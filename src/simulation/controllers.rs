//! The modelled workload controllers, garbage collector and kubelet, and what can befall a pod.

use std::sync::Arc;

use chrono::SubsecRound;

use super::cluster::{Cluster, NODES, UID};
use crate::api::status::Disruption;
use crate::config::node_rules::GPU;
use crate::model::components::kinds::Outcome;
use crate::model::components::object::Object;
use crate::model::pods::deletion::Deletion;
use crate::model::pods::pod::{Pod, State};
use crate::model::pods::trouble::Trouble;

/// A Job has two pods and no retries of its own; a Deployment replaces its one pod for ever.
fn size_of(object: &Object) -> usize {
    match object.kind.as_str() {
        "Job" => 2,
        "Deployment" => 1,
        _ => 0,
    }
}

impl Cluster {
    /// Makes one change that a controller owes, chosen by `pick`. Returns false if none does.
    pub fn control(&mut self, pick: usize) -> bool {
        let (objects, pods) = (self.objects.now(), self.pods.now());
        let count = objects.len() + pods.len();
        (0..count).map(|step| (pick + step) % count).any(|index| match objects.get(index) {
            Some(object) => object.controller.is_some() && self.control_object(object, &pods),
            None => self.control_pod(&pods[index - objects.len()], &objects),
        })
    }

    fn control_object(&mut self, object: &Object, pods: &[Arc<Pod>]) -> bool {
        let own: Vec<_> = pods.iter().filter(|pod| pod.controller.as_ref() == Some(&object.uid)).collect();
        let origin = self.origins[&object.uid];
        let outcome = match object.kind.as_str() {
            _ if object.outcome != Outcome::Open => return false,
            "Job" if own.iter().any(|pod| pod.trouble.is_some()) => Outcome::Failed("BackoffLimitExceeded".into()),
            "Job" if own.len() == 2 && own.iter().all(|pod| pod.state == State::Succeeded) => Outcome::Succeeded,
            _ if own.iter().filter(|pod| pod.deletion.is_none()).count() < size_of(object) => {
                let uid = self.new_uid(origin);
                self.add_pod(format!("{}-{uid}", object.name), uid, &object.uid);
                return true;
            }
            _ => return false,
        };
        self.facts.finished.extend((outcome == Outcome::Succeeded).then_some(origin.0));
        self.objects.edit(|objects| {
            objects
                .iter_mut()
                .filter(|stored| stored.uid == object.uid)
                .for_each(|stored| stored.outcome = outcome.clone())
        });
        true
    }

    fn control_pod(&mut self, pod: &Pod, objects: &[Object]) -> bool {
        let owned = pod
            .controller
            .as_deref()
            .is_some_and(|owner| owner == UID || objects.iter().any(|object| object.uid == owner));
        match &pod.deletion {
            Some(_) if pod.live && self.stubborn.contains(&pod.uid) => return false,
            Some(_) => self.remove_pod(&pod.uid),
            None if !owned => self.delete_pod(&pod.uid, None),
            None if pod.state == State::Pending => {
                let is_well = |node: &&str| self.fleet.get(node).is_some_and(|node| node.signals.is_empty());
                let first = pod.uid.parse::<usize>().unwrap_or_default();
                let Some(node) = NODES.into_iter().cycle().skip(first % 3).take(3).find(is_well) else { return false };
                let now = self.now.trunc_subsecs(0);
                self.edit_pod(&pod.uid, |pod| {
                    (pod.state, pod.node, pod.placed) = (State::Running, Some(node.into()), now)
                });
            }
            None => return false,
        }
        true
    }

    pub fn add_pod(&mut self, name: String, uid: String, controller: &str) {
        let pod = Pod {
            name,
            component: Some(self.origins[&uid].0),
            attempt: Some(self.origins[&uid].1),
            uid,
            controller: Some(controller.into()),
            created: self.now.trunc_subsecs(0),
            resources: vec![GPU.into()],
            ..Pod::read(
                r#"{"metadata": {"namespace": "team", "labels": {"workload.codeflare.dev/appwrapper": "train"}}}"#,
            )
            .unwrap()
        };
        self.pods.edit(|pods| pods.push(Arc::new(pod)));
    }

    pub fn delete_pod(&mut self, uid: &str, disruption: Option<Disruption>) {
        let began = self.now.trunc_subsecs(0);
        self.edit_pod(uid, |pod| {
            if pod.deletion.is_none() && pod.live {
                pod.state = State::Lost;
                pod.trouble = Some(Box::new(Trouble { time: began, lost: true, disruption, ..Trouble::default() }));
            }
            pod.deletion.get_or_insert(Deletion { began, forced: false, finalizers: Vec::new() });
        });
    }

    pub fn end_pod(&mut self, pod: &Pod, code: i32) {
        let trouble = Trouble {
            time: self.now.trunc_subsecs(0),
            exit_code: Some(code),
            judged_codes: vec![code],
            ..Trouble::default()
        };
        self.edit_pod(&pod.uid, |pod| {
            (pod.live, pod.state) = (false, if code == 0 { State::Succeeded } else { State::Failed });
            pod.trouble = (code != 0).then(|| Box::new(trouble));
        });
        if code == 0 && pod.controller.as_deref() == Some(UID) {
            self.facts.finished.extend(pod.component);
        }
    }

    /// The running pods that will end by themselves.
    pub fn working_pods(&self) -> Vec<Arc<Pod>> {
        let working = |pod: &&Arc<Pod>| pod.state == State::Running && !pod.name.starts_with("board");
        self.pods.now().iter().filter(working).cloned().collect()
    }
}
