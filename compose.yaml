# One receiver and any number of forwarders on one database:
#   docker compose up --scale forwarder=3

x-role: &role
  image: hookshelf:local
  restart: unless-stopped
  volumes:
    - data:/data
  # Longer than an attempt: raise it along with HOOKSHELF_FORWARD_TIMEOUT_MS.
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Each is passed on if the shell or a .env file sets it.
  environment:
    - HOOKSHELF_ADMIN_TOKEN
    # Without a token, whoever reaches the port is admin. That is why it is published on 127.0.0.1 only.
    - HOOKSHELF_NO_AUTH=true
    - HOOKSHELF_ALERT_URL
    - HOOKSHELF_ALLOWED_HOSTS
    - HOOKSHELF_BATCH_SIZE
    - HOOKSHELF_DASHBOARD_URL
    - HOOKSHELF_TRUSTED_PROXIES
    - HOOKSHELF_DATABASE_URL
    - HOOKSHELF_DEDUPE_TTL_SECONDS
    - HOOKSHELF_DOMAIN
    - HOOKSHELF_DRAIN_MS
    - HOOKSHELF_ENCRYPTION_KEY
    - HOOKSHELF_FORWARD_ALLOW
    - HOOKSHELF_FORWARD_DENY
    - HOOKSHELF_FORWARD_NO_PROXY
    - HOOKSHELF_FORWARD_PROXY
    - HOOKSHELF_FORWARD_TIMEOUT_MS
    - HOOKSHELF_KEEP_ALIVE_SECONDS
    - HOOKSHELF_LEASE_MS
    - HOOKSHELF_LOG_FORMAT
    - HOOKSHELF_LOG_LEVEL
    - HOOKSHELF_MAX_BODY_BYTES
    - HOOKSHELF_MAX_EVENT_STREAMS
    - HOOKSHELF_MAX_UNVERIFIED_BYTES
    - HOOKSHELF_OIDC_CLIENT_ID
    - HOOKSHELF_OIDC_CLIENT_SECRET
    - HOOKSHELF_OIDC_ISSUER
    - HOOKSHELF_OIDC_ROLES
    - HOOKSHELF_POLL_INTERVAL_MS
    - HOOKSHELF_PREVIOUS_ENCRYPTION_KEY
    - HOOKSHELF_PUBLIC_URL
    - HOOKSHELF_RETENTION_SECONDS

services:
  receiver:
    <<: *role
    build:
      context: .
      dockerfile: deploy/Dockerfile
    pull_policy: build
    command: [receiver]
    ports:
      - "127.0.0.1:${HOOKSHELF_PORT:-3000}:3000"
    healthcheck:
      test: [CMD, hookshelf, health]
      interval: 5s
      timeout: 4s
      retries: 3

  forwarder:
    <<: *role
    # The receiver's build makes the image.
    pull_policy: never
    depends_on: [receiver]
    command: [forwarder]
    # So that http://localhost:4000 is an app on the Docker host. A forwarder opens no port.
    network_mode: host

volumes:
  data:
