# Grafana takes the address from its variable PROMETHEUS_URL, such as http://127.0.0.1:9090.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: berth-prometheus
    type: prometheus
    access: proxy
    url: ${PROMETHEUS_URL}
    jsonData:
      # The scrape interval, from which Grafana works out $__rate_interval.
      timeInterval: 15s
