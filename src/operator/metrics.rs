//! The metrics that the operator exports. No label holds the name of an AppWrapper, a pod or a node.

use crate::api::names::KIND;
use prometheus::core::Collector;
use prometheus::{
    CounterVec, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec,
    Opts, Registry, TextEncoder, exponential_buckets,
};

pub(crate) struct Metrics {
    registry: Registry,
    pub phase_total: IntCounterVec,
    pub appwrappers: IntGaugeVec,
    pub resets: IntCounterVec,
    pub restarts_in_place: IntCounterVec,
    pub notices: IntCounterVec,
    pub refunds: IntCounter,
    pub dropped_events: IntCounter,
    pub gpu_seconds: CounterVec,
    pub lost_gpu_seconds: CounterVec,
    pub pod_replacements: IntCounterVec,
    pub admission_to_ready: Histogram,
    pub fault_to_ready: Histogram,
    pub unavailable_capacity: GaugeVec,
    pub lending_limit: GaugeVec,
    pub webhook_duration: HistogramVec,
    pub webhook_requests: IntCounterVec,
    pub reconciles: IntCounterVec,
    pub reconcile_errors: IntCounterVec,
    pub reconcile_duration: HistogramVec,
    pub kueue_mode: IntGaugeVec,
    pub migrations_held: IntGaugeVec,
    pub repeat_offenders: IntGauge,
    pub agents: IntGauge,
    pub refused_agents: IntCounterVec,
    pub awaiting_fence: IntGauge,
    pub cached_objects: IntGaugeVec,
    pub stale_watches: IntGaugeVec,
    pub configuration_problem: IntGaugeVec,
    pub leader: IntGauge,
    pub certificate_expiry: IntGauge,
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self())).expect("a new name");
        let new = Registrar(&registry);
        let by_resource = &["flavor", "resource"];
        let metrics = Self {
            phase_total: new.counters("appwrapper_phase_total", "Times a phase was entered", &["namespace", "phase"]),
            appwrappers: new.gauges("appwrapper_appwrappers", "AppWrappers in each phase", &["phase"]),
            notices: new.counters("appwrapper_notices_total", "Tries to notify a receiver", &["receiver", "result"]),
            restarts_in_place: new.counters(
                "appwrapper_restarts_in_place_total",
                "Resets that kept the pods",
                &["cause", "remedy"],
            ),
            resets: new.counters("appwrapper_resets_total", "Attempts that ended in a reset", &["cause", "reason"]),
            refunds: new.add(IntCounter::new("appwrapper_refunds_total", "Retries that were given back")),
            dropped_events: new
                .add(IntCounter::new("appwrapper_dropped_events_total", "Events that were not recorded")),
            gpu_seconds: new.gpu_time("appwrapper_gpu_seconds_total", "GPU time in each state", "state"),
            lost_gpu_seconds: new.gpu_time("appwrapper_lost_gpu_seconds_total", "GPU time spent recovering", "cause"),
            pod_replacements: new.counters("appwrapper_pod_replacements_total", "Pods lost with no reset", &["cause"]),
            admission_to_ready: new.wait("appwrapper_admission_to_ready_seconds", "From admission to ready pods"),
            fault_to_ready: new.wait("appwrapper_fault_to_ready_seconds", "From a fault to ready pods"),
            unavailable_capacity: new.amounts("appwrapper_unavailable_capacity", "Capacity out of use", by_resource),
            lending_limit: new.amounts("appwrapper_slack_lending_limit", "What the slack queue lends", by_resource),
            webhook_duration: new.latencies("appwrapper_webhook_duration_seconds", "Time to answer", &["webhook"]),
            webhook_requests: new.counters("appwrapper_webhook_requests_total", "Answers", &["webhook", "result"]),
            reconciles: new.counters("controller_runtime_reconcile_total", "Passes", &["controller", "result"]),
            reconcile_errors: new.counters("controller_runtime_reconcile_errors_total", "Failed passes", CONTROLLER),
            reconcile_duration: new.latencies("controller_runtime_reconcile_time_seconds", "Time per pass", CONTROLLER),
            kueue_mode: new.gauges("appwrapper_kueue_mode", "1 for the Kueue mode in force", &["mode"]),
            migrations_held: new.gauges("appwrapper_migrations_held", "1 while the breaker is open", &["resource"]),
            repeat_offenders: new.gauge("appwrapper_repeat_offender_nodes", "Nodes that new attempts avoid"),
            agents: new.gauge("appwrapper_agents", "Streams that agents have open to this replica"),
            refused_agents: new.counters("appwrapper_refused_agents_total", "Connections turned away", &["reason"]),
            awaiting_fence: new
                .gauge("appwrapper_awaiting_fence", "AppWrappers that wait for a pod that may still write"),
            cached_objects: new.gauges("appwrapper_cached_objects", "Objects held in memory", &["kind"]),
            stale_watches: new.gauges("appwrapper_stale_watches", "1 while a watch is forbidden", &["kind"]),
            configuration_problem: new.gauges(
                "appwrapper_configuration_problem",
                "1 while the ConfigMap is not in force",
                &["problem"],
            ),
            leader: new.gauge("appwrapper_leader", "1 on the replica that leads"),
            certificate_expiry: new.gauge("appwrapper_certificate_expiry_timestamp_seconds", "End of the certificate"),
            registry,
        };
        // An alert on a series that does not exist yet misses its first change.
        metrics.migrations_held.with_label_values(&["node"]);
        for cause in ["Workload", "Disruption"] {
            metrics.pod_replacements.with_label_values(&[cause]);
        }
        for cause in ["Workload", "Disruption", "Preemption"] {
            for remedy in ["RestartInPlace", "ReplacePod"] {
                metrics.restarts_in_place.with_label_values(&[cause, remedy]);
            }
        }
        for reason in ["busy", "unproven"] {
            metrics.refused_agents.with_label_values(&[reason]);
        }
        metrics.reconcile_errors.with_label_values(&[KIND]);
        metrics.reconciles.with_label_values(&[KIND, "error"]);
        for webhook in ["mutating", "validating"] {
            metrics.webhook_requests.with_label_values(&[webhook, "error"]);
        }
        metrics
    }

    /// The operator is blind while a watch that it cannot do without is stale.
    pub fn is_blind(&self) -> bool {
        [KIND, "Pod"].iter().any(|kind| self.stale_watches.with_label_values(&[kind]).get() > 0)
    }

    /// Prometheus's text format.
    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

