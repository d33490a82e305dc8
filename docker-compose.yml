# A Prefect server on Postgres, a Prefect worker, and a Dask cluster. docs/containers.md says how to start it.
name: sre

x-sre: &sre
  image: signature-sre:local
  pull_policy: never
  user: ${SRE_USER:-1000:1000}
  init: true
  restart: unless-stopped

x-common: &common
  DO_NOT_TRACK: "1"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
  PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
  # Docker hands its proxy to every container, and a proxy cannot reach these.
  no_proxy: &direct server,127.0.0.1,${no_proxy:-}
  NO_PROXY: *direct

x-client: &client
  <<: *common
  PREFECT_API_URL: http://server:4200/api
  PREFECT_API_AUTH_STRING: &login admin:${SRE_PASSWORD:?Set SRE_PASSWORD in .env}

x-health: &health { interval: 10s, timeout: 5s, retries: 6, start_period: 90s }

services:
  # The only service that builds, because parallel builds of one tag collide. It proves that the image starts, and exits.
  image:
    <<: *sre
    pull_policy: build
    build: { context: ., dockerfile: deployments/Dockerfile, args: [UV_TORCH_BACKEND] }
    restart: "no"
    command: [sre, --version]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${SRE_DATABASE_PASSWORD:?Set SRE_DATABASE_PASSWORD in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck: { <<: *health, test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, prefect] }

  server:
    <<: *sre
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      <<: *common
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${SRE_DATABASE_PASSWORD:?Set SRE_DATABASE_PASSWORD in .env}@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: *login
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
    # The only published port. Dask accepts any client, so it stays on the private network.
    ports: ["127.0.0.1:4200:4200"]
    networks: [default, database]
    depends_on:
      image: { condition: service_completed_successfully }
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/ready').raise_for_status()"]

  worker:
    <<: *sre
    command: [prefect, worker, start, --pool, sre, --type, process, --with-healthcheck]
    environment:
      <<: *client
      PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
      PREFECT_WORKER_WEBSERVER_PORT: "8080"
      DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786
      # For s3:// folders. Each is passed on only if it is set in your shell or in .env.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_REGION:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
      AWS_ENDPOINT_URL_S3:
    volumes: ["${SRE_STUDIES:-./studies}:/studies"]
    depends_on:
      server: { condition: service_healthy }
      scheduler: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8080/health').raise_for_status()"]

  register:
    <<: *sre
    restart: on-failure:3
    command: [prefect, --no-prompt, deploy, --all, --prefect-file, /opt/sre/deployments/prefect.yaml]
    environment:
      <<: *client
      SRE_STUDIES: /studies
    depends_on:
      worker: { condition: service_healthy }  # The worker creates the pool.

  scheduler:
    <<: *sre
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --dashboard-address, "127.0.0.1:8787"]
    environment: *common
    depends_on:
      image: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8787/health').raise_for_status()"]

  # No volume: the simulator's files travel with its tasks. Add more with --scale dask-worker=8.
  dask-worker:
    <<: *sre
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --dashboard-address, "127.0.0.1:8790"]
    environment: *common
    deploy: { replicas: 2 }
    depends_on:
      scheduler: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8790/health').raise_for_status()"]

networks:
  database: { internal: true }

volumes:
  database:
