name: wine
source: sklearn
task: classification
target: target
drop: []
