# Loads berth.json from the folder below.
apiVersion: 1
providers:
  - name: berth
    type: file
    options:
      path: /etc/grafana/dashboards
