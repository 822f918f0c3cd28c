# Copy env.example to .env and fill it in. Then, in this folder: docker compose up --detach
name: dagyard

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-role: &role
  <<: *confined
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  env_file: [.env]
  environment:
    DAGYARD_PUBLIC_URL: https://${DOMAIN:?}
    DAGYARD_DATABASE_URL: postgresql://dagyard:${DATABASE_PASSWORD:?}@postgres/dagyard
    DAGYARD_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis
  volumes: ["shared:/srv/dagyard", "cache:/var/cache/dagyard", /var/lib/dagyard, /tmp]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
  stop_grace_period: 60s # Above DAGYARD_STOP_SECONDS by 30.

services:
  proxy:
    <<: *confined
    image: caddy:2
    cap_add: [NET_BIND_SERVICE]
    environment: {DOMAIN: "${DOMAIN:?}", UPSTREAM: "web:8080"}
    ports: ["80:80", "443:443"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data", /config]

  web:
    <<: *role
    command: [web, --host, 0.0.0.0]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/readyz"]

  scheduler:
    <<: *role
    command: [scheduler]

  worker:
    <<: *role
    command: [worker]
    devices: [/dev/net/tun]
    # It is not root and has no capability. Docker's defaults refuse three things that each sandbox needs: making a
    # user namespace (seccomp), mounting in it (AppArmor), and a /proc of its own (masked paths).
    security_opt: ["no-new-privileges:true", seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

  postgres:
    <<: *confined
    image: postgres:18
    user: postgres
    # Lower levels of log quote statements, and with them tenants' data.
    command: [postgres, -c, log_min_messages=fatal, -c, max_connections=200]
    environment: {POSTGRES_USER: dagyard, POSTGRES_PASSWORD: "${DATABASE_PASSWORD:?}"}
    volumes: ["database:/var/lib/postgresql", /var/run/postgresql, /tmp]
    shm_size: 256m
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dagyard]
      interval: 5s

  redis:
    <<: *confined
    image: redis:8
    user: redis
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]

volumes:
  cache:
  certificates:
  database:
  shared:
