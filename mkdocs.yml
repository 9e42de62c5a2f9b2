site_name: funkrec
site_dir: build/site
strict: true
nav:
  - Guide: guide.md
  - The default's lists: blend.md
  - Choosing a model: models.md
  - Comparing models: comparisons.md
  - Files: formats.md
  - Large jobs: large-jobs.md
  - On a GPU: gpu.md
  - Adding a model: adding-a-model.md
  - The maths: maths.md
  - Coming from another library: migrating.md
  - Reference: reference.md
  - Results: results.md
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
              - "!^(absorb|added_to|arrays|best_items|blocks|clipped|compacted|damping|dot|encode)$"
              - "!^(find_pairs|folding|from_events|histories|in_time_order|indexed_by|indices_in)$"
              - "!^(labels|log|nearest_items|people|popularity_bonus|rows_of|seen|strangers)$"
              - "!^(apart_from|held_out|looks_ahead|narrower|reasons|summary|take|with_arrays|with_fixed_signs|with_items)$"
              - "!^(cells|for_sharing|knows_described|learn_described|learn_rated|prior_means|rate_found|terms|uses_times)$"
            members_order: source
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
