# Takes the place of dashboards/prometheus/targets.yml.
- targets: ["berth:8081"]
