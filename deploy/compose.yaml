# ontal, Redis, Prometheus and Grafana on one machine. See docs/deployment.md.
name: ontal

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # which rotates; the default grows without limit

services:
  ontal:
    <<: *service
    image: ontal
    pull_policy: build  # a registry's image of this name is not ours
    build: ..
    environment:
      ONTAL_ADMIN_TOKEN: ${ONTAL_ADMIN_TOKEN:?run deploy/make-secrets.sh first}
      ONTAL_PUSH_TOKEN: ${ONTAL_PUSH_TOKEN:?run deploy/make-secrets.sh first}
      ONTAL_READ_TOKEN: ${ONTAL_READ_TOKEN:?run deploy/make-secrets.sh first}
      ONTAL_STORE: redis://:${REDIS_PASSWORD:?run deploy/make-secrets.sh first}@redis:6379
    env_file:
      - {path: ontal.env, required: false}  # any other ONTAL_* settings
    # Docker's ports bypass the host's firewall. Set up TLS before you widen these.
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8751:8751"]
    networks: [default, store]
    volumes: ["ontal:/var/lib/ontal", "scratch:/tmp"]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 45s
    depends_on:
      redis: {condition: service_healthy}

  redis:
    <<: *service
    image: redis:7.2-alpine
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?run deploy/make-secrets.sh first}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/make-secrets.sh first}
    networks: [store]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep PONG"]
      interval: 5s
      start_period: 2m

  # It has no login, so only Grafana reaches it.
  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    secrets: [read_token]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    cap_drop: [ALL]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-secrets.sh first}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ontal.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/ontal.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/ontal.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/ontal.json:ro
      - grafana:/var/lib/grafana
    cap_drop: [ALL]

secrets:
  read_token: {environment: ONTAL_READ_TOKEN}

networks:
  store: {internal: true}

volumes:
  ontal:
  scratch:
  redis:
  prometheus:
  grafana:
