site_name: medcap

theme:
  name: material
  font: false # it would load fonts from Google
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

extra_css: [site.css]
plugins:
  - search: {separator: '[\s\-.=,]+'} # so that "landmarks" finds model.landmarks
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options: {heading_level: 3, show_root_heading: true, show_source: false, members_order: source, filters: ["!^_"]}
hooks: [scripts/docs_options.py]
watch: [conf, medcap]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Jobs:
      - try.md
      - own-data.md
      - from-reports.md
      - cross-validation.md
      - studies.md
      - imageclef.md
      - papers.md
      - idea.md
      - clusters.md
      - share.md
  - Options: [commands.md, configuration.md, limits.md]
  - Running: [runs.md, devices.md, loggers.md, privacy.md, export.md, serve.md]
  - Data: [data.md, tables.md, labelling.md, images.md, audit.md]
  - Models: [models.md, concept-models.md, scans.md, caption-models.md, vision-language.md, encoders.md, self-critical.md]
  - Judging answers: [scoring.md, leaks.md, claims.md, statistics.md, flags.md, report.md]
  - Measurements: [results.md, performance.md]
  - Code: [python.md, extending.md, reference.md, architecture.md]
