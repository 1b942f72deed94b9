rule label:
    input:
        input_files,
        lambda w: files_of(DATASETS[w.dataset].settings, "background"),
    output:
        labelled="results/{dataset}/labelled.h5ad",
        table="results/{dataset}/labels.tsv",
    log:
        "logs/{dataset}/label.log",
    conda:
        "../envs/gmnbio.yaml"
    threads: threads_for
    resources:
        **request(reads_input=True, trains=True),
    params:
        arguments=label_arguments,
        stamp=input_stamp,
    shell:
        "gmnbio label -v -o {output.labelled:q} -o {output.table:q} --device {resources.device} "
        "{params.arguments:q} > {log:q} 2>&1"
