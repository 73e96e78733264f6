# Ten points: x = 0 to 9, and y = x + 1.
name: line
source: bundled
file: line.csv
sha256: 7d869d2b216dae4a9bad56aa53d00adc8be4d013a46ae35dbd9be074ae4d847c
task: regression
target: "y"
drop: []
image: null
text: null
