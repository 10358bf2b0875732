apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: appwrapper-alerts
  namespace: appwrapper-system
spec:
  groups:
  - name: appwrapper
    rules:
    - alert: AppWrapperOperatorDown
      expr: absent(up{job="appwrapper"} == 1)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No replica answers, so AppWrappers can be neither created nor changed.
    - alert: AppWrapperNoLeader
      expr: max(appwrapper_leader) == 0
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No replica leads, so workloads are not started or recovered. The log says who holds the Lease.
    - alert: AppWrapperConfigurationNotInForce
      expr: max by (problem) (appwrapper_configuration_problem) == 1
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: The ConfigMap is invalid, or a change in it needs a restart. kubectl appwrapper doctor says which key.
    - alert: AppWrapperAwaitsFence
      expr: max(appwrapper_awaiting_fence) > 0
      for: 7m
      labels:
        severity: critical
      annotations:
        summary: A job holds its quota and waits for a pod on a silent node. kubectl appwrapper status names the node.
    - alert: AppWrapperReconcileErrors
      expr: |
        sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="appwrapper"}[10m]))
        / sum by (controller) (rate(controller_runtime_reconcile_total{job="appwrapper"}[10m])) > 0.2
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Over a fifth of the passes of {{ $labels.controller }} fail.
    - alert: AppWrapperWebhookErrors
      expr: sum by (webhook) (rate(appwrapper_webhook_requests_total{result="error"}[5m])) > 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: The {{ $labels.webhook }} webhook keeps failing to reach a verdict.
    - alert: AppWrapperStaleWatch
      expr: max by (kind) (appwrapper_stale_watches) > 0
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: The operator may no longer watch {{ $labels.kind }} objects. Restore its RBAC rules.
    - alert: AppWrapperCertificateExpiring
      expr: min(appwrapper_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 24 * 3600
      for: 1h
      labels:
        severity: warning
      annotations:
        summary: The webhook certificate has under 14 days left and has not been renewed.
    - alert: AppWrapperMigrationsHeld
      expr: max by (resource) (appwrapper_migrations_held) > 0
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: So many {{ $labels.resource }} nodes are flagged that migrations are held. Check the health checker.
    - alert: AppWrapperRepeatOffenderNodes
      expr: max(appwrapper_repeat_offender_nodes) > 0
      for: 15m
      labels:
        severity: info
      annotations:
        summary: Different workloads keep failing on the same nodes. Events on those Nodes name them.
