# docs/kubernetes.md shows how to make the image and the Secrets.

# Required. The project publishes no image, so build docs/deploy/Dockerfile and name it here.
image: ""

# 3 or 5. It cannot be changed later.
nodes: 3

# Lets empty nodes start an empty store. Set it only until the first start has succeeded, because after
# the loss of every volume such a store would grant every key again.
bootstrap: false

tls:
  # Required. A Secret with tls.crt, tls.key and ca.crt.
  secret: ""
  # If set, cert-manager fills that Secret from this Issuer, whose CA must sign for nothing else.
  issuer: ""

access:
  # Required. A Secret with access.json.
  secret: ""

# Each node's volume. Kubernetes does not let these change later.
storage:
  size: 20Gi
  class: "" # the cluster's default

# There is no limit on memory, because the nodes hold the same keys and would reach it together.
resources:
  requests: {cpu: 500m, memory: 2Gi}

# A pod stays Pending if it cannot be placed by these rules.
spread:
  machines: true # No two nodes share a machine.
  zones: true # The zones get equal shares. Every machine needs the label topology.kubernetes.io/zone.

# Flags of onceward serve, such as {election-timeout: 1s, min-free-bytes: 2GiB}. Quote a bare number.
flags: {}

# More fields for each pod: imagePullSecrets, nodeSelector, tolerations, affinity and priorityClassName.
pod: {}

# How long an update waits after a node is ready. The node has a new address, and DNS caches may hold
# the old one for this long. Before Kubernetes 1.34, an update of parallel pods ignores this value.
minReadySeconds: 30

# Lets an upgrade begin while some nodes are not ready, although the store may then stop for a while.
upgradeWhileDegraded: false

backup:
  # Setting this turns backups on. It is a PersistentVolumeClaim of yours, so that it outlives the release.
  claim: ""
  # The store's id, from onceward status. No other store is backed up.
  cluster: ""
  # A Secret whose key "token" has the role admin.
  tokenSecret: ""
  schedule: "0 * * * *"
  keep: 24
  # The store's image has no shell, so this one names and deletes the files.
  shellImage: busybox:1.37

monitoring:
  # Setting this adds a PodMonitor and the alerts, for the Prometheus Operator. It is a Secret whose
  # key "token" has the role read, and does not end in a newline.
  tokenSecret: ""
  # The labels by which your Prometheus selects those two.
  labels: {}
