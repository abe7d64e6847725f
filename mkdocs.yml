site_name: whyerr
site_description: Why does my model err? Noise, bias and variance, with honest error bars.
strict: true

# This theme ships its fonts. Its highlighter comes from the network, so it is off.
theme:
  name: readthedocs
  highlightjs: false

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            filters: public

exclude_docs: "*.py"

validation:
  omitted_files: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - Diagnose a model: diagnose.md
      - Diagnose its predictions: predictions.md
      - Improve it: improve.md
  - Read a result:
      - Name the cause: causes.md
      - Plot, report and share: report.md
  - Other questions:
      - Find which change pays: remedies.md
      - Choose the data to buy: acquire.md
      - Compare models: compare.md
      - Explain a drop on new data: shift.md
      - Certify a model: certify.md
      - Audit a search: selection.md
      - Start from your own runs: runs.md
  - Your table and model:
      - Read tables: tables.md
      - What whyerr checks first: checks.md
      - Use your own metric: metrics.md
      - Bring your own model: models.md
      - Use cores and clusters: scaling.md
  - Method and theory:
      - The method: method.md
      - Benchmarks: benchmarks.md
      - The errors of learning: theory.md
      - Penalties as kernels: kernels.md
  - Reference:
      - Command line: cli.md
      - Python: api.md
      - JSON: json.md
