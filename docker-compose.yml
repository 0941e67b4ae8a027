# See docs/deployment.md.
name: oodgate

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # It rotates, which the default driver does not.

x-replica: &replica
  <<: *confined
  build: .
  restart: unless-stopped
  # Longer than a drain, so that every accepted request is answered.
  stop_grace_period: 90s
  environment: &settings
    OODGATE_GATE: /gates/${GATE:-clothing.safetensors}
    # No port of a replica is published, so only this network's containers can send headers.
    OODGATE_FORWARDED_ALLOW_IPS: "*"
    # So that Prometheus needs no API key. nginx does not pass /metrics on.
    OODGATE_OPEN_METRICS: "true"
    # Passed on where the shell or .env sets them.
    OODGATE_API_KEY:
    OODGATE_BASELINE_REJECT_RATE:
    OODGATE_ROOT_PATH:
    OODGATE_WORKERS:
    HF_TOKEN:
  volumes:
    # The folder, because a mounted file would not follow its replacement.
    - ./artifacts:/gates:ro
    - cache:/var/cache/oodgate
  tmpfs: ["/tmp:size=256m,mode=1777"]
  networks:
    default:
      # The name under which nginx and Prometheus find every replica.
      aliases: [oodgate]

services:
  nginx:
    <<: *confined
    image: docker.io/library/nginx:stable-alpine
    entrypoint: [nginx, -e, stderr, -g, "daemon off;"]
    user: "101:101"
    restart: unless-stopped
    stop_grace_period: 90s
    ports: ["${BIND:-127.0.0.1}:${PORT:-8000}:8080"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    # The most that uploads in progress may hold.
    shm_size: 1g

  replica-1: *replica

  replica-2:
    <<: *replica
    # Two containers that fill a new volume at once get in each other's way.
    depends_on: [replica-1]

  replica-gpu:
    <<: *replica
    profiles: [gpu]
    build:
      context: .
      args:
        TORCH_BUILD: cu130
    environment:
      <<: *settings
      OODGATE_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  fit:
    <<: *confined
    profiles: [fit]
    build: .
    entrypoint: [oodgate, fit]
    command: [/data, -o, "/gates/${GATE:-mine.safetensors}"]
    # Whoever may read the images and write to ./artifacts.
    user: ${FIT_USER:-1000:1000}
    environment:
      HF_TOKEN:
    volumes:
      - type: bind
        source: ${DATA:-./data}
        target: /data
        read_only: true
        bind: {create_host_path: false}
      - ./artifacts:/gates
      - cache:/var/cache/oodgate
    tmpfs: ["/tmp:mode=1777"]

  prometheus:
    <<: *confined
    profiles: [prometheus]
    image: docker.io/prom/prometheus:v3.5.0
    restart: unless-stopped
    # Never on BIND: it has no authentication.
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - metrics:/prometheus

volumes:
  cache:
  metrics:
