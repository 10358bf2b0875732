//! The signals of well-known health checkers.

use crate::config::node_rules::{ConditionMatch, Effect, GPU, KeyMatch, Preset, Rule};

pub(crate) fn rules(preset: Preset) -> Vec<Rule> {
    match preset {
        Preset::Nvsentinel => nvsentinel(),
        Preset::EksNodeMonitoringAgent => eks(),
        Preset::NodeProblemDetector => {
            ["KernelDeadlock", "ReadonlyFilesystem"].map(|problem| evicting(is(problem, "True"), None)).into()
        }
        Preset::Aks => {
            let faults = ["GPUMissing", "XIDErrors", "NVLinkStatusInactive"];
            // A link that has flapped works again, so only new pods keep away.
            let flapping = Rule { effect: Effect::NoSchedule, ..evicting(is("IBLinkFlapping", "True"), Some(GPU)) };
            faults.into_iter().map(|fault| evicting(is(fault, "True"), Some(GPU))).chain([flapping]).collect()
        }
        Preset::Gke => {
            let ending = KeyMatch { key: "cloud.google.com/impending-node-termination".into(), value: None };
            let maintained = labelled("cloud.google.com/active-node-maintenance", "ONGOING", None, Effect::NoExecute);
            vec![Rule { label: None, taint: Some(ending), ..maintained.clone() }, maintained]
        }
        // This preset compares a node with its own past, which the fleet does.
        Preset::DevicePlugin => Vec::new(),
    }
}

fn nvsentinel() -> Vec<Rule> {
    // Every value means a fault: the label is removed only once the node reports itself healthy.
    let states = [
        ("quarantined", Effect::NoSchedule),
        ("draining", Effect::NoExecute),
        ("drain-succeeded", Effect::NoSchedule),
        ("drain-failed", Effect::NoExecute),
        ("remediating", Effect::NoExecute),
        ("remediation-succeeded", Effect::NoSchedule),
        ("remediation-failed", Effect::NoSchedule),
    ];
    let states = states.map(|(state, effect)| labelled("dgxc.nvidia.com/nvsentinel-state", state, Some(GPU), effect));
    // A check becomes a condition only at a fatal event.
    let faults = [
        "GpuDriverWatch",
        "GpuInforomWatch",
        "GpuMemWatch",
        "GpuNvlinkWatch",
        "GpuPcieWatch",
        "GpuThermalWatch",
        "InfiniBandStateCheck",
        "SysLogsGPUFallenOff",
        "SysLogsNICDriverError",
        "SysLogsSXIDError",
        "SysLogsXIDError",
    ];
    states.into_iter().chain(faults.map(|fault| evicting(is(fault, "True"), Some(GPU)))).collect()
}

fn eks() -> Vec<Rule> {
    let whole_node = ["KernelReady", "NetworkingReady", "StorageReady"].map(|part| evicting(is(part, "False"), None));
    // One pod that is stuck terminating turns this false until the agent restarts.
    let runtime = Rule { effect: Effect::PreferNoSchedule, ..evicting(is("ContainerRuntimeReady", "False"), None) };
    let (unready, lost_dcgm) = (is("AcceleratedHardwareReady", "False"), vec!["DCGMError".to_owned()]);
    // A lost connection to DCGM says nothing of the GPUs. It takes over the reason, but an earlier fault's message stays.
    let faults = [
        ConditionMatch { except_reasons: lost_dcgm.clone(), ..unready.clone() },
        ConditionMatch { reasons: lost_dcgm, message: "detected ".into(), ..unready },
    ];
    let devices = [GPU, "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"];
    let of_devices = devices.into_iter().flat_map(|device| faults.clone().map(|fault| evicting(fault, Some(device))));
    whole_node.into_iter().chain([runtime]).chain(of_devices).collect()
}

fn is(r#type: &str, status: &str) -> ConditionMatch {
    ConditionMatch { r#type: r#type.into(), status: status.into(), ..ConditionMatch::default() }
}

fn evicting(condition: ConditionMatch, resource: Option<&str>) -> Rule {
    let resource = resource.map(str::to_owned);
    Rule { label: None, taint: None, condition: Some(condition), resource, effect: Effect::NoExecute }
}

fn labelled(key: &str, value: &str, resource: Option<&str>, effect: Effect) -> Rule {
    let label = Some(KeyMatch { key: key.into(), value: Some(value.into()) });
    Rule { label, taint: None, condition: None, resource: resource.map(str::to_owned), effect }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::config::settings::Settings;
    use crate::model::nodes::node::Node;
    use crate::model::nodes::rules::HealthRules;

    #[test]
    fn each_preset_reads_what_its_checker_writes() {
        use Effect::*;
        use Preset::*;
        let with = |condition: Value| json!({"status": {"conditions": [condition]}});
        let has = |r#type: &str, status: &str| with(json!({"type": r#type, "status": status}));
        let gpus = |reason: &str, message: &str| {
            with(json!({"type": "AcceleratedHardwareReady", "status": "False", "reason": reason, "message": message}))
        };
        let (xid, lost) = ("detected XID-79 on the instance", "failed to initialize DCGM");
        let cases = [
            (EksNodeMonitoringAgent, gpus("NvidiaXID79Error", xid), Some(NoExecute)),
            (EksNodeMonitoringAgent, gpus("DCGMError", lost), None),
            (EksNodeMonitoringAgent, gpus("DCGMError", &format!("{xid}; {lost}")), Some(NoExecute)),
            (EksNodeMonitoringAgent, has("ContainerRuntimeReady", "False"), Some(PreferNoSchedule)),
            (EksNodeMonitoringAgent, has("KernelReady", "False"), Some(NoExecute)),
            (Nvsentinel, has("GpuPcieWatch", "True"), Some(NoExecute)),
            (Nvsentinel, has("InfiniBandStateCheck", "True"), Some(NoExecute)),
            (Nvsentinel, has("GpuPcieWatch", "False"), None),
            (Aks, has("GPUMissing", "True"), Some(NoExecute)),
            (Aks, has("IBLinkFlapping", "True"), Some(NoSchedule)),
            (Aks, has("XIDErrors", "False"), None),
            (
                Gke,
                json!({"metadata": {"labels": {"cloud.google.com/active-node-maintenance": "ONGOING"}}}),
                Some(NoExecute),
            ),
            (
                Gke,
                json!({"spec": {"taints": [{"key": "cloud.google.com/impending-node-termination"}]}}),
                Some(NoExecute),
            ),
            (Gke, json!({"metadata": {"labels": {"cloud.google.com/scheduled-maintenance-time": "1800000000"}}}), None),
        ];
        for (preset, node, expected) in cases {
            let mut settings = Settings::default();
            settings.node_health.presets = vec![preset];
            let signals = Node::read(&node.to_string(), &HealthRules::new(&settings)).unwrap().signals;
            assert_eq!(signals.iter().map(|signal| signal.effect).max(), expected, "{node}");
        }
    }
}
