#!/bin/sh
# Creates or upgrades Airflow's database, and sets the password of the login "admin".
set -eu

airflow db migrate

umask 077
python - >"$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated" <<'END'
import json, os
print(json.dumps({"admin": os.environ["AIRFLOW_ADMIN_PASSWORD"]}))
END
