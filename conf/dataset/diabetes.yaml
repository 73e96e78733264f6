name: diabetes
source: sklearn
task: regression
target: target
drop: []
image: null
text: null
