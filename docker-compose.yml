# export MDPSERVE_TOKEN=$(openssl rand -hex 24) REDIS_PASSWORD=$(openssl rand -hex 24)
# docker compose up --build --scale worker=3
name: mdpserve

x-mdpserve: &mdpserve
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  depends_on:
    redis:
      condition: service_healthy

x-redis-url: &redis-url
  MDPSERVE_REDIS: redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD to a long random hex string}@redis:6379/0

services:
  redis:
    image: valkey/valkey:9-alpine
    restart: unless-stopped
    command:
      - valkey-server
      - --requirepass
      - ${REDIS_PASSWORD:?set REDIS_PASSWORD to a long random hex string}
      - --appendonly
      - "yes"
      - --appendfsync
      - ${REDIS_APPENDFSYNC:-always}
      - --save
      - ""
      - --maxmemory
      - ${REDIS_MAXMEMORY:-4gb}
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes:
      - redis-data:/data
    healthcheck:
      test: ["CMD-SHELL", "valkey-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 2m

  server:
    <<: *mdpserve
    command: ["mdpserve-server"]
    environment:
      <<: *redis-url
      MDPSERVE_LISTEN: 0.0.0.0:50051
      MDPSERVE_METRICS: 0.0.0.0:9090
      MDPSERVE_TOKEN: ${MDPSERVE_TOKEN:?set MDPSERVE_TOKEN to a long random string}
      MDPSERVE_QUERY_TOKEN: ${MDPSERVE_QUERY_TOKEN:-}
    ports:
      # This host only, since tokens would travel unencrypted. Add TLS before you widen it.
      - ${MDPSERVE_PUBLISH:-127.0.0.1:50051}:50051
    healthcheck:
      test: ["CMD", "python", "-m", "mdpserve_server.probe"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *mdpserve
    command: ["mdpserve-worker"]
    environment:
      <<: *redis-url
    healthcheck:
      test: ["CMD", "python", "-m", "mdpserve_worker.probe"]
      interval: 10s
      start_period: 5m

volumes:
  redis-data:
