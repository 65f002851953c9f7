FROM python:3.11-slim-bookworm

RUN useradd --create-home --uid 50000 airflow \
    && install -d -o airflow /opt/airflow /opt/project/.meshmart

COPY requirements.txt /tmp/build/
COPY docker/requirements.txt /tmp/build/docker/
COPY pyproject.toml README.md /tmp/build/
COPY plugins /tmp/build/plugins
COPY dags /tmp/build/dags
COPY examples /tmp/build/examples
COPY include /tmp/build/include
# As constraints, the pins bring in no test tools.
RUN cd /tmp/build \
    && pip install --no-cache-dir --constraint requirements.txt --requirement docker/requirements.txt . \
    && cp -r dags include /opt/project/ \
    && rm -r /tmp/build
COPY --chmod=755 docker/init-airflow.sh /usr/local/bin/init-airflow

USER airflow
WORKDIR /opt/project
ENV AIRFLOW_HOME=/opt/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/project/dags
CMD ["airflow", "--help"]
