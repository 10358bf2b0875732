//! Containers that an admission webhook added to a pod, such as a mesh's proxy, and that outlast the pod's work.

use std::collections::{BTreeMap, BTreeSet};

use super::decision::Decision;
use crate::api::path;
use crate::decide::plan::Event;
use crate::model::pods::intervention::mark_succeeded;
use crate::model::pods::pod::State;
use crate::util::json::{items, text};
use crate::util::text::one_line;

impl Decision<'_> {
    pub(super) fn outwait_injected_sidecars(&mut self) {
        let (seen, mut own_names) = (self.seen, BTreeMap::new());
        for pod in seen.pods.partly_done() {
            let Some((done, index)) = pod.partly_done.as_deref().zip(self.view().component_of(pod)) else { continue };
            let deadline = done.since + seen.policy.completion_grace;
            self.wake_at(deadline);
            if !self.has_passed(deadline) || !self.view().parts[index].finite || pod.evicted {
                continue;
            }
            let own = own_names.entry(index).or_insert_with(|| self.containers_of(index));
            if done.unfinished.iter().all(|name| !own.contains(name))
                && pod.containers.iter().any(|it| own.contains(it))
            {
                if done.is_counted {
                    self.delete(&pod.into(), false);
                }
                if done.is_counted || pod.state == State::Succeeded {
                    continue;
                }
                self.confirm();
                self.plan.writes.push(mark_succeeded(pod));
                let left = one_line(&done.unfinished.join(", "), 200);
                let words =
                    format!("pod {} counts as a success: only what a webhook added still ran ({left})", pod.name);
                self.emit(Event::normal("SidecarsCutOff", words));
            }
        }
    }

    fn containers_of(&self, component: usize) -> BTreeSet<String> {
        let (template, pod_sets) =
            (self.view().template_of(component), &self.status.component_status[component].pod_sets);
        let pods = pod_sets.iter().filter_map(|set| path::pod_template(&template, &set.path).ok());
        pods.flat_map(|pod| items(&pod["spec"]["containers"])).map(|it| text(&it["name"]).to_owned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::model::pods::fixtures::{end, pod};

    #[test]
    fn only_a_container_that_the_template_lacks_is_cut_off_and_only_after_the_completion_grace() {
        // The template's containers, the exit code of `main`, the second, and whether the pod is marked.
        let cases = [
            (json!([{"name": "main"}]), 0, 609, false),
            (json!([{"name": "main"}]), 0, 610, true),
            (json!([{"name": "main"}]), 1, 610, false),
            (json!([{"name": "main"}, {"name": "proxy"}]), 0, 610, false),
            (json!([{"name": "proxy"}]), 0, 610, false),
            (json!([{"name": "another"}]), 0, 610, false),
        ];
        for (containers, code, second, expected) in cases {
            let mut template = job(1);
            template["spec"]["template"]["spec"]["containers"] = containers.clone();
            let states =
                json!([{"name": "main", "state": end(code, "", 10)}, {"name": "proxy", "state": {"running": {}}}]);
            let spec = json!({"containers": [{"name": "main"}, {"name": "proxy"}]});
            let meshed = pod("a").with(json!({"spec": spec, "status": {"containerStatuses": states}}));
            let scene = Scene::new(template, &["a"]).sees(meshed.clone()).decides(second);
            assert_eq!(scene.patched(meshed).0["status"]["phase"] == "Succeeded", expected, "{containers} {second}");
        }
    }

    #[test]
    fn a_marked_pod_is_deleted_once_it_has_been_counted_and_holds_the_quota_until_then() {
        let mut template = job(1);
        template["spec"]["template"]["spec"]["containers"] = json!([{"name": "main"}]);
        let states = json!([{"name": "main", "state": end(0, "", 10)}, {"name": "proxy", "state": {"running": {}}}]);
        // Its phase, whether its Job still tracks it, what its Job reports, and whether it is deleted.
        let cases = [
            ("Succeeded", true, "Nothing", false),
            ("Succeeded", false, "Nothing", true),
            ("Running", false, "Nothing", true),
            ("Succeeded", false, "Complete", true),
        ];
        for (phase, tracked, report, deleted) in cases {
            let meshed =
                pod("a").of_job(tracked).with(json!({"status": {"phase": phase, "containerStatuses": states}}));
            let scene = Scene::new(template.clone(), &["a"]).sees(meshed).reports(report, 610).decides(611);
            assert_eq!((&*scene.verdict(), scene.deleted() == ["a"]), ("Running", deleted), "{phase} {report}");
        }
    }
}
