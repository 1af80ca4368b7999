# Berth, Prometheus and Grafana on one host. docs/operations.md has the commands that start it.
name: berth

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Unlike the default, it rotates its files.
  logging: {driver: local}

services:
  berth:
    <<: *confined
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    read_only: true
    environment:
      BERTH_CONFIG: /etc/berth/production.toml
      BERTH_ADMIN: 0.0.0.0:8081
      BERTH_ROUTING_DOMAIN: ${BERTH_ROUTING_DOMAIN:?set it in .env to the domain that functions answer under}
      # Each of these is passed on if .env has it.
      BERTH_ROUTING_TRUSTED_PROXIES:
      BERTH_ROUTING_URL:
      BERTH_SECRETS_KEY:
    ports:
      - "8080:8080"
      - "127.0.0.1:8081:8081"
    volumes:
      - berth:/var/lib/berth
    # For scratch folders. It takes memory only as it is used.
    shm_size: 1gb
    ulimits:
      nofile: 524288
      core: 0
    # More than shutdown_delay_ms and shutdown_ms together.
    stop_grace_period: 50s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    read_only: true
    volumes:
      - prometheus:/prometheus
      - ../../dashboards/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../dashboards/prometheus/recording.yml:/etc/prometheus/recording.yml:ro
      - ../../dashboards/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - ./targets.yml:/etc/prometheus/targets.yml:ro
    secrets:
      - source: berth-token
        target: /etc/prometheus/berth.token

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env to a password for Grafana's user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/berth.json
      PROMETHEUS_URL: http://prometheus:9090
    ports:
      - "127.0.0.1:3000:3000"
    volumes:
      - grafana:/var/lib/grafana
      - ../../dashboards/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../../dashboards/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../../dashboards/grafana/berth.json:/etc/grafana/dashboards/berth.json:ro

secrets:
  berth-token:
    file: berth.token

volumes:
  berth:
  prometheus:
  grafana:
