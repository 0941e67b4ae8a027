global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files: [alerts.yml]

scrape_configs:
  - job_name: oodgate
    # Each replica itself, never through the gateway.
    dns_sd_configs:
      - names: [oodgate]
        type: A
        port: 8000
        refresh_interval: 10s
