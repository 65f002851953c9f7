{% snapshot goods %}
{{ config(target_schema='history', unique_key='id', strategy='check', check_cols=['name', 'price']) }}
SELECT id, name, price FROM read_parquet('goods.parquet')
{% endsnapshot %}
