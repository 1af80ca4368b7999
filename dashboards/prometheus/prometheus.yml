# Scrapes the servers in targets.yml, and evaluates the rules. Paths are relative to this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  # The alerts expect this name.
  - job_name: berth
    authorization:
      # berth token create --all-tenants --role read --note prometheus > berth.token
      credentials_file: berth.token
    file_sd_configs:
      - files: [targets.yml]
