name: breast_cancer
source: sklearn
task: classification
target: target
drop: []
