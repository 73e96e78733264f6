# Bank customers. Kaggle: shrutimechlearn/churn-modelling.
name: churn
source: download
file: churn.csv
url: https://raw.githubusercontent.com/anandprems/Artificial-Neural-Network-in-Python-from-scratch/0420dd4067828069f040dfe065e6019c76ad224b/Churn_Modelling.csv
sha256: 3996cd1fa372e0db0cd9c0ebac35bbd4e8e3c65fb942bb010c826e7b1eeef0a0
task: classification
target: Exited
drop: [RowNumber, CustomerId, Surname]
image: null
text: null
