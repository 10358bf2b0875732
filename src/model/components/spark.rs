//! Gives a SparkApplication's driver and executors the pod templates that its other fields imply.
//!
//! Spark starts each pod from that template, so what we add to it reaches the pod. It follows the Spark operator v2.6.

use serde_json::{Value, json};

use crate::util::json::{items, list_at, map_at, normalized, text};

const LEAST_OVERHEAD_MIB: f64 = 384.0;

pub(super) fn write_templates(application: &mut Value) {
    let Some(spec) = application.get_mut("spec").filter(|spec| spec.is_object()) else { return };
    lift_counts(spec);
    for role in ["driver", "executor"] {
        let (settings, own) = (Settings { spec: &spec.clone(), role }, map_at(spec, &[role]));
        // The operator would put this in place of the template's, which has our exclusions.
        let affinity = own.remove("affinity");
        let pod = map_at(own.entry("template").or_insert(Value::Null), &["spec"]);
        pod.extend(affinity.map(|affinity| ("affinity".into(), affinity)));
        let of_role = &settings.spec[role];
        for (key, field) in [("priorityClassName", "priorityClassName"), ("serviceAccountName", "serviceAccount")] {
            pod.extend(of_role.get(field).map(|value| (key.into(), value.clone())));
        }
        for selector in [settings.spec, of_role].into_iter().filter_map(|it| it["nodeSelector"].as_object()) {
            map_at(pod.entry("nodeSelector").or_insert(Value::Null), &[]).extend(selector.clone());
        }
        let name = format!("spark-kubernetes-{role}");
        let containers = list_at(pod, "containers");
        let place = containers.iter().position(|it| it["name"] == name).unwrap_or_else(|| {
            containers.insert(0, json!({"name": name}));
            0
        });
        settings.size(&mut containers[place]);
        // The operator adds only the containers that the pod lacks.
        for (key, field) in
            [("containers", "sidecars"), ("initContainers", "initContainers"), ("tolerations", "tolerations")]
        {
            for item in items(&of_role[field]) {
                let list = list_at(pod, key);
                list.extend((!list.contains(item)).then(|| item.clone()));
            }
        }
    }
}

/// The profile reads the count from fields, which mean the same as these properties.
fn lift_counts(spec: &mut Value) {
    let property = |name: &str| serde_json::from_str::<Value>(text(&spec["sparkConf"][name]).trim()).ok();
    let instances = property("spark.executor.instances");
    let is_dynamic = property("spark.dynamicAllocation.enabled").filter(|it| *it == true);
    let dynamic = [
        ("enabled", is_dynamic.clone()),
        ("maxExecutors", property("spark.dynamicAllocation.maxExecutors")),
        ("shuffleTrackingEnabled", property("spark.dynamicAllocation.shuffleTracking.enabled")),
    ];
    let is_dynamic = is_dynamic.is_some() || spec["dynamicAllocation"]["enabled"] == true;
    let lifted = dynamic.into_iter().filter(|_| is_dynamic).map(|(key, value)| ("dynamicAllocation", key, value));
    for (part, key, value) in lifted.chain([("executor", "instances", instances)]) {
        value.into_iter().for_each(|value| _ = map_at(spec, &[part]).entry(key).or_insert(value));
    }
}

struct Settings<'a> {
    spec: &'a Value,
    role: &'a str,
}

impl Settings<'_> {
    /// A field of the role wins over Spark's property, in which `*` stands for the role.
    fn get(&self, field: &str, property: &str) -> Option<String> {
        let of_conf = || self.spec["sparkConf"].get(property.replace('*', self.role));
        let found = normalized(self.spec[self.role].get(field).or_else(of_conf)?);
        Some(found.as_str().map_or_else(|| found.to_string(), |written| written.trim().to_owned()))
    }

    fn size(&self, container: &mut Value) {
        let own = &self.spec[self.role];
        let image = own
            .get("image")
            .or(self.spec.get("image"))
            .or(self.spec["sparkConf"].get("spark.kubernetes.container.image"));
        map_at(container, &[]).extend(image.map(|image| ("image".into(), image.clone())));
        let cores = self.get("coreRequest", "spark.kubernetes.*.request.cores").or(self.get("cores", "spark.*.cores"));
        let requests = [("cpu", cores.unwrap_or("1".into())), ("memory", format!("{}Mi", self.memory_mib()))];
        map_at(container, &["resources", "requests"])
            .extend(requests.map(|(name, amount)| (name.into(), amount.into())));
        let of_conf = self.get("", "spark.*.resource.gpu.vendor").zip(self.get("", "spark.*.resource.gpu.amount"));
        let of_field = own["gpu"]["name"].as_str().map(|name| (name.to_owned(), own["gpu"]["quantity"].clone()));
        let limits = map_at(container, &["resources", "limits"]);
        // Spark sets its own, and one that the template had may be below these requests.
        limits.retain(|name, _| name != "cpu" && name != "memory");
        limits.extend(of_field.or(of_conf.map(|(vendor, amount)| (format!("{vendor}/gpu"), amount.into()))));
    }

    fn memory_mib(&self) -> f64 {
        let size = |field, property| self.get(field, property).and_then(|size| mebibytes(&size));
        let (heap, is_python) = (size("memory", "spark.*.memory").unwrap_or(1024.0), self.spec["type"] == "Python");
        let of_all = self.spec["memoryOverheadFactor"].as_str().map(str::to_owned);
        let factor = self
            .get("", "spark.*.memoryOverheadFactor")
            .or(of_all)
            .or(self.get("", "spark.kubernetes.memoryOverheadFactor"));
        let factor = factor.and_then(|it| it.parse().ok()).unwrap_or(if is_python || self.spec["type"] == "R" {
            0.4
        } else {
            0.1
        });
        let overhead =
            size("memoryOverhead", "spark.*.memoryOverhead").unwrap_or((heap * factor).floor().max(LEAST_OVERHEAD_MIB));
        let has_off_heap = self.get("", "spark.memory.offHeap.enabled").is_some_and(|it| it == "true");
        let more = [(is_python, "spark.executor.pyspark.memory"), (has_off_heap, "spark.memory.offHeap.size")];
        let more = more.into_iter().filter(|(applies, _)| *applies && self.role == "executor");
        (heap + overhead + more.filter_map(|(_, property)| size("", property)).sum::<f64>()).ceil()
    }
}

/// Spark's units are binary, and a bare number is of mebibytes.
fn mebibytes(size: &str) -> Option<f64> {
    let size = size.to_lowercase();
    let (number, unit) = size.split_at(size.find(char::is_alphabetic).unwrap_or(size.len()));
    let power = "bkmgtp".find(unit.chars().next().unwrap_or('m'))? as i32 - 2;
    Some(f64::from(number.parse::<u32>().ok()?) * 1024_f64.powi(power))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::components::kinds::Kinds;
    use crate::model::components::pod_sets::infer;
    use crate::model::components::requests::effective;

    fn completed(spec: &Value) -> Value {
        let mut application = json!({"spec": spec});
        write_templates(&mut application);
        let once = application.clone();
        write_templates(&mut application);
        assert_eq!(application, once);
        once
    }

    #[test]
    fn an_executor_asks_for_what_spark_would_give_its_pod() {
        let sidecar = json!({"name": "proxy", "resources": {"requests": {"cpu": 2}}});
        let gpus =
            json!({"spark.executor.resource.gpu.vendor": "nvidia.com", "spark.executor.resource.gpu.amount": "2"});
        let cases = [
            (json!({}), json!({"cpu": "1", "memory": "1408Mi"})),
            (json!({"executor": {"cores": 2, "memory": "512m"}}), json!({"cpu": "2", "memory": "896Mi"})),
            (json!({"type": "Python", "executor": {"memory": "10G"}}), json!({"cpu": "1", "memory": "14Gi"})),
            (
                json!({"memoryOverheadFactor": "0.5", "executor": {"memory": "2g"}}),
                json!({"cpu": "1", "memory": "3Gi"}),
            ),
            (
                json!({"executor": {"cores": 4, "coreRequest": "500m", "memoryOverhead": "1024", "sidecars": [sidecar]}}),
                json!({"cpu": "2500m", "memory": "2Gi"}),
            ),
            (
                json!({"sparkConf": {"spark.executor.cores": "3", "spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "640m"}}),
                json!({"cpu": "3", "memory": "2Gi"}),
            ),
            (
                json!({"executor": {"gpu": {"name": "amd.com/gpu", "quantity": 1}}}),
                json!({"cpu": "1", "memory": "1408Mi", "amd.com/gpu": "1"}),
            ),
            (json!({"sparkConf": gpus}), json!({"cpu": "1", "memory": "1408Mi", "nvidia.com/gpu": "2"})),
        ];
        for (spec, expected) in cases {
            let asked = effective(&completed(&spec)["spec"]["executor"]["template"]["spec"]);
            assert_eq!(asked, crate::api::quantity::resources(&expected), "{spec}");
        }
    }

    #[test]
    fn executors_are_counted_at_the_most_that_may_run() {
        let dynamic = json!({"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "7"});
        let cases = [
            (json!({}), 1),
            (json!({"executor": {"instances": 3}, "sparkConf": {"spark.executor.instances": "9"}}), 3),
            (json!({"sparkConf": {"spark.executor.instances": "9"}}), 9),
            (json!({"executor": {"instances": 1}, "dynamicAllocation": {"enabled": true, "maxExecutors": 5}}), 5),
            (json!({"sparkConf": dynamic}), 7),
        ];
        let kinds = Kinds::new(&[]);
        for (spec, expected) in cases {
            let sets = infer(&completed(&spec), kinds.get("sparkoperator.k8s.io/v1beta2", "SparkApplication").unwrap());
            assert_eq!(Vec::from_iter(sets.unwrap().iter().map(|set| set.count())), [1, expected], "{spec}");
        }
    }
}
