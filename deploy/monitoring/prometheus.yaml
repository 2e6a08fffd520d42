# Scrapes a worker on this machine. List every worker of a federation under one job, and give each
# federation its own: the alerts and the dashboard tell federations apart by job.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: heddle
    static_configs:
      - targets: ["127.0.0.1:8480"]
    # For workers that have an HTTP token:
    # authorization: {credentials_file: /etc/prometheus/heddle-token}
