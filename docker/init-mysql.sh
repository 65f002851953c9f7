#!/bin/bash
# The database image runs this once, on an empty volume. meshmart's login to the shop can only read.
set -e

MYSQL_PWD="$MYSQL_ROOT_PASSWORD" mysql --user=root <<END
CREATE DATABASE shop CHARACTER SET utf8mb4;
CREATE DATABASE warehouse CHARACTER SET utf8mb4;

CREATE USER shop IDENTIFIED BY '$SHOP_PASSWORD';
GRANT ALL ON shop.* TO shop;

CREATE USER meshmart_source IDENTIFIED BY '$SOURCE_PASSWORD';
GRANT SELECT ON shop.* TO meshmart_source;
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO meshmart_source;

CREATE USER meshmart_warehouse IDENTIFIED BY '$WAREHOUSE_PASSWORD';
GRANT ALL ON warehouse.* TO meshmart_warehouse;
END
