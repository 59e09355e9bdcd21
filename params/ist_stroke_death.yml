# Competing risks: death from stroke, which a death from another cause prevents.
# Data: the International Stroke Trial (Sandercock, Niewada and Członkowska 2011; ODC-By).
# docs/examples.md says where to get the data.
title: Death from stroke in the International Stroke Trial
data: data/ist.csv             # relative to this file; --data overrides it
study: COUNTRY
outcome:
  column: ending
  # Causes 1 to 3 are the first or a recurrent stroke. A death of unknown cause counts as another death.
  derive: if_else(DIED == 0, 0, if_else(first(DDEADC, FDEADC, 0) in [1, 2, 3], 1, 2))
  event: 1
  competing: 2
  censored: 0
  time: TD
  horizon: 180
  time_unit: days
  label: Death from stroke

variables:
  DDEADC: {missing_codes: [0]}   # unknown at discharge, so the cause recorded at six months is used

predictors:
  AGE: {label: Age, unit: years, per: 10}
  SEX: {label: Sex, map: {F: female, M: male}}
  RCONSC:
    label: Reduced consciousness
    map: {F: alert, D: drowsy, U: unconscious}
    scores: {alert: 0, drowsy: 1, unconscious: 2}
  RSBP: {label: Systolic pressure, unit: mmHg, per: 10}
  RVISINF: {label: Infarct visible on CT}
  total_anterior: {label: Total anterior syndrome, derive: 'STYPE == "TACS"'}

horizons: [14]                 # most deaths from stroke come early, so effects differ by horizon
landmarks: {times: [0, 14], window: 90}
