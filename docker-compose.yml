# For development: the passwords and the token are public, so every port stays on loopback.
x-facetsync: &facetsync
  build: .
  environment:
    DATABASE_URL: mysql://root:development@mysql/app
    REDIS_URL: redis://redis
    FACETSYNC_HTTP__LISTEN: 0.0.0.0:7379
    FACETSYNC_HTTP__TOKEN: ${FACETSYNC_HTTP__TOKEN:-development-token}

services:
  mysql:
    image: mysql:8.4
    environment:
      MYSQL_ROOT_PASSWORD: development
      MYSQL_DATABASE: app
    ports: ["127.0.0.1:3306:3306"]
    volumes: ["mysql:/var/lib/mysql"]
    healthcheck:
      # Over TCP, which the server opens only once it is initialised.
      test: ["CMD", "mysqladmin", "ping", "--host=127.0.0.1", "--password=development"]
      interval: 2s
      retries: 60

  redis:
    image: redis:8
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 2s
      retries: 30

  migrate:
    <<: *facetsync
    command: ["migrate"]
    depends_on:
      mysql: { condition: service_healthy }

  worker:
    <<: *facetsync
    restart: unless-stopped
    ports: ["127.0.0.1:7379:7379"]
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
    healthcheck:
      test: ["CMD", "curl", "--fail", "--silent", "http://127.0.0.1:7379/healthz"]
      interval: 5s

volumes:
  mysql:
