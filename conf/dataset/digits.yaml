name: digits
source: sklearn
task: classification
target: target
drop: []
