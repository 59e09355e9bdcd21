# The c statistic of the Framingham risk score, as collected by Tzoulaki et al. 2009. Most of the 27 papers give
# several of the 100 rows, often for the same participants. docs/examples.md says where to get the table.
title: The Framingham risk score in studies of new markers
workflow: review
data: data/tzoulaki.csv        # relative to this file; --data overrides it
study: PubmedID                # rows with the same label are pooled as dependent

columns: {n: N, events: N.events, c: AUC.orig, c_lower: AUC.orig.CIl, c_upper: AUC.orig.CIu}

study_covariates: [FRS.orig.refitted, outcome]
variables:
  FRS.orig.refitted: {label: Coefficients, map: {"TRUE": Refitted, "FALSE": Original}}
  outcome: {label: Outcome}
