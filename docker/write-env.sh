#!/bin/sh
# Writes .env with new random secrets for docker-compose.yaml. They are URL-safe, since several go into URLs.
set -eu
cd "$(dirname "$0")/.."

if [ -e .env ]; then
  echo ".env exists, and the databases' volumes may depend on its passwords. It was left as it is." >&2
  exit 1
fi

umask 077
{
  for name in AIRFLOW_ADMIN_PASSWORD AIRFLOW_API_SECRET AIRFLOW_JWT_SECRET POSTGRES_PASSWORD \
    MYSQL_ROOT_PASSWORD SHOP_PASSWORD SOURCE_PASSWORD WAREHOUSE_PASSWORD; do
    case $name in *_SECRET) bytes=64 ;; *) bytes=16 ;; esac
    echo "$name=$(od -An -v -N"$bytes" -tx1 /dev/urandom | tr -d ' \n')"
  done
  echo "AIRFLOW_FERNET_KEY=$(head -c 32 /dev/urandom | base64 | tr '+/' '-_')"
} >.env
echo "Wrote .env. Airflow's login is admin, with AIRFLOW_ADMIN_PASSWORD from that file." >&2
