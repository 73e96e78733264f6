# Social Network Ads. Kaggle: rakeshrau/social-network-ads.
name: social_ads
source: download
file: social_ads.csv
url: https://raw.githubusercontent.com/Avik-Jain/100-Days-Of-ML-Code/5d67810c1498082e7bb262cf6397d7861dfd9891/datasets/Social_Network_Ads.csv
sha256: 0904954f013068b32ce10606bb26ef45da020732cdd48d0f1d61f4bcc14b3742
task: classification
target: Purchased
drop: [User ID]
image: null
text: null
