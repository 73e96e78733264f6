name: digits
source: sklearn
task: classification
target: target
drop: []
image: [8, 8]
text: null
