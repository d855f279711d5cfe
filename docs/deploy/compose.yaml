# Three nodes with TLS and tokens, on ports 7400 to 7402 of this machine. This file has not
# been run under Docker. To start the cluster, run these commands in this directory:
#
#   onceward certs n1 n2 n3
#   for n in n1 n2 n3; do mkdir -p tls/$n && mv tls/$n.* tls/$n && cp tls/ca.crt tls/$n; done
#   mkdir access && onceward access add operator --role admin --access-file access/access.json > operator.token
#   onceward access add health --role read --namespaces none --access-file access/access.json > access/health.token
#   echo OWNER=$(id -u):$(id -g) > .env
#   docker compose up -d
#   onceward status --until-healthy 1m --addr :7400,:7401,:7402 --tls-ca tls/ca.crt --access-token-file operator.token
#
# The volumes mount whole directories, because a container does not see the replacement of a file
# that is mounted by itself. Each node has a directory of its own, so none can read another's key
# or the CA's. To renew the certificates, run the first two commands again.
#
# To restart the nodes without an outage, name one at a time, and run status after each.
#
# Once the cluster has formed, add CLUSTER=ID to .env, with the id that status shows. A node
# then refuses to start on an empty volume. To let a node join after you have emptied it on
# purpose, start it once with CLUSTER empty.
name: onceward

x-node: &node
  build: {context: ../.., dockerfile: docs/deploy/Dockerfile}
  user: ${OWNER:?set OWNER to the user and group that own tls/}
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: unless-stopped
  stop_grace_period: 1m # A node finishes its calls and its streams, and then hands the leadership on.
  healthcheck: # The members are listed only if a quorum answers through this node.
    test: [CMD, /onceward, member, list, --timeout, 4s, --tls-ca, /tls/ca.crt, --access-token-file, /access/health.token]
    interval: 10s
    start_period: 1m
  environment:
    ONCEWARD_CLUSTER: ${CLUSTER:-}
    ONCEWARD_LISTEN: :7400
    ONCEWARD_PEERS: n1=n1:7401,n2=n2:7401,n3=n3:7401
    ONCEWARD_PEER_LISTEN: :7401
    ONCEWARD_PEER_CA: /tls/ca.crt
    ONCEWARD_ACCESS_FILE: /access/access.json

services:
  n1:
    <<: *node
    command: serve --name n1 --data /data/store --tls-cert /tls/n1.crt --tls-key /tls/n1.key
    ports: ["127.0.0.1:7400:7400"]
    volumes: ["n1:/data", "./tls/n1:/tls:ro", "./access:/access:ro"]
  n2:
    <<: *node
    command: serve --name n2 --data /data/store --tls-cert /tls/n2.crt --tls-key /tls/n2.key
    ports: ["127.0.0.1:7401:7400"]
    volumes: ["n2:/data", "./tls/n2:/tls:ro", "./access:/access:ro"]
  n3:
    <<: *node
    command: serve --name n3 --data /data/store --tls-cert /tls/n3.crt --tls-key /tls/n3.key
    ports: ["127.0.0.1:7402:7400"]
    volumes: ["n3:/data", "./tls/n3:/tls:ro", "./access:/access:ro"]

volumes: {n1: {}, n2: {}, n3: {}}
