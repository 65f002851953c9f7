{# `unique` and `not_null` in one query, since each test has a fixed cost. #}
{% test is_key(model, columns) %}
SELECT {{ columns | join(', ') }}
FROM {{ model }}
GROUP BY ALL
HAVING COUNT(*) > 1 OR {{ columns | join(' IS NULL OR ') }} IS NULL
{% endtest %}
