# Published validations of EuroSCORE II, collected by Guida et al. 2014.
# docs/examples.md says where to get the table.
title: EuroSCORE II in published validation studies
workflow: review
data: data/euroscore.csv       # relative to this file; --data overrides it
study: Study
independent_rows: true         # the labels are surnames alone, and each row is a study of its own

columns:
  n: n
  events: n.events
  expected: e.events
  observed_risk: Po
  expected_risk: Pe
  c: c.index
  c_se: se.c.index
  c_lower: c.index.95CIl
  c_upper: c.index.95CIu

study_covariates: [multicentre, mean.age, sd.age]
variables:
  multicentre: {label: Centres, map: {"TRUE": Several, "FALSE": One}}
  mean.age: {label: Mean age, unit: years}
  sd.age: {label: SD of age, unit: years}
