# The jobs' environment under --software-deployment-method conda. The package itself is not installed
# here: jobs use the copy that Snakemake runs from. The versions are those of constraints.txt.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - accelerate==1.16.0
      - chardet==7.8.0
      - huggingface_hub==2.8.0
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - numpy==2.4.6
      - openai==3.76.1
      - openpyxl==3.1.5
      - pandas==3.1.2
      - peft==0.22.0
      - pillow==13.0.0
      - pooch==1.9.0
      - psutil==7.2.2
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - pyvene==0.1.8
      - safetensors==0.8.0
      - scipy==1.17.1
      - tokenizers==0.23.3
      - torch==2.13.0
      - tqdm==4.70.2
      - transformers==5.27.1
