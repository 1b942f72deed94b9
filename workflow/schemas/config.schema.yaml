$schema: https://json-schema.org/draft/2020-12/schema
description: config/config.yaml; docs/configuration.md explains each key.
type: object
additionalProperties: false
properties:
  datasets: { type: string, minLength: 1, default: config/datasets.tsv }
  seeds:
    type: array
    default: [0]
    # `--config` hands over the numbers in a list as text.
    items: { type: [integer, string], minimum: 0, pattern: '^\d+$' }
    minItems: 1
    uniqueItems: true
  # These two hold a dataset's settings, which dataset.schema.yaml checks.
  defaults: { type: object, default: {} }
  per_dataset:
    type: object
    default: {}
    additionalProperties:
      type: object
      properties:
        sweep: { $ref: "#/properties/sweep" }
  sweep:
    type: object
    default: {}
    additionalProperties: false
    properties:
      method: &choices { type: array, minItems: 1, uniqueItems: true }
      topology: *choices
      root: *choices
      time: *choices
      batch: *choices
      layer: *choices
      use_rep: *choices
      values: *choices
  transfer:
    type: object
    default: {}
    propertyNames: { type: string, pattern: '^\w[\w.-]*$' }
    additionalProperties: { type: array, minItems: 2, uniqueItems: true }
  device: { enum: [auto, cpu, cuda], default: auto }
  cluster:
    type: object
    default: {}
    additionalProperties: false
    properties:
      account: { type: [string, integer, "null"] }
      partition: { type: [string, "null"] }
      gpu_partition: { type: [string, "null"] }
      gpu_request: { enum: [gpus, gres, null] }
