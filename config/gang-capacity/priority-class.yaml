apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: appwrapper-placeholder
  labels:
    app.kubernetes.io/name: appwrapper
description: Pods that hold room for a gang. They rank above batch pods, and evict nothing.
value: 100000000
preemptionPolicy: Never
