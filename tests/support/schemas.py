"""Small shops whose schemas are awkward in the ways that real ones are."""

WITH_FOREIGN_KEYS = """
SET foreign_key_checks = 0, sql_mode = '';
CREATE TABLE Regions (RegionID INT PRIMARY KEY, `Region Name` VARCHAR(20));
CREATE TABLE Staff (
    StaffID INT PRIMARY KEY, FullName VARCHAR(40), Boss INT, StoreCode CHAR(4), PasswordHash CHAR(40), Photo BLOB,
    FOREIGN KEY (Boss) REFERENCES Staff (StaffID), FOREIGN KEY (StoreCode) REFERENCES Stores (Code));
CREATE TABLE Stores (
    Code CHAR(4) PRIMARY KEY, Name VARCHAR(20), RegionID INT, Manager INT, Place POINT,
    FOREIGN KEY (RegionID) REFERENCES Regions (RegionID), FOREIGN KEY (Manager) REFERENCES Staff (StaffID));
CREATE TABLE Customers (
    id BIGINT UNSIGNED PRIMARY KEY, Contact VARCHAR(60), BillingPostalCode VARCHAR(9), created_at DATETIME,
    valid_from DATE, touched TIMESTAMP NOT NULL DEFAULT '2024-01-01' ON UPDATE CURRENT_TIMESTAMP);
CREATE TABLE Products (Brand CHAR(2), `No` INT, Title VARCHAR(20), Price DECIMAL(8,2), PRIMARY KEY (Brand, `No`));
CREATE TABLE `Order` (
    id INT PRIMARY KEY, `Date` DATETIME, ShippedDate DATE, customer_id BIGINT UNSIGNED, sold_by INT NOT NULL,
    packed_by INT, StoreCode CHAR(4) NOT NULL, Freight DECIMAL(8,2), status VARCHAR(9), updated_at DATETIME,
    FOREIGN KEY (customer_id) REFERENCES Customers (id), FOREIGN KEY (StoreCode) REFERENCES Stores (Code),
    FOREIGN KEY (sold_by) REFERENCES Staff (StaffID), FOREIGN KEY (packed_by) REFERENCES Staff (StaffID));
CREATE TABLE `Order Details` (
    OrderID INT, `Key` INT, `No` INT NOT NULL, Brand CHAR(2) NOT NULL, Quantity INT, `Unit Price` FLOAT,
    Discount DOUBLE, TaxRate DECIMAL(4,2), status VARCHAR(9), date_key INT, `group` INT, PRIMARY KEY (OrderID, `Key`),
    FOREIGN KEY (OrderID) REFERENCES `Order` (id), FOREIGN KEY (Brand, `No`) REFERENCES Products (Brand, `No`));
CREATE TABLE Payments (
    id INT NOT NULL UNIQUE, OrderID INT, PaidOn DATE NOT NULL, Amount DECIMAL(8,2), Currency CHAR(3),
    FOREIGN KEY (OrderID) REFERENCES `Order` (id));
CREATE TABLE StaffRegions (
    StaffID INT, RegionID INT, PRIMARY KEY (StaffID, RegionID),
    FOREIGN KEY (StaffID) REFERENCES Staff (StaffID), FOREIGN KEY (RegionID) REFERENCES Regions (RegionID));
CREATE TABLE Visits (seen_at DATETIME, page VARCHAR(20));
CREATE TABLE Tags (tag VARCHAR(20));
CREATE TABLE Refunds (id INT PRIMARY KEY, refunded_at DATETIME, amount DECIMAL(8,2));
CREATE TABLE Tokens (token CHAR(8) PRIMARY KEY);
CREATE VIEW big_orders AS SELECT id FROM `Order` WHERE Freight > 5;
INSERT INTO Regions VALUES (1, 'North');
INSERT INTO Staff VALUES (1, 'Ann Hidden', NULL, 'AKL', 'hunter2', 'x'), (2, 'Bo Hidden', 1, NULL, 'hunter2', NULL);
INSERT INTO Stores VALUES ('AKL', 'Auckland', 1, 1, POINT(1, 2)), ('WEB', 'Online', NULL, NULL, NULL);
INSERT INTO Customers (id, Contact, BillingPostalCode, created_at)
VALUES (18446744073709551615, 'hidden@example.com', '1010', '2023-01-01'), (2, NULL, NULL, '2023-01-02');
INSERT INTO Products VALUES ('aa', 1, 'Tea', 3), ('bb', 1, 'Cup', 8);
INSERT INTO `Order` VALUES
    (1, '2024-03-01 10:00', NULL, 18446744073709551615, 1, 2, 'akl', 4.50, 'paid', NULL),
    (2, '2025-01-02 23:30', '2025-01-04', NULL, 2, NULL, 'WEB', 6.25, 'sent', '2025-01-04'),
    (3, '2025-01-03 09:00', '2025-01-04', 2, 2, 1, 'AKL', NULL, 'sent', '2025-01-04'),
    (4, '2025-01-03 09:30', NULL, 2, 2, 1, 'AKL', 1.00, 'new', NULL),
    (5, '0000-00-00', NULL, 2, 1, 1, 'AKL', 2.00, 'new', NULL);
INSERT INTO `Order Details` VALUES
    (1, 1, 1, 'aa', 2, 2.99, 0.1, 0.15, 'ok', 1, 1), (1, 2, 1, 'BB', 1, 7.1, 0, 0.15, 'ok', 1, 1),
    (2, 1, 1, 'aa', 3, 2.99, 0, 0.15, 'ok', 1, 1), (3, 1, 1, 'bb', 5, 7.35, 0, 0.15, NULL, 1, 1),
    (5, 1, 1, 'aa', 7, 1.1, 0, 0.15, 'ok', 1, 1), (99, 1, 1, 'aa', 11, 1.3, 0, 0.15, 'ok', 1, 1);
INSERT INTO Payments VALUES
    (1, 1, '2024-03-01', 10, 'NZD'), (2, 1, '2024-03-01', 7.58, 'EUR'), (3, 2, '2025-01-03', 9, NULL);
INSERT INTO StaffRegions VALUES (1, 1), (2, 1);
INSERT INTO Visits VALUES ('2025-01-01', 'home'), ('2025-01-01', 'home');
INSERT INTO Refunds VALUES (1, NULL, 1), (2, NULL, 2), (3, '2025-01-01', 3)
"""

