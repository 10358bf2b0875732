//! Which kept logs must go, so that all of them together cannot fill etcd.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::api::meta::Meta;

const MOST_PER_APPWRAPPER: usize = 3;
const MOST_PER_NAMESPACE: usize = 200;
const MOST_IN_THE_CLUSTER: usize = 1000;

/// The oldest go first. For the cluster's bound they go from the namespaces that have the most, so that one namespace's
/// failures cost no other its few logs.
pub(crate) fn surplus(mut logs: Vec<Meta>) -> Vec<Meta> {
    logs.sort_by_key(|log| Reverse((log.creation_timestamp, log.resource_version.parse::<u64>().ok())));
    let (mut by_owner, mut by_namespace) = (HashMap::new(), HashMap::new());
    let newer = |counts: &mut HashMap<String, usize>, key: &str| {
        let count = counts.entry(key.to_owned()).or_default();
        std::mem::replace(count, *count + 1)
    };
    let (mut kept, mut surplus) = (Vec::new(), Vec::new());
    for log in logs {
        let owner = log.owner_references.first().map_or(&log.uid, |owner| &owner.uid);
        let place =
            (newer(&mut by_owner, owner) < MOST_PER_APPWRAPPER).then(|| newer(&mut by_namespace, &log.namespace));
        match place.filter(|place| *place < MOST_PER_NAMESPACE) {
            Some(place) => kept.push((place, log)),
            None => surplus.push(log),
        }
    }
    kept.sort_by_key(|(place, _)| *place);
    surplus.extend(kept.into_iter().skip(MOST_IN_THE_CLUSTER).map(|(_, log)| log));
    surplus
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::api::meta::Owner;
    use crate::model::pods::fixtures::at;

    /// Each log is a namespace and an owner, oldest first. Returns the positions of those that stay.
    fn kept(logs: impl IntoIterator<Item = (usize, usize)>) -> Vec<usize> {
        let log = |(position, (namespace, owner)): (usize, (usize, usize))| Meta {
            name: position.to_string(),
            namespace: namespace.to_string(),
            creation_timestamp: Some(at(position as i64 / 10)),
            resource_version: position.to_string(),
            owner_references: vec![Owner { uid: owner.to_string(), ..Owner::default() }],
            ..Meta::default()
        };
        let all = Vec::from_iter(logs.into_iter().enumerate().map(log));
        let gone = BTreeSet::from_iter(surplus(all.clone()).into_iter().map(|log| log.name));
        (0..all.len()).filter(|position| !gone.contains(&position.to_string())).collect()
    }

    #[test]
    fn the_newest_stay_and_a_flood_costs_no_other_namespace_its_few() {
        assert_eq!(kept([(0, 0); 12]), [9, 10, 11]);
        assert_eq!(kept((0..10_000).map(|job| (0, job))), Vec::from_iter(9800..10_000));
        assert_eq!(kept((0..10_000).map(|job| (job, job))), Vec::from_iter(9000..10_000));
        let flooded = kept((0..10_000).map(|job| (if job < 2 { 99 } else { job % 10 }, job)));
        assert_eq!((flooded.len(), &flooded[..3]), (1000, &[0, 1, 9002][..]));
    }
}
