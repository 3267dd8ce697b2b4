# Put in your nodes' addresses, and merge this into Prometheus's configuration. Paths start at its folder.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: nivis
    scrape_interval: 15s
    scheme: https
    authorization: { credentials_file: nivis.token }
    tls_config: { ca_file: nivis-ca.crt, server_name: ids.internal }
    static_configs:
      - targets: ["10.0.0.1:8080", "10.0.0.2:8080", "10.0.0.3:8080"]
