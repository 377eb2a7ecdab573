# PostgreSQL, a load balancer, two receivers and any number of forwarders. From this folder:
#   printf 'POSTGRES_PASSWORD=%s\nHOOKSHELF_ADMIN_TOKEN=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) >.env
#   docker compose up --detach --scale forwarder=3
name: hookshelf-cluster

x-role: &role
  image: hookshelf:local
  # The first receiver's build makes the image.
  pull_policy: never
  restart: unless-stopped
  # Longer than the draining and an attempt.
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: &settings
    HOOKSHELF_DATABASE_URL: postgres://hookshelf:${POSTGRES_PASSWORD:?set it in .env}@postgres/hookshelf
    HOOKSHELF_ADMIN_TOKEN: ${HOOKSHELF_ADMIN_TOKEN:?set it in .env}
    HOOKSHELF_INGEST_PORT: 3001
    # Longer than the balancer takes to notice.
    HOOKSHELF_DRAIN_MS: 4000
    HOOKSHELF_PUBLIC_URL: ${HOOKSHELF_PUBLIC_URL:-http://localhost:${INGEST_PORT:-3001}}
    # Each of these is passed on if the shell or .env sets it.
    HOOKSHELF_ALERT_URL:
    HOOKSHELF_DASHBOARD_URL:
    HOOKSHELF_TRUSTED_PROXIES:
    HOOKSHELF_LOG_LEVEL:
    HOOKSHELF_MAX_BODY_BYTES:
    HOOKSHELF_ENCRYPTION_KEY:
    HOOKSHELF_PREVIOUS_ENCRYPTION_KEY:
    HOOKSHELF_RETENTION_SECONDS:

x-receiver: &receiver
  <<: *role
  command: [receiver]
  environment:
    <<: *settings
    HOOKSHELF_SPOOL_PATH: /data/spool
  healthcheck:
    test: [CMD, hookshelf, health]
    interval: 5s
    timeout: 4s
    retries: 3

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: hookshelf
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - data:/var/lib/postgresql/data

  balancer:
    image: haproxy:2.8
    restart: unless-stopped
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    ports:
      - "127.0.0.1:${ADMIN_PORT:-3000}:3000"
      - "127.0.0.1:${INGEST_PORT:-3001}:3001"

  receiver-1:
    <<: *receiver
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    pull_policy: build
    volumes: [spool-1:/data]

  receiver-2:
    <<: *receiver
    depends_on: [receiver-1]
    volumes: [spool-2:/data]

  forwarder:
    <<: *role
    depends_on: [receiver-1]
    command: [forwarder]
    # An app on the Docker host is http://host.docker.internal:PORT, if it listens beyond loopback.
    extra_hosts: ["host.docker.internal:host-gateway"]

volumes:
  data:
  spool-1:
  spool-2:
