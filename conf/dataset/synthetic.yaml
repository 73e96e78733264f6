# Random numbers and two classes, of any size, for measuring time and memory.
name: synthetic
source: synthetic
task: classification
target: "y"
drop: []
rows: 10000
columns: 100
image: null
text: null