WITHOUT_FOREIGN_KEYS = """
CREATE TABLE oc_customer (customer_id INT PRIMARY KEY, firstname VARCHAR(20), user_pass VARCHAR(20));
CREATE TABLE oc_product (product_id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(20), price DECIMAL(15,4));
CREATE TABLE oc_store (store_id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE oc_coupon (id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE oc_order (
    order_id INT PRIMARY KEY, customer_id INT NOT NULL, store_id INT NOT NULL, total DECIMAL(15,4),
    date_added_gmt DATETIME NOT NULL, date_modified_gmt DATETIME NOT NULL);
CREATE TABLE oc_order_product (
    order_product_id INT PRIMARY KEY, order_id BIGINT UNSIGNED NOT NULL, product_id INT NOT NULL, quantity INT);
INSERT INTO oc_customer VALUES (1, 'Hidden', 'hunter2');
INSERT INTO oc_product VALUES (1, 'Tea', 2.5), (2, 'Cup', 8.125);
INSERT INTO oc_store VALUES (1, 'Main');
INSERT INTO oc_order VALUES
    (1, 1, 7, 13.125, '2024-12-31 20:00', '2025-01-01'), (2, 0, 8, 7.5, '2024-06-01', '2024-06-01');
INSERT INTO oc_order_product VALUES (1, 1, 1, 2), (2, 1, 2, 1), (3, 2, 1, 3)
"""

SQLITE = """
CREATE TABLE items (sku TEXT PRIMARY KEY, name TEXT, weight INTEGER, best_before DATE);
CREATE TABLE sales (
    id INTEGER PRIMARY KEY, sold_at TEXT, sku TEXT NOT NULL REFERENCES Items, qty INTEGER, price NUMERIC, tip REAL);
INSERT INTO items VALUES ('a', 'Tea', 1.5, 'soon'), ('b', 'Cup', 2, NULL);
INSERT INTO sales VALUES (1, '2024-05-01 10:00:00', 'a', 2, 2.5, 0.1), (2, '2025-05-01T11:00:00', 'b', 3, 8.25, 0.2);
"""

POSTGRESQL = """
CREATE SCHEMA crm;
CREATE TABLE crm."Customers" (id uuid PRIMARY KEY, email varchar(40), photo bytea);
CREATE TABLE invoices (
    id int PRIMARY KEY, issued_at timestamptz NOT NULL, customer_id uuid REFERENCES crm."Customers", total money);
CREATE TABLE invoice_lines (
    invoice_id int REFERENCES invoices, n int, quantity int, unit_price numeric, PRIMARY KEY (invoice_id, n))
    PARTITION BY RANGE (n);
CREATE TABLE invoice_lines_1 PARTITION OF invoice_lines FOR VALUES FROM (1) TO (2);
CREATE TABLE invoice_lines_2 PARTITION OF invoice_lines DEFAULT;
CREATE TABLE notes (id int PRIMARY KEY, customer_id text);
INSERT INTO crm."Customers" VALUES ('00000000-0000-0000-0000-000000000001', 'hidden@example.com', 'x');
INSERT INTO invoices VALUES
    (1, '2024-05-01 10:00Z', '00000000-0000-0000-0000-000000000001', 12.5), (2, '2025-05-01 10:00Z', NULL, 3.3);
INSERT INTO invoice_lines VALUES (1, 1, 2, 2.25), (1, 2, 1, 8), (2, 1, 3, 1.1);
INSERT INTO notes VALUES (1, 'x')
"""