const CONTROLLER: &[&str] = &["controller"];

struct Registrar<'a>(&'a Registry);

impl Registrar<'_> {
    fn add<M: Collector + Clone + 'static>(&self, metric: prometheus::Result<M>) -> M {
        let metric = metric.expect("a valid metric");
        self.0.register(Box::new(metric.clone())).expect("a new name");
        metric
    }

    fn counters(&self, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.add(IntCounterVec::new(Opts::new(name, help), labels))
    }

    fn gpu_time(&self, name: &str, help: &str, label: &str) -> CounterVec {
        self.add(CounterVec::new(Opts::new(name, help), &["namespace", label]))
    }

    fn gauge(&self, name: &str, help: &str) -> IntGauge {
        self.add(IntGauge::new(name, help))
    }

    fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
        self.add(IntGaugeVec::new(Opts::new(name, help), labels))
    }

    fn amounts(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        self.add(GaugeVec::new(Opts::new(name, help), labels))
    }

    /// From a second to over an hour.
    fn wait(&self, name: &str, help: &str) -> Histogram {
        let buckets = exponential_buckets(1.0, 2.0, 13).expect("growing buckets");
        self.add(Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets)))
    }

    /// From a millisecond to half a minute.
    fn latencies(&self, name: &str, help: &str, labels: &[&str]) -> HistogramVec {
        let buckets = exponential_buckets(0.001, 2.0, 16).expect("growing buckets");
        self.add(HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets), labels))
    }
}
