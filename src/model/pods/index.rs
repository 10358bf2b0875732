//! All pods, by AppWrapper and by node.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use super::group::PodGroup;
use super::pod::Pod;
use crate::api::Time;
use crate::api::meta::Key;
use crate::api::status::Status;
use crate::model::store::Change;
use crate::model::wakeups::{Priority, Wakeups};

#[derive(Default)]
pub(crate) struct PodIndex {
    groups: HashMap<Key, PodGroup>,
    /// By node, the number of pods that each AppWrapper has there.
    tenants: HashMap<String, HashMap<Key, i32>>,
    /// By the AppWrapper whose label they had, held pods that the watch has lost from sight.
    pub strays: HashMap<Key, Vec<Arc<Pod>>>,
}

impl PodIndex {
    pub fn of(&self, appwrapper: &Key) -> &PodGroup {
        static NONE: LazyLock<PodGroup> = LazyLock::new(PodGroup::default);
        self.groups.get(appwrapper).unwrap_or(&NONE)
    }

    pub fn update(&mut self, change: &Change<Pod>, wakeups: &mut Wakeups, now: Time) {
        let [old, new] = change.states();
        if let Some(old) = old {
            self.count_tenant(old, -1);
            if new.is_none_or(|new| new.appwrapper != old.appwrapper || new.uid != old.uid) {
                self.edit(&old.appwrapper, |group| group.remove(&old.name, change.own, now));
                if old.held && new.is_none() && !old.is_forced_out() {
                    self.strays.entry(old.appwrapper.clone()).or_default().push(old.clone());
                }
                wakeups.pass_after(change, &old.appwrapper, Priority::Fault);
            }
        }
        if let Some(new) = new {
            self.count_tenant(new, 1);
            self.groups.entry(new.appwrapper.clone()).or_default().insert(new.clone());
            wakeups.pass_after(change, &new.appwrapper, Priority::of(new.trouble.is_some()));
        }
    }

    /// Some of these AppWrappers may be gone.
    pub fn holders(&self) -> impl Iterator<Item = &Key> {
        self.groups.iter().filter(|(_, group)| group.iter().any(|pod| pod.held)).map(|(key, _)| key)
    }

    pub fn wake_tenants(&self, node: &str, wakeups: &mut Wakeups) {
        self.tenants.get(node).into_iter().flat_map(HashMap::keys).for_each(|key| wakeups.pass(key, Priority::Fault));
    }

    /// Outside a running attempt, a pod that has gone explains nothing. But the watch on pods can be ahead of `status`,
    /// and tell of an attempt that it does not show yet.
    pub fn forget_departed(&mut self, appwrapper: &Key, status: Option<&Status>) {
        let last_attempt = status.map_or(i64::MAX, |status| status.attempt.number);
        self.edit(appwrapper, |group| group.forget_departed(last_attempt));
    }

    /// After a new list, the watch tells of nothing that went before it.
    pub fn forget_vanished(&mut self) {
        self.groups.values_mut().for_each(PodGroup::forget_vanished);
        self.groups.retain(|_, group| !group.is_forgettable());
    }

    fn edit(&mut self, appwrapper: &Key, change: impl FnOnce(&mut PodGroup)) {
        let Some(group) = self.groups.get_mut(appwrapper) else { return };
        change(group);
        if group.is_forgettable() {
            self.groups.remove(appwrapper);
        }
    }

    fn count_tenant(&mut self, pod: &Pod, step: i32) {
        let Some(node) = &pod.node else { return };
        let tenants = self.tenants.entry(node.clone()).or_default();
        let pods = tenants.entry(pod.appwrapper.clone()).or_default();
        *pods += step;
        if *pods == 0 {
            tenants.remove(&pod.appwrapper);
        }
        if tenants.is_empty() {
            self.tenants.remove(node);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::Settings;
    use crate::model::pods::fixtures::{TestPod, at, pod};
    use crate::model::request::Collection;
    use crate::model::resource::Raw;
    use crate::model::ruleset::Ruleset;
    use crate::model::store::Identity;
    use crate::model::store::Update::{self, *};
    use crate::model::world::World;

    #[test]
    fn the_last_state_of_a_pod_that_a_reply_found_gone_is_awaited_while_it_can_come() {
        let raw = |pod: TestPod| serde_json::from_str::<Raw>(&pod.0.to_string()).unwrap();
        let [running, failed, succeeded] = [pod("a"), pod("a").exited(1, 5), pod("a").exited(0, 5)].map(raw);
        let key = running.key();
        let gone = Gone(&key, Identity::of("a"));
        let cases: [(&str, &[Update], bool); 6] = [
            ("it seemed well", &[Watched(&running), gone], true),
            ("the watch is still behind", &[Watched(&running), gone, Watched(&running)], true),
            ("the watch has told", &[Watched(&running), gone, Deleted(&succeeded)], false),
            ("a list has passed it over", &[Watched(&running), gone, ListBegan, ListEnded], false),
            ("its failure was known", &[Watched(&failed), gone], false),
            ("its success was known", &[Watched(&succeeded), gone], false),
        ];
        for (case, updates, is_awaited) in cases {
            let mut world = World::new(Arc::new(Ruleset::new(Settings::default())));
            updates.iter().for_each(|update| world.apply(&Collection::Pods, *update, at(9)));
            let pods = world.pods.of(&pod("a").read().appwrapper);
            assert_eq!(pods.refreshed([], at(9)).awaits_last_state, is_awaited, "{case}");
        }
    }
}
