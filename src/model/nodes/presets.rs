//! The signals of well-known health checkers.

use crate::config::node_rules::{ConditionMatch, Effect, GPU, KeyMatch, Preset, Rule};

pub(crate) fn rules(preset: Preset) -> Vec<Rule> {
    match preset {
        Preset::Nvsentinel => {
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
            let states = states.map(|(state, effect)| Rule {
                label: Some(KeyMatch { key: "dgxc.nvidia.com/nvsentinel-state".into(), value: Some(state.into()) }),
                taint: None,
                condition: None,
                resource: Some(GPU.into()),
                effect,
            });
            let faults =
                ["GpuMemWatch", "GpuNvlinkWatch", "SysLogsXIDError", "SysLogsSXIDError", "SysLogsGPUFallenOff"];
            states.into_iter().chain(faults.map(|fault| evicting(fault, "True", Some(GPU)))).collect()
        }
        Preset::EksNodeMonitoringAgent => {
            let whole_node = ["KernelReady", "NetworkingReady", "StorageReady", "ContainerRuntimeReady"];
            let accelerators = [GPU, "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"];
            let accelerators = accelerators.map(|device| {
                let mut rule = evicting("AcceleratedHardwareReady", "False", Some(device));
                // The agent could not talk to DCGM, which says nothing of the GPUs.
                rule.condition.iter_mut().for_each(|condition| condition.except_reasons.push("DCGMError".into()));
                rule
            });
            whole_node.map(|part| evicting(part, "False", None)).into_iter().chain(accelerators).collect()
        }
        Preset::NodeProblemDetector => {
            ["KernelDeadlock", "ReadonlyFilesystem"].map(|problem| evicting(problem, "True", None)).into()
        }
        // This preset compares a node with its own past, which the fleet does.
        Preset::DevicePlugin => Vec::new(),
    }
}

fn evicting(condition: &str, status: &str, resource: Option<&str>) -> Rule {
    Rule {
        label: None,
        taint: None,
        condition: Some(ConditionMatch {
            r#type: condition.into(),
            status: status.into(),
            ..ConditionMatch::default()
        }),
        resource: resource.map(str::to_owned),
        effect: Effect::NoExecute,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::config::parse::parse;
    use crate::model::nodes::node::Node;
    use crate::model::nodes::rules::HealthRules;

    #[test]
    fn a_conditions_reason_can_rule_it_in_or_out() {
        let preset = "presets: [eks-node-monitoring-agent]";
        let rule = "rules: [{effect: NoExecute, condition: {type: AcceleratedHardwareReady, status: 'False', reasons: [DCGMError]}}]";
        let cases = [
            (preset, "False", "NvidiaXID79Error", true),
            (preset, "False", "DCGMError", false),
            (preset, "True", "NvidiaXID79Error", false),
            (rule, "False", "DCGMError", true),
            (rule, "False", "NvidiaXID79Error", false),
        ];
        for (health, status, reason, is_flagged) in cases {
            let settings = parse(&format!("appwrapper: {{nodeHealth: {{{health}}}}}")).unwrap().config.appwrapper;
            let condition = json!({"type": "AcceleratedHardwareReady", "status": status, "reason": reason});
            let node = json!({"status": {"conditions": [condition]}}).to_string();
            let node = Node::read(&node, &HealthRules::new(&settings)).unwrap();
            assert_eq!(!node.signals.is_empty(), is_flagged, "{health}: {condition}");
        }
    }
}
