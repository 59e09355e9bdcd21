# The case study of Steyerberg et al. 2019: its Tables 2, 3 and 5 and its Figure 7.
# docs/examples.md says where to get the data.
title: Six-month mortality after traumatic brain injury
data: data/impact.csv          # relative to this file; --data overrides it
study: name
outcome: {column: mort, event: 1, label: Death within six months}

predictors:
  age: {label: Age, unit: years, per: 10, range: [14, 100]}
  motor_score: {label: Motor score, scores: {"1/2": 1, "3": 2, "4": 3, "5/6": 4}}
  pupil: {label: Reacting pupils, scores: {Both: 1, One: 2, None: 3}}
  hypox: {label: Hypoxia}
  hypots: {label: Hypotension}
  ct: {label: CT class, scores: {I/II: 1, III: 2, IV/V: 3}}
  tsah: {label: Subarachnoid haemorrhage}

study_covariates: [type]       # trial (RCT) or observational study (OBS)

prediction_interval: classical   # the paper's; the default also allows for the uncertainty of τ

model:
  variant: common_effect       # the paper's final choice; `auto` would take the closed test's
  separate_by: type
