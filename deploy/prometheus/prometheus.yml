global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Alerts reach people only through an Alertmanager. Route on job="hemogate", which is the real gateway.
# alerting:
#   alertmanagers:
#     - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  - job_name: hemogate
    static_configs:
      - targets: ["gateway:9464"]

  # Present only with the simulators' profile, so it is looked up and never reported as down.
  - job_name: hemogate-simulated
    dns_sd_configs:
      - {names: [gateway-simulated], type: A, port: 9464}
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: instance}
