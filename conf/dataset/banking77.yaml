# 10,003 questions to a bank, in 77 classes. Casanueva et al. 2020, PolyAI (CC BY 4.0).
name: banking77
source: download
file: banking77.csv
url: https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/train.csv
sha256: b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b
task: classification
target: category
drop: []
image: null
text: text
max_words: 10000
max_length: null
