# docker compose -f compose.yaml -f docker/compose.gpu.yaml up --scale actor=4
services:
  learner:
    build:
      target: gpu
    command: >-
      learner --server_address=server:8008 --connect_timeout=30 --set=learner.device=gpu
      "--config=${SLUICE_CONFIG:-ppo_cartpole}" "--run_dir=/runs/${SLUICE_RUN:-default}"
      ${SLUICE_FLAGS:-}
    shm_size: 1gb  # NCCL passes gradients between GPUs through it.
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
