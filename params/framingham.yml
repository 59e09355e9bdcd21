# Published validations of the Framingham Wilson model in men, collected by Damen et al. 2019.
# The table has many gaps, and mixes prediction horizons. docs/examples.md says where to get it.
title: The Framingham Wilson model in published validation studies
workflow: review
data: data/framingham.csv      # relative to this file; --data overrides it
study: AuthorYear              # two papers report several cohorts, which are pooled as dependent

columns:
  n: n
  events: n.events
  observed_risk: Po
  expected_risk: Pe
  horizon: t.val
  c: c.index
  c_se: se.c.index
  c_lower: c.index.95CIl
  c_upper: c.index.95CIu

horizon_choice:
  unit: years
  # at: 10                     # pool only this horizon ...
  # others: extrapolate        # ... or move the other O:E ratios to it

study_covariates: [mean_age, sd_age]
variables:
  mean_age: {label: Mean age, unit: years}
  sd_age: {label: SD of age, unit: years}
