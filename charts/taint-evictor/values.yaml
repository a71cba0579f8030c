# Makes Kubernetes' own taint eviction controller stand aside on nodes that are Ready, with an admission policy.
# The policy is left out with dryRun, with drainOnly, with no replicas, and before Kubernetes 1.30.
takeOver:
  enabled: true

# What the controller does. Each value is a flag of `taint-evictor run`.

# Log what would be evicted, and write nothing. The account then has read access only.
dryRun: false
# Enforce drain taints only, and leave NoExecute to Kubernetes.
drainOnly: false
# Evict nothing for a taint younger than this.
settle: 500ms
# Hold a taint that evicts from more than this share of the nodes within ten minutes. 100% is off.
holdAbove: 50%
# Keys that drain a node when their effect is NoSchedule. `taint-evictor drain` needs one.
drainTaints:
  - taint-evictor/drain
# Keys that cordon a node.
cordonTaints: []
# Taints that can't wait, and how old each may get before a pod is deleted in spite of its budget.
#   forceAfter:
#     example.com/spot-notice: 90s
forceAfter: {}
# When a Deployment's pod is replaced before it is evicted. Always "off" before Kubernetes 1.30.
#   needed:  its budget could never open otherwise, or a drain would take the last Ready pod
#   blocked: also whenever a budget refuses
#   "off":   never
surge: needed
# With false, replicaCount must be 1.
leaderElect: true
# Where the Lease is kept. If you change it, pass --lease-namespace to the other commands too.
leaseNamespace: kube-system
# Where /healthz, /readyz and /metrics are served. An empty address means every address, IPv4 and IPv6.
listen:
  address: ""
  port: 8080
# text or json.
logFormat: json
# error, warn, info, debug or trace.
logLevel: info

# Where it runs.

# No image is published: build the Dockerfile, and push it to a registry that your nodes can reach.
image:
  repository: localhost/taint-evictor
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:…, which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads and the other stands by.
replicaCount: 2
priorityClassName: system-cluster-critical
# The request covers 5,000 nodes with half of them in a NoExecute pool, as measured in docs/performance.md. The limit leaves
# room for a lost zone, whose pods are all due at once. No CPU limit: throttling would delay evictions and lease renewals.
resources:
  requests:
    cpu: 50m
    memory: 96Mi
  limits:
    memory: 512Mi
nodeSelector:
  kubernetes.io/os: linux
# Put ahead of the chart's own tolerations. For each taint the first match decides.
tolerations: []
# Replaces the preference for control-plane nodes.
affinity: {}
# Replaces the spread over nodes and zones.
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
podDisruptionBudget:
  enabled: true

serviceAccount:
  create: true
  # Empty means the release's full name.
  name: ""
rbac:
  create: true
fullnameOverride: ""
# Put on every object, for instance to keep a GitOps tool from pruning it.
commonAnnotations: {}

# Refuses the key taint-evictor/drain with any effect but NoSchedule. Left out before Kubernetes 1.30.
admissionPolicy:
  enabled: true

# Optional parts.

networkPolicy:
  enabled: false
  # Who may read /metrics, as NetworkPolicy peers. Empty means anyone.
  metricsFrom: []
  # The API server's ports. Most network plugins see the port behind the Service.
  apiServerPorts: [443, 6443]

# Needs the Prometheus Operator. kube-prometheus-stack selects this and the alerts by the label release: ITS-RELEASE.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# files/alerts.yaml as a PrometheusRule. Needs the Prometheus Operator.
alerts:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  disabled: []
  # Where you keep a copy of docs/operations.md. Each alert then links to its section.
  runbookUrl: ""

# files/dashboard.json in a ConfigMap, for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
