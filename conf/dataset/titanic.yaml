# Kaggle's Titanic competition, from Paul Hendricks' R package `titanic` (CC0).
name: titanic
source: bundled
file: titanic/train.csv
sha256: 7d118fef8b6ccf7f81111877bc388536f7b1e498a655e3d649d19aaa010e9f6f
task: classification
target: Survived
drop: [PassengerId, Name, Ticket, Cabin]
image: null
text: null
