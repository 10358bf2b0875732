apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///var/lib/containerd.sock
volumePluginDir: /var/lib/volume-plugins

# The node's root has no right to the machine's cgroups, sysctls or swap.
featureGates:
  KubeletInUserNamespace: true
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false

clusterDomain: cluster.local
clusterDNS: [10.96.0.10]
resolvConf: ""

# Only the sandbox's network reaches it.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization:
  mode: AlwaysAllow

# The machine's disk and memory are not the node's to manage. Its small disk for pods is.
imageGCHighThresholdPercent: 100
evictionHard:
  nodefs.available: 16Mi
evictionPressureTransitionPeriod: 1s

# Small, so that a test can see a log rotated.
containerLogMaxSize: 1Mi
