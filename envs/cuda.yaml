# What the jobs run in under `--sdm conda`: see docs/clusters.md. Snakemake and repdiff themselves
# come from the installation that starts the run.
channels:
  - conda-forge
dependencies:
  - python >=3.11
  - h5py >=3.11
  - huggingface_hub >=0.30
  - jinja2 >=3.1.4
  - matplotlib-base >=3.9
  - numpy >=2.0
  - pandas >=2.2.2
  - pillow >=10.4
  - pyarrow >=17
  - pydantic >=2.11,<3
  - pytorch-gpu >=2.11
  - pyyaml >=6
  - requests >=2.32.2
  - rich >=14.3
  - safetensors >=0.4.5
  - scikit-learn >=1.6
  - scipy >=1.14
  - sentence-transformers >=5.4
  - threadpoolctl >=3.5
  - timm >=1.0.26
  - torchvision >=0.26
  - transformers >=5
  - zarr >=3.1.2,<4
  - pip
  - pip:
      - clevercsv >=0.8.5
