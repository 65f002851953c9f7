# Airflow, its metadata database, and a MySQL server that holds both the shop and the warehouse.
# There are no default passwords: run docker/write-env.sh first. See docs/guides/deployment.md.

x-airflow-environment: &airflow-environment
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run docker/write-env.sh}@postgres:5432/airflow
  AIRFLOW__CORE__EXECUTOR: LocalExecutor
  AIRFLOW__CORE__PARALLELISM: "4"
  AIRFLOW__CORE__LOAD_EXAMPLES: "False"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run docker/write-env.sh}
  AIRFLOW__API__BASE_URL: http://127.0.0.1:${AIRFLOW_PORT:-8080}
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_API_SECRET:?run docker/write-env.sh}
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run docker/write-env.sh}
  GX_ANALYTICS_ENABLED: "false"
  MESHMART_SOURCE: mysql+pymysql://meshmart_source:${SOURCE_PASSWORD:?run docker/write-env.sh}@mysql:3306/shop
  MESHMART_WAREHOUSE: mysql+pymysql://meshmart_warehouse:${WAREHOUSE_PASSWORD:?run docker/write-env.sh}@mysql:3306/warehouse

x-airflow: &airflow
  build: .
  init: true
  restart: unless-stopped
  environment: *airflow-environment
  volumes:
    - ./dags:/opt/project/dags:ro
    - ./include:/opt/project/include:ro
    - project-state:/opt/project/.meshmart
    # The API server reads the tasks' logs from here, so the scheduler need not serve them.
    - airflow-home:/opt/airflow
  depends_on:
    init: {condition: service_completed_successfully}

x-healthcheck: &healthcheck
  interval: 15s
  timeout: 30s
  retries: 5
  start_period: 60s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/write-env.sh}
    volumes:
      - postgres-data:/var/lib/postgresql/data
    healthcheck:
      <<: *healthcheck
      # Both databases are asked over TCP, which is closed while their images still initialise them.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=airflow]

  mysql:
    image: mariadb:10.11
    restart: unless-stopped
    command:
      - --server-id=1
      - --log-bin=binlog
      - --binlog-format=ROW
      - --binlog-row-image=FULL
      - --binlog-row-metadata=FULL
      - --binlog-expire-logs-seconds=604800
      - --local-infile=ON
    environment:
      MYSQL_ROOT_PASSWORD: ${MYSQL_ROOT_PASSWORD:?run docker/write-env.sh}
      SHOP_PASSWORD: ${SHOP_PASSWORD:?run docker/write-env.sh}
      SOURCE_PASSWORD: ${SOURCE_PASSWORD:?run docker/write-env.sh}
      WAREHOUSE_PASSWORD: ${WAREHOUSE_PASSWORD:?run docker/write-env.sh}
    ports:
      - 127.0.0.1:${MYSQL_PORT:-3306}:3306
    volumes:
      - mysql-data:/var/lib/mysql
      - ./docker/init-mysql.sh:/docker-entrypoint-initdb.d/init-mysql.sh:ro
    healthcheck:
      <<: *healthcheck
      test:
        - CMD-SHELL
        - MYSQL_PWD="$$WAREHOUSE_PASSWORD" mysql --host=127.0.0.1 --user=meshmart_warehouse --execute="DO 1" warehouse

  init:
    <<: *airflow
    command: [init-airflow]
    restart: "no"
    environment:
      <<: *airflow-environment
      AIRFLOW_ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run docker/write-env.sh}
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: [airflow, api-server]
    ports:
      - 127.0.0.1:${AIRFLOW_PORT:-8080}:8080
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type=DagProcessorJob, --local]

  scheduler:
    <<: *airflow
    command: [python, -m, meshmart.airflow.scheduler]
    depends_on:
      api-server: {condition: service_healthy}
      mysql: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type=SchedulerJob, --local]

  # Fills the empty shop database with a generated year: docker compose run --rm sample-shop
  sample-shop:
    build: .
    profiles: [sample]
    command: [python, -c, "import os; from meshmart.generator import Shop; Shop(sales=100_000).write(os.environ['SHOP'])"]
    environment:
      SHOP: mysql+pymysql://shop:${SHOP_PASSWORD:?run docker/write-env.sh}@mysql:3306/shop
    depends_on:
      mysql: {condition: service_healthy}

volumes:
  airflow-home:
  mysql-data:
  postgres-data:
  project-state:
