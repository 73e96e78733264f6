# Pima Indians diabetes. NIDDK; Smith et al. 1988.
name: pima
source: download
file: pima.csv
url: https://raw.githubusercontent.com/npradaschnor/Pima-Indians-Diabetes-Dataset/977a0ba62e05286f4b27c7ab6a85eb033a3b5d8e/diabetes.csv
sha256: b78029447fae2743b3218bb2b76ef0d04afe8d7e55ce2faf4d1ec82d8f8ae8ac
task: classification
target: Outcome
drop: []
image: null
text: null
