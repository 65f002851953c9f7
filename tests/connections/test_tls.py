"""TLS to a real MariaDB that refuses anything else, from a URL and from an Airflow connection."""

import ipaddress
import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from meshmart.connections.mysql_server import server_at
from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.sources.mysql.binlog.reader import Binlog
from tests.support.mariadb_server import BINLOG, QUICK, execute, own_server
from tests.support.projects import Project
from tests.support.shops import REVENUE, create_shop, declare_shop

VERIFIED = "certificate and host name verified"


def issue(folder, name, issuer=None, address=None, password=None):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer, signing_key = issuer or (subject, key)
    builder = x509.CertificateBuilder(
        signer, subject, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(1)
    ).add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
    if address:
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(address)]), critical=False)
    pem = serialization.Encoding.PEM
    lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    (folder / f"{name}.pem").write_bytes(builder.sign(signing_key, hashes.SHA256()).public_bytes(pem))
    (folder / f"{name}.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
    return subject, key


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    authority = issue(folder, "ca")
    issue(folder, "server", authority, ipaddress.ip_address("127.0.0.1"))
    issue(folder, "client", authority, password=b"key-secret")
    issue(folder, "stranger", issue(folder, "other-ca"))
    return folder


@pytest.fixture(scope="module")
def server(mariadbd, certificates):
    files = {"ca": "ca.pem", "cert": "server.pem", "key": "server.key"}
    secure = [f"--ssl-{option}={certificates / file}" for option, file in files.items()]
    with own_server(*secure, "--require-secure-transport=ON", *BINLOG, *QUICK) as server:
        yield server


@pytest.fixture(scope="module")
def database(server):
    return server.new_database()


def encryption(url):
    with server_at("source", url) as opened:
        return opened.encryption("source").text


def refusal(url):
    with pytest.raises(MeshmartError) as raised:
        encryption(url)
    assert not isinstance(raised.value, UnreachableError)
    assert sa.make_url(url).password not in str(raised.value) and "key-secret" not in str(raised.value)
    return str(raised.value)


def test_a_load_and_a_binlog_capture_work_over_verified_tls(server, certificates, tmp_path):
    shop, options = create_shop(server.new_database()), f"?ssl_ca={certificates}/ca.pem"
    project = Project(tmp_path, server.new_database() + options, shop + options)
    declare_shop(project)
    project.settings(live={"capture": "binlog", "poll_seconds": 0})
    execute(shop, "INSERT INTO sales (quantity) SELECT 1 FROM seq_1_to_3000")
    project.run()
    assert project.lines(REVENUE) == ["2024-03-01,6000.00"]

    def sell():
        # Only the log holds a sale that is gone again before anyone looks.
        execute(shop, "INSERT INTO sales (sale_id) VALUES (9001), (9002)", "DELETE FROM sales WHERE sale_id = 9002")
        yield
        yield

    project.live(sell())
    assert project.lines("SELECT DISTINCT sale_id FROM ods_sales WHERE sale_id > 9000 ORDER BY 1") == ["9001", "9002"]
    with pytest.raises(MeshmartError, match="certificate was refused"):
        Binlog(f"{shop}?ssl_ca={certificates}/other-ca.pem").verify()


@pytest.mark.parametrize(
    ("options", "state"),
    [
        ("", "not verified"),
        ("ssl-mode=REQUIRED", "not verified"),
        ("ssl_ca={0}/ca.pem", VERIFIED),
        ("ssl_ca={0}/ca.pem&ssl_mode=required", VERIFIED),
        ("ssl_ca={0}/ca.pem&ssl_verify_cert=true", VERIFIED),
        ("ssl_ca={0}/ca.pem&ssl_disabled=false", VERIFIED),
        ("ssl-ca={0}/ca.pem&ssl-mode=VERIFY_IDENTITY", VERIFIED),
        ("ssl_ca={0}/ca.pem&ssl_check_hostname=false", ", certificate verified"),
    ],
)
def test_each_spelling_gives_the_protection_that_it_asks_for(database, certificates, options, state):
    assert state in encryption(f"{database}?{options.format(certificates)}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("ssl_ca={0}/other-ca.pem", "certificate was refused"),
        ("ssl_ca={0}/other-ca.pem&ssl_mode=verify_ca", "certificate was refused"),
        ("ssl_ca={0}/other-ca.pem&ssl_verify_cert=false", "certificate was refused"),
        ("ssl_mode=verify_identity", "certificate was refused"),
        ("ssl_ca={0}/nothing.pem", "nothing.pem cannot be loaded: No such file"),
        ("ssl_ca=", "ssl_ca is empty"),
        ("ssl_ca=a&ssl-ca=b", "given twice"),
        ("sslca={0}/ca.pem", "Did you mean ssl_ca?"),
        ("sll_ca={0}/ca.pem", "sll_ca"),
        ("ssl=true", "Write ssl_mode=required"),
        ("ssl_mode=require", "Did you mean required?"),
        ("ssl_mode=verify_ca", "Give ssl_ca"),
        ("ssl_mode=disabled&ssl_ca={0}/ca.pem", "TLS is disabled"),
        ("ssl_mode=required&ssl_disabled=1", "both disabled and required"),
        ("ssl_key={0}/client.key&ssl_key_password=key-secret", "Give ssl_cert"),
        ("ssl_cert={0}/client.pem&ssl_key={0}/client.key", "needs ssl_key_password"),
        ("ssl_mode=disabled", "Access denied|insecure transport"),
    ],
)
def test_what_cannot_be_honoured_is_refused_for_good(database, certificates, options, message):
    said = refusal(f"{database}?{options.format(certificates)}")
    assert any(part in said for part in message.split("|")), said


