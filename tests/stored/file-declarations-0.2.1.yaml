# Files, the declarations that `meshmart add` of 0.2.1 wrote for them, and what its `meshmart run` landed.
headings with blanks:
  file: |
    Item,Valid from,Net price (€)
    001,2024-03-01,2.50
    002,2024-03-02,1.125
  declaration:
    kind: zipper
    source: t0
    key:
    - item
    columns:
      item: text
      valid from: date
      net price (€): decimal(18,3)
  rows: |
    001,2024-03-01,2.500
    002,2024-03-02,1.125
  fingerprint: afc8347a35ae4ced5befbc2cc80228d8
a German spreadsheet:
  file: |
    Preisliste

    Nr;Preis;Seit
    1;1.234,50;13.02.2025
    2;0,70;01.03.2025
  declaration:
    kind: full
    source: t1
    columns:
      nr: integer
      preis: decimal(18,2)
      seit: date
  rows: |
    1,1234.50,2025-02-13
    2,0.70,2025-03-01
  fingerprint: 1d24686aa748e28cbd5813c42a25f974
an American one:
  file: |
    id,amount,sold
    1,"$1,234.50",3/13/24
    2,(2.50),4/1/24
    3,"$1,250",12/31/99
  declaration:
    kind: incremental
    source: t2
    key:
    - id
    columns:
      id: integer
      amount: decimal(18,2)
      sold: date
  rows: |
    1,1234.50,2024-03-13
    2,-2.50,2024-04-01
    3,1250.00,1999-12-31
  fingerprint: 3af706bcb0fa4fdb1956abca107c6964
three decimals:
  file: |
    id,kilos
    1,1.234
    2,2.500
  declaration:
    kind: snapshot
    source: t3
    columns:
      id: integer
      kilos: decimal(18,3)
  rows: |
    1,1.234
    2,2.500
  fingerprint: 1784927ae4734e6d7e95d8b25c30315a
a column without a heading:
  file: |
    ,id,name,
    0,7,tea,x
    1,8,gin,
  declaration:
    kind: full
    source: t4
    columns:
      id: integer
      name: text
  rows: |
    7,tea
    8,gin
  fingerprint: 0a47ded2f3ad2fdf45413958c299cd00
typed by hand:
  file: |
    id, name, note
    1, "rye, sliced", C:\\tmp
    2, tea, "two
    lines"
  declaration:
    kind: full
    source: t5
    columns:
      id: integer
      name: text
      note: text
  rows: |
    1,"rye, sliced",C:\\tmp
    2,tea,"two
    lines"
  fingerprint: 7a0903e6dbb9b9d3f0d541147368d88d
nothing but text:
  file: "Obst\tFarbe\nApfel\tRot\n"
  declaration:
    kind: full
    source: t6
    columns:
      obst: text
      farbe: text
  rows: |
    Apfel,Rot
  fingerprint: 68408b2ce83ffa5b12d5c2608f6ea810
one bad value:
  file: "id,units\n0,1\n1,1\n2,1\n3,1\n4,1\n5,1\n6,1\n7,1\n8,1\n9,1\n10,1\n11,1\n12,1\n13,1\n14,1\n15,1\n16,1\n17,1\n\
    18,1\n19,1\n20,1\n21,1\n22,1\n23,1\n24,1\n25,1\n26,1\n27,1\n28,1\n29,1\n30,1\n31,1\n32,1\n33,1\n34,1\n35,1\n36,1\n\
    37,1\n38,1\n39,1\n40,1\n41,1\n42,1\n43,1\n44,1\n45,1\n46,1\n47,1\n48,1\n49,1\n50,1\n51,1\n52,1\n53,1\n54,1\n55,1\n\
    56,1\n57,1\n58,1\n59,1\n60,1\n61,1\n62,1\n63,1\n64,1\n65,1\n66,1\n67,1\n68,1\n69,1\n70,1\n71,1\n72,1\n73,1\n74,1\n\
    75,1\n76,1\n77,1\n78,1\n79,1\n80,1\n81,1\n82,1\n83,1\n84,1\n85,1\n86,1\n87,1\n88,1\n89,1\n90,1\n91,1\n92,1\n93,1\n\
    94,1\n95,1\n96,1\n97,1\n98,1\n99,n/a\n"
  declaration:
    kind: full
    source: t7
    columns:
      id: integer
      units: integer
  rows: "0,1\n1,1\n2,1\n3,1\n4,1\n5,1\n6,1\n7,1\n8,1\n9,1\n10,1\n11,1\n12,1\n13,1\n14,1\n15,1\n16,1\n17,1\n18,1\n19,1\n\
    20,1\n21,1\n22,1\n23,1\n24,1\n25,1\n26,1\n27,1\n28,1\n29,1\n30,1\n31,1\n32,1\n33,1\n34,1\n35,1\n36,1\n37,1\n38,1\n\
    39,1\n40,1\n41,1\n42,1\n43,1\n44,1\n45,1\n46,1\n47,1\n48,1\n49,1\n50,1\n51,1\n52,1\n53,1\n54,1\n55,1\n56,1\n57,1\n\
    58,1\n59,1\n60,1\n61,1\n62,1\n63,1\n64,1\n65,1\n66,1\n67,1\n68,1\n69,1\n70,1\n71,1\n72,1\n73,1\n74,1\n75,1\n76,1\n\
    77,1\n78,1\n79,1\n80,1\n81,1\n82,1\n83,1\n84,1\n85,1\n86,1\n87,1\n88,1\n89,1\n90,1\n91,1\n92,1\n93,1\n94,1\n95,1\n\
    96,1\n97,1\n98,1\n"
  fingerprint: 5011d881c9ae9c5932c232a0862f2e87
