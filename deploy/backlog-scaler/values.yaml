# The name of the Service, the ClusterTriggerAuthentication and the other
# objects. The default is the release's name.
name: ""

image:
  # Push it with `make image IMAGE=…`, and name your own registry here.
  repository: backlog-scaler
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# KEDA talks to one replica at a time; the others stand by.
replicas: 2

keda:
  # Where the operator runs, and looks for a ClusterTriggerAuthentication's Secrets.
  namespace: keda
  # The operator's pods, which the NetworkPolicy admits.
  podSelector:
    matchLabels:
      app: keda-operator

tls:
  # Mutual TLS between KEDA and the server. Without it, anything that reaches
  # the port can claim to be any namespace.
  enabled: true
  # The chart issues certificates and keeps them through upgrades. Raise this
  # number to have it issue new ones, and then restart KEDA's operator.
  generation: 1
  days: 3650
  clusterDomain: cluster.local
  # Has cert-manager issue them instead. Use this, or your own Secrets, where the
  # chart is rendered without a cluster, as by Argo CD.
  certManager:
    enabled: false
    # The chart makes a CA of its own, which needs the release in keda.namespace.
    # Elsewhere, name a ClusterIssuer that signs for nobody else, as in
    # {kind: ClusterIssuer, name: backlog-scaler}.
    issuerRef: {}
  # Your own Secrets instead, each with tls.crt, tls.key and ca.crt.
  serverSecret: "" # in the release's namespace
  clientSecret: "" # in keda.namespace

# Lets the server list and watch ScaledObjects and their workloads, so that
# drain-time mode knows how many replicas are ready, and the sentinel which HPAs
# an outage has left without our metric.
watchReplicas: true

# Keeps what drain-time mode learns in eight ConfigMaps of the release's
# namespace, which are all that the server may write.
keepState: true

triggerAuthentication:
  # The namespaces whose triggers may use the key triggerAuthentication, or
  # ["*"]. The server gets the right to read any Secret in them by name.
  namespaces: []
  # The ClusterTriggerAuthentications that any trigger may use, each with the
  # Secrets and ConfigMaps of keda.namespace that it refers to.
  cluster: {}
  #  shared-kafka: [kafka-login]

observe:
  # Reads the built-in triggers of these namespaces, or of ["*"], and reports what
  # the server would do with them. It changes nothing, and implies watchReplicas.
  # Credentials are read only as triggerAuthentication allows.
  namespaces: []
  # The targetDrainTime for the report's estimates.
  drainTime: 60s

# Named connections, as in the config file. A change needs no restart.
connections: {}
#  orders:
#    scalerTypes: [kafka]
#    namespaces: [billing]
#    keys:
#      bootstrapServers: kafka.kafka:9093
#      tls: enable
#      sasl: scram_sha512
#      username: scaler
#      password: {file: /etc/backlog-scaler/secrets/kafka-login/password}

# Plugins, as in the config file. With sidecar, which is a container, the chart
# also runs the plugin in the server's pods.
plugins: []
#  - scalerType: rq
#    address: 127.0.0.1:9400
#    sidecar:
#      image: registry.example.com/rq-plugin:1

# Secrets of the release's namespace to mount at /etc/backlog-scaler/secrets/NAME.
connectionSecrets: []

# With false, every trigger must use a named connection.
inlineConnections: true

# "local" shows the status page only through kubectl port-forward.
statusPage: local
logLevel: info
extraArgs: []
# A variable here replaces the chart's own of that name.
env: []

# The way out to brokers and services that are read over HTTP.
proxy:
  https: "" # HTTPS_PROXY, such as http://proxy.example.com:3128
  http: "" # HTTP_PROXY
  # Further hosts, domains and CIDRs to reach directly. The Kubernetes API and
  # names that end in .svc or the cluster's domain always are.
  noProxy: []

networkPolicy:
  enabled: true
  # Peers that may scrape metrics, such as
  # [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}].
  metricsFrom: []
  # Egress rules. With none, the server may connect anywhere.
  egress: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

serviceAccount:
  # Where a cloud identity is attached.
  annotations: {}

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    # GOMEMLIMIT is four fifths of this.
    memory: 1Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
extraVolumes: []
extraVolumeMounts: []
