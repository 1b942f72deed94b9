include: "workflow/Snakefile"


# An include does not hand on its default target.
rule default:
    default_target: True
    input:
        rules.all.input,
    localrule: True