def test_a_host_that_the_certificate_does_not_name_is_refused_unless_that_is_waived(database, certificates):
    url = f"{database.replace('127.0.0.1', 'localhost')}?ssl_ca={certificates}/ca.pem"
    assert "not valid for 'localhost'" in refusal(url)
    assert ", certificate verified" in encryption(f"{url}&ssl_mode=verify_ca")


def test_a_user_who_needs_a_client_certificate_gets_in_only_with_a_good_one(database, certificates):
    execute(database, "GRANT SELECT ON * TO carded@'127.0.0.1' IDENTIFIED BY 'card-secret' REQUIRE X509")
    login = sa.make_url(database).set(username="carded", password="card-secret").render_as_string(hide_password=False)
    url = f"{login}?ssl_ca={certificates}/ca.pem"
    card = "&ssl_cert={0}/{1}.pem&ssl_key={0}/{1}.key&ssl_key_password=key-secret"
    assert VERIFIED in encryption(url + card.format(certificates, "client"))
    assert "Access denied" in refusal(url)
    assert "Check ssl_cert" in refusal(url + card.format(certificates, "stranger"))


@pytest.mark.parametrize("options", ["ssl_mode=required", "ssl_ca={0}/ca.pem"])
@pytest.mark.only_on_mariadb
def test_a_server_without_tls_is_refused_when_tls_is_asked_for(binlog_server, certificates, options):
    url = binlog_server.new_database()
    assert "not encrypted" in encryption(url)
    assert "doesn't support it" in refusal(f"{url}?{options.format(certificates)}")


STORE_AND_RESOLVE = """
import json, os, sys
from pathlib import Path
from cryptography.fernet import Fernet
from airflow import settings
from airflow.models import Connection
from airflow.models.crypto import get_fernet
from airflow.models.team import Team
from airflow.sdk.execution_time import supervisor
from airflow.secrets.metastore import MetastoreBackend
from meshmart.airflow.connections import resolve_connections
from meshmart.core.errors import MeshmartError

def resolved():
    try:
        connections = resolve_connections(root)
        return [connections.source, connections.warehouse]
    except MeshmartError as error:
        return str(error)

root, stored = Path(sys.argv[1]), json.loads(sys.argv[2])
for table in (Team.__table__, Connection.__table__):
    table.create(settings.engine)
with settings.Session() as session:
    session.add_all(Connection(conn_id=name, conn_type="mysql", **fields) for name, fields in stored.items())
    session.commit()
supervisor.ensure_secrets_backend_loaded = lambda: [MetastoreBackend()]
answers = {"stored": resolved()}
os.environ["AIRFLOW__CORE__FERNET_KEY"] = Fernet.generate_key().decode()
get_fernet.cache_clear()
answers["other key"] = resolved()
for mark in root.glob(".meshmart/airflow-connections/*"):
    mark.unlink()
answers["marks deleted"] = resolved()
(root / "answers.json").write_text(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def from_airflow(database, certificates, tmp_path_factory):
    """What stored connections resolve to, before and after Airflow's Fernet key changes."""
    root, url, ca = tmp_path_factory.mktemp("project"), sa.make_url(database), str(certificates / "ca.pem")
    (root / "meshmart.yaml").touch()
    login = {"host": url.host, "port": url.port, "login": url.username, "password": url.password}
    extras = {"meshmart_source": {"ssl_ca": ca}, "meshmart_warehouse": {"ssl": {"ca": ca}}}
    stored = {name: login | {"schema": url.database, "extra": json.dumps(extra)} for name, extra in extras.items()}
    outside = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "MESHMART"))}
    airflow = {"AIRFLOW_HOME": str(root / "airflow"), "AIRFLOW__CORE__FERNET_KEY": "A" * 43 + "="}
    command = [sys.executable, "-c", STORE_AND_RESOLVE, str(root), json.dumps(stored)]
    done = subprocess.run(command, env=outside | airflow, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return json.loads((root / "answers.json").read_text())


def test_an_airflow_connection_gives_its_ca_flat_or_nested(from_airflow):
    source, warehouse = from_airflow["stored"]
    assert VERIFIED in encryption(source)
    assert VERIFIED in encryption(warehouse)


def test_a_stored_connection_that_airflow_cannot_decrypt_does_not_give_way_to_the_default(from_airflow):
    assert "Fernet key has changed" in from_airflow["other key"]
    assert from_airflow["marks deleted"][1].endswith(".meshmart/warehouse.duckdb")
