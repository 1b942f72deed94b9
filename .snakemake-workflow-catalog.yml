usage:
  mandatory-flags:
    desc: Install the gmnbio package beside Snakemake first; config/README.md says how.
    flags: --keep-going
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
