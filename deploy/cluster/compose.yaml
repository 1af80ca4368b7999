# Three nodes, three NATS servers and HAProxy on one host, for trying a cluster. docs/cluster.md has the commands.
name: berth-cluster

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-nats: &nats
  <<: *confined
  image: nats:2.11
  command: [-c, /etc/nats.conf]
  networks: [nats]

x-node: &node
  <<: *confined
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment:
    BERTH_CONFIG: /etc/berth/cluster.toml
    BERTH_ADMIN_TOKEN: ${BERTH_ADMIN_TOKEN:?set it in .env}
    BERTH_SECRETS_KEY: ${BERTH_SECRETS_KEY:?set it in .env}
    BERTH_NATS_USER: berth
    BERTH_NATS_PASSWORD: ${NATS_PASSWORD:?set it in .env}
    BERTH_ROUTING_DOMAIN: ${BERTH_ROUTING_DOMAIN:-localhost}
    BERTH_ROUTING_URL: "http://{function}.{tenant}.{domain}:8080/"
  networks: [default, nats]
  depends_on: [nats-1, nats-2, nats-3]
  shm_size: 1gb
  ulimits:
    nofile: 524288
    core: 0
  # More than shutdown_delay_ms and shutdown_ms together.
  stop_grace_period: 50s

services:
  nats-1:
    <<: *nats
    environment: {NATS_NAME: nats-1, NATS_PASSWORD: "${NATS_PASSWORD}"}
    volumes: ["nats-1:/var/lib/nats", "../../configs/nats.conf:/etc/nats.conf:ro"]
  nats-2:
    <<: *nats
    environment: {NATS_NAME: nats-2, NATS_PASSWORD: "${NATS_PASSWORD}"}
    volumes: ["nats-2:/var/lib/nats", "../../configs/nats.conf:/etc/nats.conf:ro"]
  nats-3:
    <<: *nats
    environment: {NATS_NAME: nats-3, NATS_PASSWORD: "${NATS_PASSWORD}"}
    volumes: ["nats-3:/var/lib/nats", "../../configs/nats.conf:/etc/nats.conf:ro"]

  berth-1:
    <<: *node
    hostname: berth-1
    ports: ["127.0.0.1:8081:8081"]
    volumes: ["berth-1:/var/lib/berth"]
  berth-2:
    <<: *node
    hostname: berth-2
    volumes: ["berth-2:/var/lib/berth"]
  berth-3:
    <<: *node
    hostname: berth-3
    volumes: ["berth-3:/var/lib/berth"]

  haproxy:
    <<: *confined
    image: haproxy:2.6
    ports: ["8080:8080"]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

networks:
  nats: {internal: true}

volumes: {nats-1: {}, nats-2: {}, nats-3: {}, berth-1: {}, berth-2: {}, berth-3: {}}
