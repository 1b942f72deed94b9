# Snakemake applies this to every run, local or on a cluster.
keep-going: true # one failing dataset does not stop the others
rerun-incomplete: true # redo what a killed run left
nolock: true # the workflow takes a lock of its own, which does not outlive a killed run
