$schema: https://json-schema.org/draft/2020-12/schema
description: One dataset's settings, from the sheet or the config. Each is an option of `gmnbio order` or `gmnbio label`.
type: object
additionalProperties: false
properties:
  path: &text { type: string, minLength: 1 }
  root: &texts { type: [string, array], items: *text }
  topology: { enum: [auto, linear, branching, cyclic], default: auto }
  method: { enum: [consensus, greedy, nearest, pointer], default: consensus }
  time: *text
  series: *texts
  series_time: *text
  labels: *text
  label_method: { enum: [gmn, siamese, matching, cosine] }
  background: *text
  truth: *text
  period: &positive { type: number, exclusiveMinimum: 0 }
  batch: *text
  layer: *text
  use_rep: *text
  values:
    enum: [auto, counts, tpm, log, qpcr, scaled, catalog, spectra, pixels, embedding]
    default: auto
  features: *texts
  annotations: *texts
  metadata: *text
  id_column: *text
  samples: { enum: [auto, rows, columns] }
  key: { type: [string, integer] }
  recipe: { enum: [cmd] }
  derived: { type: [string, object], additionalProperties: *text }
  cuts: *texts
  errors: { type: [string, object], additionalProperties: *text }
  angles: { type: [string, object], additionalProperties: *positive }
  image_size: { type: integer, minimum: 1 }
  decimal: { enum: [".", ","] }
  encoding: *text
