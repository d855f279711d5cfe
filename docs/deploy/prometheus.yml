# Put ca.crt, prometheus.token and alerts.yml beside this file, and replace the targets with your
# nodes' addresses.
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: onceward
    scheme: https
    tls_config: {ca_file: ca.crt}
    authorization: {credentials_file: prometheus.token}
    static_configs:
      - targets: ["127.0.74.1:7400", "127.0.74.2:7400", "127.0.74.3:7400"]
