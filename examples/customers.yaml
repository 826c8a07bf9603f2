target: churned
ids: [customer]
steps:
  - dedupe: {}
  - impute: {columns: [age, income], strategy: median}
  - impute: {columns: [score], strategy: mean}
  - impute: {columns: [region, plan], strategy: mode}
  - outliers: {columns: [income], method: iqr}
  - outliers: {columns: [balance], method: zscore}
