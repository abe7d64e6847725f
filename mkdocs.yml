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
      - Improve a model: improve.md
      - Start from predictions: predictions.md
  - Read a diagnosis:
      - Follow tested advice: actions.md
      - Name the cause: causes.md
      - Plot, report and share: report.md
      - Limits: limits.md
  - Other questions:
      - Choose the data to buy: acquire.md
      - Compare models: compare.md
      - Test remedies: remedies.md
      - Sweep a setting: sweep.md
      - Split the excess risk: excess-risk.md
      - Explain a drop on new data: shift.md
      - Certify a model: certify.md
      - Audit a search: selection.md
      - Split your own refits: decompose.md
  - Your table and model:
      - Read tables: tables.md
      - Check the table: checks.md
      - Use your own metric: metrics.md
      - Bring your own model: models.md
      - Networks, images and text: networks.md
      - The blend and the built-in models: built-in.md
      - Use cores and clusters: scaling.md
  - Method and theory:
      - The method: method.md
      - Benchmarks: benchmarks.md
      - The errors of learning: theory.md
      - The lab: lab.md
      - Capacity: capacity.md
      - Penalties as kernels: kernels.md
  - Reference:
      - Command line: cli.md
      - Python: api.md
      - JSON: json.md
