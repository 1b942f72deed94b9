channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      # The repository's root, seen from here and from Snakemake's copy in .snakemake/conda.
      - -c ../../constraints.txt
      - ../..[workflow]
