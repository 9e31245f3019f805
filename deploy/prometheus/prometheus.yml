global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: ontal  # the alerts and the dashboard expect this name
    authorization:
      credentials_file: /run/secrets/read_token
    static_configs:
      - targets: ["ontal:8751"]
