# MLflow on PostgreSQL, and an audit job. Set POSTGRES_PASSWORD and AUDIT_DIR in docker/.env, then:
#   docker compose -f docker/compose.yaml up --detach --build --wait
#   docker compose -f docker/compose.yaml run --rm audit
name: riskcheck

x-riskcheck: &riskcheck
  image: riskcheck
  pull_policy: never
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set a password in docker/.env}
    volumes:
      - db:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      retries: 12

  mlflow:
    <<: *riskcheck
    build: {context: .., dockerfile: docker/Dockerfile}
    restart: unless-stopped
    entrypoint: [mlflow]
    command:
      - server
      - --backend-store-uri=postgresql+psycopg2://mlflow@db/mlflow
      - --artifacts-destination=/artifacts
      - --host=0.0.0.0
      - --port=5000
      - --workers=2
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?set a password in docker/.env}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports:
      - 127.0.0.1:5000:5000  # MLflow asks for no login, so only this machine may reach it
    volumes:
      - artifacts:/artifacts
    depends_on:
      db: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
      interval: 5s
      retries: 36

  audit:
    <<: *riskcheck
    profiles: [audit]
    command: [run, /audit/suite.yaml, --out, /results/latest]
    environment:
      MLFLOW_TRACKING_URI: http://mlflow:5000
    volumes:
      - ${AUDIT_DIR:?set it in docker/.env to the absolute path of the folder with suite.yaml}:/audit:ro
      - results:/results
      - cache:/cache
    depends_on:
      mlflow: {condition: service_healthy}

volumes:
  db:
  artifacts:
  results:
  cache:
