# docker compose up --build; add --profile browser or --profile render before `up` for more.

x-variables: &variables
  # Each service has to listen on the container's address. Only the ports' 127.0.0.1 keeps it
  # private, so set a key before you publish one more widely.
  UJIN_INSECURE: "1"
  UJIN_API_KEY: ${UJIN_API_KEY:-}
  UJIN_TRUSTED_HOSTS: ${UJIN_TRUSTED_HOSTS:-}
  UJIN_ALLOWED_HOSTS: ${UJIN_ALLOWED_HOSTS:-}
  UJIN_ADMIN_TOKEN: ${UJIN_ADMIN_TOKEN:-}
  UJIN_DESTINATIONS: ${UJIN_DESTINATIONS:-}
  UJIN_PUBLIC_URL: ${UJIN_PUBLIC_URL:-}
  PROXY_URL: ${PROXY_URL:-}
  SEARCH_API_KEY: ${SEARCH_API_KEY:-}
  SENTRY_DSN: ${SENTRY_DSN:-}
  UJIN_LLM_BASE_URL: ${UJIN_LLM_BASE_URL:-}
  UJIN_LLM_MODEL: ${UJIN_LLM_MODEL:-}
  UJIN_LLM_API_KEY: ${UJIN_LLM_API_KEY:-}

x-plain: &plain
  build: {context: ., target: ujin}
  restart: unless-stopped

x-browser: &browser
  <<: *plain
  build: {context: ., target: ujin-browser}
  profiles: [browser]
  shm_size: 1gb

x-scrape: &scrape
  command: [ujin, scrape-serve, --host, 0.0.0.0, --port, "8901"]
  environment: {<<: *variables, HEALTH_URL: "http://127.0.0.1:8901/health"}

x-jobs: &jobs
  command: [ujin, jobs-serve, --host, 0.0.0.0, --port, "8902"]
  environment:
    <<: *variables
    HEALTH_URL: http://127.0.0.1:8902/health
    UJIN_WORKFLOWS_DIR: /workflows
    UJIN_PLUGINS_DIR: /plugins

services:
  ujin-api:
    <<: *plain
    command: [ujin, api, --host, 0.0.0.0, --port, "8900"]
    environment: {<<: *variables, HEALTH_URL: "http://127.0.0.1:8900/health"}
    ports: ["127.0.0.1:8900:8900"]
    volumes: ["api:/data"]

  ujin-scrape:
    <<: [*plain, *scrape]
    ports: ["127.0.0.1:8901:8901"]
    volumes: ["scrape:/data"]

  ujin-jobs:
    <<: [*plain, *jobs]
    ports: ["127.0.0.1:8902:8902"]
    volumes: ["jobs:/data", "./workflows:/workflows:ro", "./plugins:/plugins:ro"]

  scrapyd:
    <<: *plain
    command: [scrapyd, --pidfile=]
    environment: {<<: *variables, HEALTH_URL: "http://127.0.0.1:6800/daemonstatus.json"}
    ports: ["127.0.0.1:6800:6800"]
    volumes: ["scrapyd:/data"]
    # It runs any code that it is sent, so the services that callers steer cannot reach it.
    networks: [scrapyd]

  # It has workflows of its own, or both services would poll and announce the same jobs.
  ujin-jobs-browser:
    <<: [*browser, *jobs]
    ports: ["127.0.0.1:8913:8902"]
    volumes: ["jobs-browser:/data", "./workflows-browser:/workflows:ro", "./plugins:/plugins:ro"]

  ujin-scrape-browser:
    <<: [*browser, *scrape]
    ports: ["127.0.0.1:8911:8901"]
    volumes: ["scrape-browser:/data"]

  ujin-scrape-render:
    <<: [*browser, *scrape]
    build: {context: ., target: ujin-full}
    profiles: [render]
    ports: ["127.0.0.1:8912:8901"]
    volumes: ["scrape-render:/data"]

networks:
  scrapyd:

volumes:
  api:
  scrape:
  jobs:
  scrapyd:
  jobs-browser:
  scrape-browser:
  scrape-render:
