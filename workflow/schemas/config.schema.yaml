$schema: https://json-schema.org/draft/2020-12/schema
description: config/config.yaml; docs/configuration.md explains each key.
type: object
additionalProperties: false
required: [datasets, seeds, defaults, per_dataset, sweep, transfer, device, cluster]
properties:
  datasets: { type: string, minLength: 1 }
  seeds:
    type: array
    items: { type: integer, minimum: 0 }
    minItems: 1
    uniqueItems: true
  # These two hold a dataset's settings, which dataset.schema.yaml checks.
  defaults: { type: object }
  per_dataset:
    type: object
    additionalProperties:
      type: object
      properties:
        sweep: { $ref: "#/properties/sweep" }
  sweep:
    type: object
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
    propertyNames: { type: string, pattern: '^\w[\w.-]*$' }
    additionalProperties: { type: array, minItems: 2, uniqueItems: true }
  device: { enum: [auto, cpu, cuda] }
  cluster:
    type: object
    additionalProperties: false
    required: [gpu_request]
    properties:
      account: { type: [string, integer, "null"] }
      partition: { type: [string, "null"] }
      gpu_partition: { type: [string, "null"] }
      gpu_request: { enum: [gpus, gres] }
