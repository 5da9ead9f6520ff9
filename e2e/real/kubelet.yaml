apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /var/lib/kubelet/volume-plugins
enableServer: false
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# The default, which would otherwise follow the nodeStatusUpdateFrequency that each scenario sets.
nodeStatusReportFrequency: 5m
# The machine is shared: the kubelet must not manage its memory, disks or firewall.
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
evictionHard: {memory.available: 0%}
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
# From 1.35 a kubelet refuses cgroup v1 by default. One that does not know this field only warns of it.
failCgroupV1: false
