site_name: funkrec
site_dir: build/site
strict: true
nav:
  - Guide: guide.md
  - The default's recommendations: blend.md
  - Carts, product pages and campaigns: shops.md
  - Choosing a model: models.md
  - Comparing models: comparisons.md
  - Files: formats.md
  - Large jobs: large-jobs.md
  - On a GPU: gpu.md
  - Adding a model: adding-a-model.md
  - Adding a signal: adding-a-signal.md
  - The maths: maths.md
  - Coming from another library: migrating.md
  - Reference: reference.md
  - Results: results.md
  - Results for shops: results-shops.md
  - Results on a GPU: results-gpu.md
  - Benchmarks: benchmarks.md
  - Architecture: architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            inherited_members: [fit, update, truncate, get_params, set_params, explain]
            filters:
              - "!^_"
              # What only funkrec's own modules call.
              - "!^(added_to|arrays|blocks|cells|cold_users|compacted|damping|dot|encode|histories)$"
              - "!^(in_time_order|indexed_by|indices_in|log|narrower|rows_of|seen|summary|take)$"
              - "!^(chosen_and_shown|labels_in|mask_in)$"
              - "!^with_(arrays|fixed_signs|items)$"
            members_order: source
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
