# PyPI has no MindSpore 2.2. 2.0.0 is its oldest release with these ops, and ends at Python 3.9.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.9
  - pip
  - pip:
      - mindspore==2.0.0
      - numpy==1.23.5
      - pillow==9.5.0  # MindSpore fails to import with 10
      - scipy==1.10.1
