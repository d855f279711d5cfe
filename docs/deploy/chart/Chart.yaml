apiVersion: v2
name: onceward
description: A replicated idempotency store
version: 0.1.0
kubeVersion: ">=1.30.0-0" # for minDomains, which keeps the nodes on different machines
