# A training run:         docker compose up --scale actor=4
# A replay service alone: docker compose up replay
# docs/deploy.md lists the variables.
name: sluice

x-role: &role
  build: &build
    context: .
    dockerfile: docker/Dockerfile
    target: cpu
  platform: linux/amd64
  restart: on-failure:3
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# The order also holds in reverse: actors flush and the learner saves before the server stops.
x-client: &client
  <<: *role
  depends_on:
    server: {condition: service_healthy}
  healthcheck: {disable: true}

x-work: &work
  type: bind
  source: ${SLUICE_WORK:-.}
  target: /work
  read_only: true

# A command is split into words after its variables are filled in, so an unset one leaves none.
services:
  server:
    <<: *role
    command: >-
      server --listen=all
      "--config=${SLUICE_CONFIG:-ppo_cartpole}" "--run_dir=/runs/${SLUICE_RUN:-default}"
      ${SLUICE_FLAGS:-}
    volumes: [*work, "runs:/runs"]
    stop_grace_period: 10m

  learner:
    <<: *client
    command: >-
      learner --server_address=server:8008 --connect_timeout=30
      "--config=${SLUICE_CONFIG:-ppo_cartpole}" "--run_dir=/runs/${SLUICE_RUN:-default}"
      ${SLUICE_FLAGS:-}
    volumes: [*work, "runs:/runs"]
    stop_grace_period: 10m

  actor:
    <<: *client
    # The server leaves with the run, so the time-out is what ends an actor that comes too late.
    command: >-
      actors --server_address=server:8008 --connect_timeout=30 --num_actors=1
      "--config=${SLUICE_CONFIG:-ppo_cartpole}"
      ${SLUICE_FLUSH_INTERVAL:+--flush_interval=${SLUICE_FLUSH_INTERVAL}}
      ${SLUICE_FLAGS:-}
    volumes: [*work]
    stop_grace_period: 30s
    deploy: {replicas: 2}

  # For your own writers and readers. Its profile keeps it out of a training run.
  replay:
    <<: *role
    profiles: [replay]
    build: {<<: *build, target: server}
    command: >-
      server --listen=all "--run_dir=/runs/${SLUICE_RUN:-default}"
      ${SLUICE_CONFIG:+"--config=${SLUICE_CONFIG}"}
      ${SLUICE_FLAGS:-}
    volumes: [*work, "replay:/runs"]
    networks: [replay]
    # The server has no authentication, so its port is published to this machine only.
    ports: ["127.0.0.1:${SLUICE_PORT:-8008}:8008"]
    restart: unless-stopped
    stop_grace_period: 10m

networks:
  # The server has no authentication, so this network has no route out and no published port.
  default: {internal: true}
  replay:

volumes:
  runs:
  replay:
