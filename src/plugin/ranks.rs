//! Which pod has which ranks.

use std::ops::Range;

use serde_json::Value;

use crate::api::appwrapper::AppWrapper;
use crate::api::names::SUB_GROUP_COUNT;
use crate::api::status::Status;
use crate::model::components::protection::is_auxiliary;
use crate::model::pods::pod::{Pod, Slot};
use crate::util::json::{items, text};

/// What a pod itself says of its ranks.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Place {
    component: Option<usize>,
    slot: Slot,
    /// Its controller may have given it its number among all pods.
    number: Option<u32>,
    /// The ranks that `torchrun` starts in it.
    ranks: u32,
}

impl Place {
    pub fn of(json: &str, pod: &Value) -> serde_json::Result<Self> {
        let (Pod { component, slot, .. }, containers) = (Pod::read(json)?, items(&pod["spec"]["containers"]));
        let variable = |name: &str| {
            containers.iter().flat_map(|it| items(&it["env"])).find(|it| it["name"] == name)?["value"].as_str()
        };
        let lines = containers.iter().flat_map(|it| items(&it["command"]).iter().chain(items(&it["args"]))).map(text);
        let mut words = lines.flat_map(|line| line.split([' ', '=']).filter(|word| !word.is_empty()));
        let asked =
            words.by_ref().position(|word| word.replace('_', "-") == "--nproc-per-node").and_then(|_| words.next());
        let gpus = containers.iter().flat_map(|it| it["resources"]["limits"].as_object()).flatten();
        let gpus = gpus.filter(|(name, _)| name.ends_with("/gpu")).find_map(|(_, count)| text(count).parse().ok());
        let ranks = asked.or(variable("PET_NPROC_PER_NODE")).and_then(|count| count.parse().ok().or(gpus));
        Ok(Self {
            component,
            slot,
            number: variable("PET_NODE_RANK").and_then(|it| it.parse().ok()),
            ranks: ranks.unwrap_or(1),
        })
    }

    pub fn has_rank(self, appwrapper: &AppWrapper, rank: u32) -> bool {
        let ranks = self.ranks(&appwrapper.status, |index| is_auxiliary(appwrapper, index));
        ranks.is_some_and(|ranks| ranks.contains(&rank.into()))
    }

    /// The pods of the widest pod set are the ranks', and a launcher or a helper has none.
    fn ranks(self, status: &Status, is_auxiliary: impl Fn(usize) -> bool) -> Option<Range<u64>> {
        let components = status.component_status.iter().enumerate().filter(|(index, _)| !is_auxiliary(*index));
        let sets =
            components.flat_map(|(index, it)| it.pod_sets.iter().enumerate().map(move |(at, set)| ((index, at), set)));
        let (widest, set) = sets.max_by_key(|(_, set)| set.count())?;
        let jobs = set.annotations.get(SUB_GROUP_COUNT).and_then(|count| count.parse().ok()).unwrap_or(1).max(1);
        let in_set =
            u64::from(self.slot.job) * (set.count() / jobs).unsigned_abs() + u64::from(self.slot.index.unwrap_or(0));
        let is_widest = (self.component.unwrap_or(widest.0), self.slot.pod_set.map_or(widest.1, usize::from)) == widest;
        let first = self.number.map(u64::from).or(is_widest.then_some(in_set))?.saturating_mul(self.ranks.into());
        Some(first..first.saturating_add(self.ranks.into()))
    }
}

#[test]
fn a_pod_has_the_ranks_that_its_launcher_gives_it() {
    use serde_json::json;

    use crate::api::names::{COMPONENT_INDEX, POD_SET_INDEX};

    let sets = json!([{"path": "launcher"}, {"path": "workers", "replicas": 6, "annotations": {SUB_GROUP_COUNT: "2"}}]);
    let status = json!({"componentStatus": [{"name": "", "kind": "", "apiVersion": "", "podSets": sets}]});
    let status: Status = serde_json::from_value(status).unwrap();
    let variables = json!([{"name": "PET_NODE_RANK", "value": "3"}, {"name": "PET_NPROC_PER_NODE", "value": "auto"}]);
    let cases = [
        ("1", "0", json!({}), Some(1..2)),
        ("1", "1", json!({}), Some(4..5)),
        ("0", "0", json!({}), None),
        ("1", "0", json!({"command": ["torchrun", "--nproc-per-node=2"]}), Some(2..4)),
        ("1", "0", json!({"args": ["cd /; torchrun --nproc_per_node 4 train.py"]}), Some(4..8)),
        ("0", "0", json!({"env": variables, "resources": {"limits": {"nvidia.com/gpu": "8"}}}), Some(24..32)),
    ];
    for (set, job, mut container, expected) in cases {
        container["name"] = "main".into();
        let annotations =
            json!({COMPONENT_INDEX: "0", POD_SET_INDEX: set, "batch.kubernetes.io/job-completion-index": "1"});
        let metadata = json!({"annotations": annotations, "labels": {"jobset.sigs.k8s.io/job-index": job}});
        let pod = json!({"metadata": metadata, "spec": {"containers": [container]}});
        assert_eq!(Place::of(&pod.to_string(), &pod).unwrap().ranks(&status, |_| false), expected, "{pod}");
    }
}
