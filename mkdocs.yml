site_name: meshmart
site_description: A retail warehouse on Airflow that stays right whatever is rerun.
use_directory_urls: false

theme:
  name: readthedocs
  # The theme would fetch highlight.js from a CDN. Its fonts are local.
  highlightjs: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/first-star.md
      - guides/loading.md
      - guides/shards.md
      - guides/files.md
      - guides/history.md
      - guides/facts.md
      - guides/views.md
      - guides/web-shop.md
      - guides/deletes.md
      - guides/live.md
      - guides/quality.md
      - guides/audits.md
      - guides/testing.md
      - guides/plan.md
      - guides/lineage.md
      - guides/restatements.md
      - guides/personal-data.md
      - guides/reports.md
      - guides/mining.md
      - guides/serving.md
      - guides/notebooks.md
      - guides/airflow.md
      - guides/flows.md
      - guides/pages.md
      - guides/alerts.md
      - guides/housekeeping.md
      - guides/deployment.md
      - guides/spark.md
      - guides/renaming.md
      - guides/runbook.md
  - Reference:
      - reference/commands.md
      - reference/declarations.md
      - reference/connections.md
      - reference/postgresql.md
      - reference/file-formats.md
      - reference/checks.md
      - reference/tests.md
      - reference/sql.md
      - reference/airflow.md
      - reference/limits.md
      - reference/glossary.md
  - Internals:
      - internals/architecture.md
      - internals/change-detection.md
      - internals/meshjoin.md
      - internals/performance.md
      - internals/mining-accuracy.md
