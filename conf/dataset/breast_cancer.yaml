name: breast_cancer
source: sklearn
task: classification
target: target
drop: []
image: null
text: null
